"""Reads a log of bandit decisions, from nextarm or elsewhere: arms, rewards and contexts."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import orjson

from solvers.errors import InvalidProblem, ProblemTooLarge, Question, UnclearRoles
from solvers.numerics.arrays import Flags, Floats, Ints
from solvers.quoting import listed, quoted
from solvers.tables.ab_tests.gathering import ArmNames
from solvers.tables.columns import read_outcomes
from solvers.tables.dataset import Places
from solvers.tables.headings import REWARD, is_headed
from solvers.tables.notation import NUMBER, TEXT
from solvers.tables.table import Table

MOST_ROWS = 2_000_000
MOST_NUMBERS = 100_000_000  # in the columns that are used, with the names in `eligible`
MOST_ARMS = 250_000
_LARGEST = 1e15
_LAST_SLOT = 1000
_OUR_COLUMNS = ("decision", "arm", "probability", "status", "counted")


@dataclass(frozen=True)
class LogColumns:
    """The headings of the columns to read from a log of bandit decisions, by role.

    A column that is None is looked for under the heading that nextarm's own logs give it.
    """

    arm: str
    response: str
    context: Sequence[str] | None = None
    vector: Sequence[str] | None = None
    slot: str | None = None
    ignore: Sequence[str] = ()
    known_arms: Sequence[str] = ()
    # For a start from history:
    attributes: Mapping[str, bool] = field(default_factory=dict)  # whether each is a category
    count: str | bool | None = False
    variance: str | None = None
    # For a replay, whose context may also have categories and empty cells:
    is_replay: bool = False
    probability: str | None = None
    eligible: str | None = None
    categories: Sequence[str] = ()
    chances: Sequence[str] = ()  # other policies' probabilities


class CodedColumn(NamedTuple):
    """A categorical column of a log: each row's level as an index, and the levels' names."""

    codes: Ints
    levels: list[str]  # an empty one is a missing value


@dataclass(frozen=True)
class LoggedRows:
    """A log of bandit decisions as arrays: each row's arm, reward, context and probability.

    Each array has an entry for each row. A row with no reward has NaN for it.
    """

    names: list[str]
    arms: Ints
    context: Floats
    attributes: dict[str, Floats | CodedColumn]
    vectors: Floats
    slots: Ints  # 0 where there is none
    numbers: dict[str, Floats]  # by role: `response`, `probability`, `count` and so on
    chances: dict[str, Floats]  # other policies' probabilities, by heading
    offers: list[Ints]  # the different sets of eligible arms, each ascending
    offer_of: Ints  # each row's index in `offers`; −1 where all arms were eligible
    had_chance: Flags  # row × arm, for the `p_` columns of our own logs: whether it was above 0
    places: Places
    column_places: dict[str, str]  # by role
    is_ours: bool
    read_as: dict[str, str]
    notes: list[str]

    def __len__(self) -> int:
        return len(self.arms)

    def refuse(self, row: int, role: str, cause: str) -> InvalidProblem:
        """Return an error, for the caller to raise, about a row's cell in this role's column."""
        return InvalidProblem(f"{self.places(row)}{self.column_places[role]}: {cause}.")


def is_our_log(table: Table) -> bool:
    """Return whether a table has the columns of a decision log that nextarm exported."""
    return all(heading in table.headings for heading in _OUR_COLUMNS)


def read_log(pieces: Iterable[Table], columns: LogColumns) -> LoggedRows:
    """Read a log of bandit decisions into arrays, from the batches of its table.

    From a log that nextarm exported, only the decisions that have been counted are read.
    """
    reader = None
    for table in pieces:
        reader = reader or _Reader(table, columns)
        reader.add(table)
    assert reader is not None
    return reader.finish()


class _Reader:
    """Finds a log's columns in its first batch, and then collects their values from every batch."""

    def __init__(self, first: Table, asked: LogColumns) -> None:
        self._first, self._asked, self._is_ours = first, asked, is_our_log(first)
        self._roles = {self._need(first, name, "ignore"): "ignored" for name in asked.ignore}
        self._single = self._find_single_columns()
        self._chances = {name: self._take(name, "column", "probability") for name in asked.chances}
        self._vector = self._numbered(asked.vector, "vector")
        self._context, self._attributes = self._find_visitors_columns()
        if asked.count is None and "count" not in self._single:
            self._ask_about_counts()
        has_shares = self._is_ours and asked.is_replay
        self._shares = [at for at, h in enumerate(first.headings) if has_shares and h[:2] == "p_"]
        names = asked.known_arms or [first.headings[at][2:] for at in self._shares]
        self._arms = ArmNames(MOST_ARMS, names, is_exact=self._is_ours)
        self._levels: dict[str, dict[str, int]] = defaultdict(dict)
        self._offers: dict[str, int] = {"": -1}
        self._offered: list[Ints] = []
        self._parts: dict[object, list[Any]] = defaultdict(list)
        self._rows = self._numbers = self._uncounted = 0

    @staticmethod
    def _need(table: Table, heading: str, field: str) -> int:
        return table.need(heading, f"; set {field} to one of {listed(table.headings)}")

    def _take(self, heading: str, field: str, role: str | None = None) -> int:
        """Assign a role to the column with this heading, and return the column's position.

        Refuse a column that is missing, or that already has another role.
        """
        column = self._need(self._first, heading, field)
        if self._roles.setdefault(column, role or field) != (role or field):
            raise InvalidProblem(
                f"{field}: {quoted(heading)} is already the column of {self._roles[column]}."
            )
        return column

    def _free(self, *headings: str) -> str | None:
        """Return the first of these headings whose column exists and has no role yet, or None."""
        found = ((heading, self._first.find(heading)) for heading in headings)
        return next((name for name, at in found if at is not None and at not in self._roles), None)

    def _find_single_columns(self) -> dict[str, int]:
        """Return the position of the column for each role that takes just one, such as the arm."""
        asked, headings = self._asked, self._first.headings
        response = asked.response
        if response == REWARD and asked.count is not False:
            response = self._free(REWARD, "sum") or REWARD
        stated = {"arm": asked.arm, "response": response, "slot": asked.slot}
        usual = {"slot": ["slot"]}
        if asked.is_replay:
            stated |= {"probability": asked.probability, "eligible": asked.eligible}
            known = [h for h in headings if is_headed(h, "probability") and h not in asked.chances]
            usual |= {"eligible": ["eligible"], "probability": ["probability"]}
            usual["probability"] += known if len(known) == 1 else []
        elif asked.count is not False:
            stated |= {"count": asked.count if isinstance(asked.count, str) else None}
            stated |= {"variance": asked.variance}
            usual |= {"count": ["count"], "sum_squares": ["sum_squares"]}
        found = {role: self._take(heading, role) for role, heading in stated.items() if heading}
        for role, names in usual.items():
            if role not in found and (heading := self._free(*names)):
                found[role] = self._take(heading, role)
        if asked.is_replay and "probability" not in found:
            self._take("probability", "probability")
        return found

    def _ask_about_counts(self) -> None:
        """Ask the user about a column whose heading suggests that each row totals several pulls."""
        for heading in self._first.headings:
            if is_headed(heading, "count", "visits") and not self._is_ours and self._free(heading):
                raise UnclearRoles(
                    f"{self._first.field}: {quoted(heading)} may say how many pulls a row stands "
                    "for; name it in count, or else in ignore.",
                    [Question(heading, ["count", "ignore"])],
                )

    def _numbered(self, stated: Sequence[str] | None, role: str) -> list[int]:
        """Assign `role` to the columns that hold a vector, and return their positions.

        They are the `stated` headings, or by default a numbered series such as `context_0`,
        `context_1`.
        """
        if stated is not None:
            return [self._take(heading, role) for heading in stated]
        found: list[int] = []
        while heading := self._free(f"{role}_{len(found)}"):
            found.append(self._take(heading, role))
        return found

    def _find_visitors_columns(self) -> tuple[list[int], dict[str, tuple[int, bool]]]:
        """Find the columns that describe the visitor: the context vector, and named attributes.

        Each attribute comes with its column's position, and whether it is categorical.
        """
        asked, table = self._asked, self._first
        context = self._numbered(asked.context, "context")
        if not asked.is_replay:
            named = ((name, self._free(f"attribute_{name}", name)) for name in asked.attributes)
            return context, {
                name: (self._take(heading, "attribute"), asked.attributes[name])
                for name, heading in named
                if heading
            }
        own = [h for h in table.headings if h.startswith("attribute_") and asked.context is None]
        context += [self._take(heading, "context") for heading in own if self._free(heading)]
        stated = {self._take(heading, "categories", "context") for heading in asked.categories}
        found = {}
        for at in dict.fromkeys([*context, *sorted(stated)]):
            words, numbers = (np.count_nonzero(table.kinds(at) & kind) for kind in (TEXT, NUMBER))
            is_text = words >= numbers or (words and self._is_ours) or table.is_given_as_text(at)
            found[table.label(at)] = at, bool(is_text or at in stated)
        return [], found

    def add(self, table: Table) -> None:
        """Check one batch of the log, and append its rows."""
        if self._is_ours:
            is_counted = read_outcomes(table, table.need("counted")) == 1
            self._uncounted += int((~is_counted).sum())
            table.keep_rows(is_counted)
        if not len(table):
            return

        def own(column: int) -> int:
            """Convert a column's position in the log's first batch to its position in this batch.

            They can differ, since a batch leaves out an empty column that has no heading.
            """
            return table.need(self._first.headings[column])

        parts, single = self._parts, {role: own(at) for role, at in self._single.items()}
        parts["rows"].append(table.row_numbers)
        parts["arms"].append(arms := self._arms.read(table, table.headings[single.pop("arm")]))
        if (column := single.pop("eligible", None)) is not None:
            parts["offer_of"].append(self._read_offers(table, column, arms))
        for role, column in single.items():
            parts[role].append(self._read_single(table, column, role))
        for name, column in self._chances.items():
            parts["chance", name].append(_chances(table, own(column)))
        for role, columns in (("context", self._context), ("vectors", self._vector)):
            parts[role].append(_numbers(table, list(map(own, columns)), may_lack=self._is_ours))
        for name, (column, is_category) in self._attributes.items():
            values = (
                self._read_categories(table, own(column), name)
                if is_category
                else _numbers(table, [own(column)], may_lack=True)[:, 0]
            )
            parts["attribute", name].append(values)
        parts["had_chance"].append(_numbers(table, list(map(own, self._shares)), True) != 0)
        self._rows += len(table)
        self._numbers += len(table) * len(self._roles)
        if self._rows > MOST_ROWS or self._numbers > MOST_NUMBERS:
            raise ProblemTooLarge(
                f"{table.field}: a log may have {MOST_ROWS:,} rows, and {MOST_NUMBERS:,} values in "
                "the columns that are used."
            )

    def _read_single(self, table: Table, column: int, role: str) -> Floats:
        if role == "response":
            return read_outcomes(table, column, _LARGEST**2)
        if role == "probability":
            values = _chances(table, column)
            _refuse_any(table, values < 1e-100, column, "the row had no chance of its own arm")
            return values
        if role == "count":
            table.take_as_counts(column)
        values = table.numbers([column], may_lack=role == "slot")[:, 0]
        is_wrong = (values < 0) | (values > (_LAST_SLOT if role == "slot" else _LARGEST**3))
        if role in ("count", "slot"):
            is_wrong |= values % 1 > 0
        kind = "whole number" if role in ("count", "slot") else "number"
        limit = f"to {_LAST_SLOT:,}" if role == "slot" else "up"
        _refuse_any(table, is_wrong, column, f"it must be a {kind} from 0 {limit}")
        return values

    def _read_categories(self, table: Table, column: int, name: str) -> Ints:
        texts, levels = table.series(column), self._levels[name]
        own = {t: levels.setdefault(t, len(levels)) for t in texts.unique(maintain_order=True)}
        return texts.replace_strict(own, default=-1).to_numpy().astype(np.int64)

    def _read_offers(self, table: Table, column: int, arms: Ints) -> Ints:
        """Return the number of each row's set of eligible arms, or −1 where the cell is empty."""
        offers, texts = self._offers, table.series(column).to_list()
        for row, text in enumerate(texts):
            if text not in offers:
                names = [text] if self._arms.knows(text) else _listed_names(text)
                found = {self._arms.number(name) for name in names}
                if not names or None in found:
                    table.refuse(row, column, 'it must list arms, such as ["a", "b"] or a|b')
                offers[text] = len(self._offered)
                self._offered.append(np.sort(np.array(list(found))))
                self._numbers += len(found)
            if (offer := offers[text]) >= 0 and arms.item(row) not in self._offered[offer]:
                table.refuse(row, column, "it does not list the row's own arm")
        return np.array([offers[text] for text in texts])

    def finish(self) -> LoggedRows:
        """Join the batches, and return the whole log."""
        first, notes = self._first, list(self._first.notes)
        if not self._rows:
            raise InvalidProblem(f"{first.field}: no decision of this log has been counted yet.")
        if self._uncounted:
            notes.append(f"Decisions that were not counted yet are left out: {self._uncounted:,}.")
        whole = {key: np.concatenate(self._parts.pop(key)) for key in list(self._parts)}
        slots = whole.pop("slot", np.full(self._rows, np.nan))
        slots = np.nan_to_num(slots + (slots == 0).any()).astype(np.int64)  # some count from 0
        attributes: dict[str, Floats | CodedColumn] = {}
        for name, (_, is_category) in self._attributes.items():
            values = whole["attribute", name]
            attributes[name] = CodedColumn(values, [*self._levels[name]]) if is_category else values
        roles = {**dict.fromkeys(self._shares, "probability"), **self._roles}
        return LoggedRows(
            *(self._arms.names, whole["arms"], whole["context"], attributes, whole["vectors"]),
            slots,
            {role: whole[role] for role in self._single if role in whole},
            {name: whole["chance", name] for name in self._chances},
            self._offered,
            whole.get("offer_of", np.full(self._rows, -1)),
            whole["had_chance"],
            Places(whole["rows"], "row" if first.is_file else "", first.field),
            {role: first.column_place(at) for role, at in self._single.items()},
            self._is_ours,
            {first.label(at): roles.get(at, "ignored") for at in range(len(first.headings))},
            notes,
        )


