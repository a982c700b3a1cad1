"""A table's rows as arms' totals, a piece at a time."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from bandit.arms.inputs import check_name
from bandit.arms.tally import Tally
from bandit.compare.spec import ComparisonSpec
from bandit.errors import InvalidInput
from bandit.fields import LARGEST_VALUE
from bandit.inference.slots import MOST_COMPARED_ARMS
from bandit.rewards.spec import RewardSpec
from bandit.rewards.totals import Totals
from solvers.numerics.arrays import Flags, Floats, Ints
from solvers.quoting import listed, quoted
from solvers.tables.csv_text import csv_pieces
from solvers.tables.header import loose
from solvers.tables.outcomes import read_outcomes
from solvers.tables.roles import refuse_stray_cells
from solvers.tables.summaries import is_summary_label
from solvers.tables.table import Table

_MOST_MISSING = 0.2
_MOST_SUMMARY_ROWS = 8
_MOST_REPEATED = 0.05
_UNIT = re.compile(r"(?i)(unit|(user|visitor|customer|client)[\W_]?(id)?|uid)")


def tables(spec: ComparisonSpec) -> Iterator[Table]:
    given, table = spec.table, None
    assert given is not None
    pieces = (
        csv_pieces(io.BytesIO(given.encode(errors="replace")), "table")
        if isinstance(given, str)
        else given.read()
    )
    for cells in pieces:
        table = Table(cells, "table", True, spec.decimal, [spec.arm, spec.response], above=table)
        if len(table):
            refuse_stray_cells(table)
            yield table


def unit_heading(table: Table) -> str:
    return next(filter(_UNIT.fullmatch, table.headings), "")


def rewards_in(table: Table, spec: ComparisonSpec) -> Floats:
    """As they count; NaN where there is none."""
    column = table.need(spec.response, f"; set response to one of {listed(table.headings)}")
    rewards = read_outcomes(table, column, LARGEST_VALUE)
    if spec.missing == "zero":
        rewards = np.nan_to_num(rewards)
    if spec.reward is None:
        return rewards
    family = spec.reward.family
    for reward in np.unique(rewards[~np.isnan(rewards)]).tolist():
        try:
            family.check(reward)
        except InvalidInput as error:
            table.refuse(int((rewards == reward).argmax()), column, str(error).removesuffix("."))
    return family.clip_each(rewards)


class SeenRewards:
    """What rewards have been seen, and so which type they are."""

    def __init__(self) -> None:
        self._are_binary, self._least = True, np.inf

    def note(self, rewards: Floats) -> None:
        given = rewards[~np.isnan(rewards)]
        self._are_binary &= bool(np.isin(given, (0, 1)).all())
        self._least = min(self._least, given.min(initial=np.inf))

    def reward(self) -> RewardSpec:
        kind = "binary" if self._are_binary else "revenue" if self._least == 0 else "real"
        return RewardSpec.model_validate({"type": kind})


class ArmNames:
    """Numbered as they first appear. `Control` and `control` are one."""

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self._exact = {name.strip(): arm for arm, name in enumerate(names)}
        self._loose = {loose(name): arm for arm, name in enumerate(names)}

    def read(self, table: Table, heading: str) -> Ints:
        column = table.need(heading, f"; set arm to one of {listed(table.headings)}")
        texts = table.texts(column)
        for text in dict.fromkeys(texts):
            if text in self._exact:
                continue
            if not text:
                table.refuse(texts.index(text), column, "the cell is empty")
            if loose(text) not in self._loose:
                if len(self.names) == MOST_COMPARED_ARMS:
                    cause = f"there may be at most {MOST_COMPARED_ARMS} arms"
                    table.refuse(texts.index(text), column, cause)
                try:
                    check_name(text)
                except InvalidInput as error:
                    table.refuse(texts.index(text), column, str(error)[len("arm: ") : -1])
                self._loose[loose(text)] = len(self.names)
                self.names.append(text)
            self._exact[text] = self._loose[loose(text)]
        return np.array([self._exact[text] for text in texts], dtype=np.int64)


@dataclass
class Sample:
    """Each arm's units under one split."""

    names: list[str]
    sizes: list[int]
    rewards: list[Totals | None]
    reward: RewardSpec
    notes: list[str] = field(default_factory=list)


def sample_of_units(spec: ComparisonSpec, pieces: Iterator[Table]) -> Sample:
    names, seen, repeats = ArmNames([]), SeenRewards(), _Repeats()
    tally, sizes = Tally(MOST_COMPARED_ARMS), np.zeros(MOST_COMPARED_ARMS, dtype=np.int64)
    ends, notes = np.tile([np.inf, -np.inf], (MOST_COMPARED_ARMS, 1)), list[str]()
    for table in pieces:
        arms = names.read(table, spec.arm)
        # A piece cannot show whether a row sums up the whole table, so its label must do.
        for row in range(max(len(table) - _MOST_SUMMARY_ROWS, 0), len(table)):
            name, arm = names.names[arms[row]], arms[row]
            if is_summary_label(name) and not sizes[arm] and np.count_nonzero(arms == arm) == 1:
                cause = f"{quoted(name[:40])} is no arm, but sums up the others; delete the row"
                table.refuse(row, table.need(spec.arm), cause)
        rewards = rewards_in(table, spec)
        seen.note(rewards)
        repeats.note(table)
        notes += table.notes
        sizes += np.bincount(arms, minlength=len(sizes))
        is_given: Flags = ~np.isnan(rewards)
        for arm in np.unique(arms[is_given]).tolist():
            tally.add(arm, own := Totals.of(rewards[is_given & (arms == arm)]))
            ends[arm] = min(ends[arm, 0], own.least), max(ends[arm, 1], own.greatest)
    if empty := int(sizes.sum() - tally.count.sum()):
        if spec.missing is None and empty > _MOST_MISSING * sizes.sum():
            raise InvalidInput(
                f"missing: {empty:,} of the {sizes.sum():,} cells of {quoted(spec.response)} are "
                "empty; set missing to zero if they are no purchase or click, or else to skip."
            )
        notes.append(f"{empty:,} rows have no result, and are left out.")
    columns = np.column_stack([tally.count, tally.total, tally.scatter, tally.nonzero, ends])
    count = len(names.names)
    totals = [Totals(*row) if row[0] else None for row in columns[:count].tolist()]
    reward = spec.reward or seen.reward()
    return Sample(names.names, sizes[:count].tolist(), totals, reward, notes + repeats.notes())


class _Repeats:
    """Rows of one visitor are not independent, so a table of views would look surer than it is."""

    def __init__(self) -> None:
        self._heading, self._hashes = "", list[Ints]()

    def note(self, table: Table) -> None:
        self._heading = unit_heading(table)
        if self._heading:
            texts = filter(None, table.texts(table.need(self._heading)))
            self._hashes.append(np.fromiter(map(hash, texts), np.int64))

    def notes(self) -> list[str]:
        hashes = np.concatenate([np.zeros(0, np.int64), *self._hashes])
        self._hashes.clear()
        hashes.sort()
        repeated = int(np.count_nonzero(hashes[1:] == hashes[:-1]))
        if repeated > _MOST_REPEATED * len(hashes):
            raise InvalidInput(
                f"table: {repeated:,} rows repeat an earlier row's {quoted(self._heading)}, which "
                "would make the result look surer than it is; give each one row, with its total."
            )
        return [f"{repeated:,} rows repeat an earlier row's {quoted(self._heading)}."] * bool(
            repeated
        )
