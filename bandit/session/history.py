"""Warm-starts a session from a table of past pulls and rewards that were collected elsewhere."""

import hashlib
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field, StrictBool

from bandit.arms.attributes import LONGEST_CATEGORY, Attributes
from bandit.arms.inputs import check_name
from bandit.arms.offer import Candidate, HistoryTable
from bandit.errors import InvalidInput
from bandit.experiment import Experiment
from bandit.log_fields import LogFields, rewards_of
from bandit.rewards.families import RewardFamily
from bandit.rewards.totals import Totals
from bandit.session.ledger import Ledger
from bandit.session.log import Log, Receipt
from bandit.session.observation import ObservationStatus, Text, hashed_key
from solvers.fields import Name
from solvers.numerics.arrays import Floats, Ints, distinct_rows
from solvers.quoting import listed, quoted
from solvers.tables.logs import CodedColumn, LogColumns, LoggedRows, read_log

_ROWS_AT_ONCE = 50_000


class HistorySpec(LogFields):
    """A table of past pulls and rewards, collected elsewhere, for a session to learn from.

    An attribute's column is headed `NAME` or `attribute_NAME`.
    """

    count: Name | Literal[False] | None = None
    """The column of how many pulls a row stands for; false says that there is none. The response
    is then their sum."""
    variance: Name | None = None
    """With `count`: the response is then the row's mean, and this column its pulls' variance."""
    outside: StrictBool = False
    """Confirms that these pulls are not the session's own decisions, which would then count twice.
    It is required once the session has made any."""
    id: Text | None = Field(
        None, description="Any unique text. A retry with the same id is not counted again."
    )


class Recipient(NamedTuple):
    """The facts about a session that are needed to read a table of past rewards for it."""

    arms: list[str]
    context_size: int | None
    vector_size: int | None  # of its candidates
    attributes: dict[str, bool]  # that its policy uses: whether each is a category
    family: RewardFamily

    @classmethod
    def of(cls, experiment: Experiment) -> "Recipient":
        spec = experiment.spec
        kinds = spec.attributes if spec.personalises else {}
        return cls(
            [] if spec.vector_size else list(experiment.names),
            spec.context_size,
            spec.vector_size,
            {name: kind == "category" for name, kind in kinds.items()},
            spec.reward.family,
        )


class CheckedHistory:
    """A table of past rewards that has been parsed and validated for one session.

    Constructing one may take long, and does not change the session.
    """

    def __init__(self, asked: HistorySpec, spec: Recipient) -> None:
        self.outside, self.id, self.recipient = asked.outside, asked.id, spec
        columns = LogColumns(
            *(asked.arm, asked.response, asked.context if spec.context_size else []),
            *(asked.vector if spec.vector_size else [], asked.slot, asked.ignore or ()),
            known_arms=spec.arms,
            attributes=spec.attributes,
            count=asked.count,
            variance=asked.variance,
        )
        self.log = log = read_log(asked.tables(), columns)
        _check_settings(asked, spec, log)
        values, self.notes = rewards_of(log, asked.missing)
        is_usable = ~np.isnan(values) & ~np.isnan(log.context).any(axis=1)
        is_usable &= log.numbers.get("count", 1) > 0
        self.rows = np.flatnonzero(is_usable)
        self.rewards = _totals(log, values, self.rows, spec.family)
        if lacking := [name for name in columns.attributes if name not in log.attributes]:
            self.notes.append(
                f"No column is headed {listed(lacking)}, so that is taken as unknown."
            )
        digest = hashlib.blake2b(repr(log.names[: log.arms.max() + 1]).encode(), digest_size=8)
        for part in (log.arms, log.context, log.vectors, log.slots, self.rewards):
            digest.update(part.tobytes())
        self.fingerprint = digest.digest()


def _check_settings(asked: HistorySpec, spec: Recipient, log: LoggedRows) -> None:
    for field, size, found in (
        ("context", spec.context_size, log.context),
        ("vector", spec.vector_size, log.vectors),
    ):
        if not size and getattr(asked, field):
            raise InvalidInput(f"{field} cannot be used, as the session has no {field}_size.")
        if found.shape[1] != (size or 0):
            raise InvalidInput(
                f"{field}: this session needs {size} columns for it, and {found.shape[1]} were "
                f"found; name them in {field}, or head them {field}_0, {field}_1 and so on."
            )
    if np.isnan(log.vectors).any():
        raise log.refuse(int(np.isnan(log.vectors).any(axis=1).argmax()), "arm", "it has no vector")
    for arm, name in enumerate(log.names):
        if spec.vector_size:
            check_name(name)
        elif arm >= len(spec.arms):
            cause = f"{quoted(name[:200])} is not an arm of this session"
            raise log.refuse(int((log.arms == arm).argmax()), "arm", cause)
    for name, values in log.attributes.items():
        if isinstance(values, CodedColumn) and max(map(len, values.levels)) > LONGEST_CATEGORY:
            raise InvalidInput(f"attributes.{name}: it may have {LONGEST_CATEGORY} characters.")