def _numbers(table: Table, columns: list[int], may_lack: bool) -> Floats:
    if not columns:
        return np.zeros((len(table), 0))
    values = table.numbers(columns, may_lack=may_lack)
    for place in np.flatnonzero((np.abs(values) > _LARGEST).any(axis=0)).tolist():
        _refuse_any(table, np.abs(values[:, place]) > _LARGEST, columns[place], "it is too large")
    return values


def _chances(table: Table, column: int) -> Floats:
    values = table.numbers([column])[:, 0] / (100 if table.unit(column) == "%" else 1)
    _refuse_any(table, (values < 0) | (values > 1 + 1e-9), column, "it must be from 0 to 1")
    return values


def _refuse_any(table: Table, is_wrong: Flags, column: int, cause: str) -> None:
    if is_wrong.any():
        table.refuse(int(is_wrong.argmax()), column, cause)


def _listed_names(text: str) -> list[str]:
    """Parse a cell that lists names, as a JSON or Python list or separated by | ; or a comma."""
    if not text.startswith("["):
        mark = next((mark for mark in "|;," if mark in text), None)
        return [name.strip() for name in text.split(mark) if name.strip()]
    for parse in (orjson.loads, lambda given: ast.literal_eval(re.sub(r"'\s+'", "', '", given))):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            names = parse(text)
            if isinstance(names, list) and all(type(name) in (str, int) for name in names):
                return [str(name).strip() for name in names]
    return text.strip("[]").split() if re.fullmatch(r"\[[\d\s]+]", text) else []