def _totals(log: LoggedRows, values: Floats, rows: Ints, family: RewardFamily) -> Floats:
    """Return a matrix of reward statistics (`Totals`), with a row for each of these log rows.

    A row whose values are impossible for the reward's type raises an error.
    """
    if "count" not in log.numbers:
        if "variance" in log.numbers:
            raise InvalidInput(
                "variance: it is for totals; set count to the column of their pulls."
            )
        rewards = values[rows]
        if (is_wrong := ~family.is_possible(rewards) | (rewards < family.low)).any():
            cause = (
                f"{rewards[is_wrong][0]:g} is not possible where reward.type is {family.name}; if "
                "the rows are totals, set count to the column of their pulls"
            )
            raise log.refuse(rows.item(is_wrong.argmax()), "response", cause)
        return Totals.of_each(family.clip_each(rewards))
    found = np.empty((len(rows), len(Totals._fields)))
    counts, squares = log.numbers["count"], log.numbers.get("sum_squares")
    if (variances := log.numbers.get("variance")) is not None:
        values, squares = counts * values, (counts - 1) * variances + counts * values**2
    for at, row in enumerate(rows.tolist()):
        own = None if squares is None else squares.item(row)
        try:
            found[at] = family.totals(int(counts[row]), values.item(row), own)
        except InvalidInput as error:
            raise log.refuse(row, "response", str(error).rstrip(".")) from None
    return found


def take_history(log: Log, ledger: Ledger, table: CheckedHistory) -> ObservationStatus:
    """Add a table of past rewards to a session, all or nothing, and return the status.

    A table whose `id` was seen before is a `duplicate`, or a `conflict` if its content differs.
    """
    key = table.id and hashed_key(f"\0\0{table.id}")
    if key and (receipt := log.receipts((key,))[key]):
        return "duplicate" if receipt.fingerprint == table.fingerprint else "conflict"
    if ledger.made and not table.outside:
        raise InvalidInput(
            "outside: this session has made decisions, so a table could count the same views "
            "twice; set outside to true if these are other views."
        )
    experiment = ledger.experiment
    for start in range(0, len(table.rows), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        rows = table.rows[part]
        features = table.log.context[rows]
        if experiment.spec.personalises:
            own = attribute_features(
                experiment.attributes, table.log, rows, experiment.most_attribute_features
            )
            features = np.hstack([features, own])
        experiment.add_history(
            as_history(experiment, table.log, rows, features, table.rewards[part])
        )
    ledger.outside += int(table.rewards[:, 0].sum())
    if key:
        log.add_receipt(key, Receipt(table.fingerprint, 0))
    return "accepted"


def attribute_features(attributes: Attributes, log: LoggedRows, rows: Ints, most: int) -> Floats:
    """Encode the visitors' attributes in these rows of a log as a matrix of features.

    Each row is what `Attributes.features` would give, with at most `most` columns.
    """
    segments = []
    for name in attributes.categorical:
        if isinstance(column := log.attributes.get(name), CodedColumn):
            # The commonest come first, so that they get the limited number of segments.
            codes, places, counts = np.unique(
                column.codes[rows], return_inverse=True, return_counts=True
            )
            order = np.argsort(-counts, kind="stable")
            levels = [column.levels[code] for code in codes[order].tolist()]
            found = attributes.segments_of_many(name, levels, counts[order])
            segments.append(found[np.argsort(order)][places])
    features = np.zeros((len(rows), attributes.place_of(len(attributes.segments))))
    for at, name in enumerate(attributes.numeric):
        numbers = log.attributes.get(name)
        values = numbers[rows] if isinstance(numbers, np.ndarray) else np.full(len(rows), np.nan)
        features[:, 2 * at], features[:, 2 * at + 1] = np.nan_to_num(values), np.isnan(values)
    for own in segments:
        features[np.arange(len(rows)), attributes.place_of(0) + own] = 1
    return features[:, :most]


def as_history(
    experiment: Experiment, log: LoggedRows, rows: Ints, features: Floats, rewards: Floats
) -> HistoryTable:
    """Convert these rows of a parsed log to a `HistoryTable` that the experiment can learn from.

    In a session of candidates, this adds an arm for each new name.
    """
    arms, are_candidates = log.arms[rows], experiment.arms.are_candidates
    keys = np.column_stack([arms, log.vectors[rows]]) if are_candidates else arms[:, None]
    lasts, item_of = distinct_rows(keys[::-1].astype(float))
    items: list[tuple[int, Candidate | None]] = []
    for row in rows[::-1][lasts][::-1].tolist():
        name = log.names[arm := log.arms.item(row)]
        candidate = (name, log.vectors[row].astype("<f8").tobytes()) if are_candidates else None
        items.append((experiment.arm_of(name) if are_candidates else arm, candidate))
    return HistoryTable(items, len(items) - 1 - item_of[::-1], features, log.slots[rows], rewards)
