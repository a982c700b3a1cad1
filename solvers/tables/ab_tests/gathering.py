"""Reads an A/B test's table in batches into a compact form, with at most one number a cell."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Floats, Ints
from solvers.quoting import listed, quoted
from solvers.tables.columns import read_outcomes, read_yes_and_no
from solvers.tables.dataset import Column, Places
from solvers.tables.headings import is_headed, loose
from solvers.tables.notation import TEXT, read_number, tidy
from solvers.tables.quantities import is_date
from solvers.tables.roles import Roles, Stated
from solvers.tables.summary_rows import is_summary_label, refuse_summary_rows
from solvers.tables.table import Table

MOST_GROUPS = 10_000  # periods or metrics; a column with more values keeps none of its texts
_LARGEST = 1e15
# A text is kept as 60 bits of its hash, in a float that is beyond any number.
_HASH_BITS, _HASH_MARK, _LEAST_HASH = np.uint64(2**60 - 1), np.uint64(6 << 60), 2.0**513


@dataclass(eq=False)
class KeyedColumn:
    """A table's column stored as one numeric key for each cell: its number, or its text's hash.

    Equal cells have equal keys, so the column can be grouped and tested before its role is known.
    """

    column: Column  # without values
    pieces: list[NDArray[np.floating]] = field(default_factory=list)
    texts: dict[float, str] | None = field(default_factory=dict)  # by key; None if too many
    fault: InvalidProblem | None = None  # the error to raise if numbers are asked of it
    is_dates: bool = False

    @property
    def name(self) -> str:
        return self.column.name

    @cached_property
    def values(self) -> Floats:
        """Each row's key: the cell's number, or the hash of its text, or NaN if it is empty."""
        values = np.concatenate(self.pieces, dtype=float)
        self.pieces.clear()
        return values

    @cached_property
    def distinct(self) -> Floats:
        """The column's distinct keys, in ascending order, leaving out empty cells."""
        ordered = np.sort(self.values)
        is_new = np.append(True, ordered[1:] != ordered[:-1]) & ~np.isnan(ordered)
        return ordered if is_new.all() else ordered[is_new]

    @cached_property
    def is_complete(self) -> bool:
        """Whether the column has no empty cell."""
        return not np.isnan(self.values).any()

    @cached_property
    def is_whole(self) -> bool:
        """Whether the column has only whole numbers and texts, as a column of labels does."""
        return bool((self.distinct == np.floor(self.distinct)).all())

    def codes(self) -> Ints:
        """Return each row's group number: the position of its value among the distinct values.

        An empty cell gets one more than the last position.
        """
        if len(self.distinct) <= MOST_GROUPS:
            return np.searchsorted(self.distinct, self.values)
        order, codes = np.argsort(self.values), np.empty(len(self.values), dtype=np.int64)
        codes[order] = np.searchsorted(self.distinct, self.values[order])
        return codes

    def ranks(self) -> Ints:
        """Return each row's rank among the column's distinct values: by size, or as texts sort."""
        order = np.argsort(np.argsort(self.labels())) if self.has_texts else None
        return self.codes() if order is None else order[self.codes()]

    def labels(self) -> list[str]:
        """Return the column's distinct values as text, in the order of their group numbers."""
        texts = self.texts or {}
        return [texts.get(key) or str(tidy(key)) for key in self.distinct.tolist()]

    def by_day(self) -> "KeyedColumn":
        """Return the column as days if it holds Unix times (s or ms), or else unchanged."""
        for scale in (1, 1000) if len(self.distinct) > 100 else ():
            first, last = self.distinct[[0, -1]] / scale
            if 1e9 < first < last < min(first + 1e8, 4e9):
                return KeyedColumn(self.column, [self.values // (86_400 * scale)], is_dates=True)
        return self

    def numbers(self) -> Floats:
        """Return the column's values as numbers, and refuse the first cell that is not a number."""
        if self.fault:
            raise self.fault
        return self.values

    def add(self, table: Table, at: int) -> None:
        """Append the cells of the column at position `at` in the next batch of the table."""
        try:
            keys = read_outcomes(table, at, _LARGEST) if not self.fault else None
        except InvalidProblem as fault:
            self.fault, keys = fault.with_traceback(None), None
        if keys is None:
            keys = self._hashed(table, at)
        elif table.seen[at] & TEXT and self.texts is not None:
            self.texts |= {0.0: "no", 1.0: "yes"}
        with np.errstate(over="ignore"):
            short = keys.astype(np.float32)
        self.pieces.append(short if np.array_equal(short, keys, equal_nan=True) else keys.copy())

    def _hashed(self, table: Table, at: int) -> Floats:
        """Convert one batch of a column that holds text to numeric keys, one for each cell.

        Yes and no become 1 and 0, numbers stay as they are, and other text is hashed. Dates are
        hashed without their time of day.
        """
        if (keys := read_yes_and_no(table, at)) is not None:
            return keys
        keys = table.raw_column(at).copy()
        is_text = (table.kinds(at) == TEXT) | (np.abs(keys) >= 2**53)
        texts = table.series(at).filter(is_text)
        if len(texts) and (self.is_dates or (not self.pieces and all(map(is_date, texts[:20])))):
            self.is_dates, texts = True, texts.str.replace(r"[ T]\d\d?:\d\d.*", "")
        keys[is_text] = hashes = (
            texts.str.to_lowercase().hash().to_numpy() & _HASH_BITS | _HASH_MARK
        ).view(float)
        if self.texts is not None:
            firsts = np.unique(hashes, return_index=True)[1][: MOST_GROUPS + 1]
            self.texts = dict(zip(hashes[firsts].tolist(), texts[firsts], strict=True)) | self.texts
            self.texts = self.texts if len(self.texts) <= MOST_GROUPS else None
        return keys

    @property
    def has_texts(self) -> bool:
        """Whether any cell of the column holds text."""
        return bool(len(self.distinct)) and bool(self.distinct[-1] >= _LEAST_HASH)


@dataclass(frozen=True)
class KeyedTable:
    """An A/B test's table in compact form: each row's arm, and every column as numeric keys."""

    names: list[str]  # of the arms, sorted so that the default control comes first
    arms: Ints  # each row's arm
    columns: list[KeyedColumn]  # each has the role that the request states, or else is ignored
    unassigned: list[KeyedColumn]  # the columns whose role is still to be found
    places: Places
    notes: list[str]

    def stated(self, role: str) -> KeyedColumn | None:
        """Return the first column that has this role, or None if there is none."""
        return next((keys for keys in self.columns if keys.column.role == role), None)

    def named(self, heading: str) -> KeyedColumn:
        """Return the column with this heading, if need be ignoring case and spacing."""
        alike = (keys for keys in self.columns if loose(keys.name) == loose(heading))
        return next((keys for keys in self.columns if keys.name == heading), None) or next(alike)


class ArmNames:
    """Numbers the arms in a table as they first appear, and merges different spellings of a name.

    `Control`, `control` and `control.` are one arm.
    """

    def __init__(self, most: int, names: Sequence[str] = (), is_exact: bool = False) -> None:
        """Start with the known `names`, and allow `most` arms in all.

        With `is_exact`, a program wrote the names, so two spellings are two arms.
        """
        self._most, self._spellings = most, [Counter({name: 0}) for name in names]
        self._exact = {name.strip(): arm for arm, name in enumerate(names)}
        self._alike: Callable[[str], str] = str if is_exact else _alike
        self._loose = {self._alike(name): arm for arm, name in enumerate(names)}

    @property
    def names(self) -> list[str]:
        """The arms' names in the order of their numbers, each in its commonest spelling."""
        return [min(own, key=lambda text: (-own[text], text)) for own in self._spellings]

    def knows(self, text: str) -> bool:
        """Return whether an arm's name has been seen with exactly this spelling."""
        return text in self._exact

    def number(self, text: str) -> int | None:
        """Return the number of the arm with this name, adding the arm if it is new.

        Return None if the name is empty, or if there are too many arms to add another.
        """
        if text not in self._exact:
            key, count = self._alike(text), len(self._spellings)
            if not text or (key not in self._loose and count == self._most):
                return None
            if self._loose.setdefault(key, count) == count:
                self._spellings.append(Counter({text: 0}))
            self._exact[text] = self._loose[key]
        return self._exact[text]

    def read(self, table: Table, heading: str) -> Ints:
        """Return the number of each row's arm, from the table's column with this heading."""
        column = table.need(heading, f"; choose one of {listed(table.headings)} (`arm`)")
        texts = table.series(column)
        for text in texts.unique(maintain_order=True)[: 10 * self._most]:
            if self.number(text) is None:
                cause = f"there may be at most {self._most} arms" if text else "the cell is empty"
                table.refuse(int((texts == text).arg_max() or 0), column, cause)
        arms = texts.replace_strict(self._exact, default=-1).to_numpy().astype(np.int64)
        if arms.min() < 0:
            table.refuse(int(arms.argmin()), column, "the arms are spelt in too many ways")
        for text, count in texts.rename("text").value_counts().iter_rows():
            self._spellings[self._exact[text]][text] += count
        self._refuse_summary_row(table, column, arms)
        return arms

    def _refuse_summary_row(self, table: Table, column: int, arms: Ints) -> None:
        """Refuse a summary row such as `Total`, which would otherwise be read as one more arm.

        In a short table, the row's numbers are checked too. In a long one, only its label is.
        """
        if len(table) <= 2 * len(self._spellings):
            refuse_summary_rows(table, least_data=2)
            return
        for arm, (name, own) in enumerate(zip(self.names, self._spellings, strict=True)):
            if own.total() == 1 and is_summary_label(name) and arm in arms[-8:]:
                cause = f"{quoted(name[:40])} is no arm, but sums up the others; delete the row"
                table.refuse(int((arms == arm).argmax()), column, cause)


def _alike(name: str) -> str:
    return loose(name).removesuffix(".")


def read_keyed_table(pieces: Iterable[Table], stated: Stated, most_arms: int) -> KeyedTable:
    """Read the batches of an A/B test's table into one compact table of arms and keyed columns.

    `stated` has the headings that the request names for each role, including the arm's.
    """
    names, arms, rows, notes = ArmNames(most_arms), list[Ints](), list[Ints](), list[str]()
    columns: dict[str, KeyedColumn] = {}
    free, unread = list[str](), set[str]()
    for table in pieces:
        own_arms = names.read(table, stated["arm"][0])
        roles = Roles(table, stated)
        for at, heading in enumerate(table.headings):
            if roles.of.get(at) == "count" or (
                at in roles.unassigned and is_headed(heading, "count")
            ):
                table.take_as_counts(at)
        for at in range(len(table.headings)):
            label = table.label(at)
            if not arms:
                columns[label] = KeyedColumn(roles.without_values(at))
                if at in roles.unassigned and table.headings[at] and _may_have_a_role(table, at):
                    free.append(label)
                elif roles.of.get(at, "ignored") in ("ignored", "arm"):
                    unread.add(label)
            if label in columns and label not in unread:
                columns[label].add(table, at)
                if roles.of.get(at) == "response" and (fault := columns[label].fault):
                    raise fault
        arms.append(own_arms.astype(np.int8))
        rows.append(table.row_numbers.astype(np.uint32))
        notes += table.notes
    order = sorted(range(len(found := names.names)), key=lambda arm: _rank(found[arm]))
    return KeyedTable(
        [found[arm] for arm in order],
        np.argsort(order)[np.concatenate(arms)],
        list(columns.values()),
        [columns[label] for label in free],
        replace(table.places, numbers=np.concatenate(rows)),
        notes,
    )


def _may_have_a_role(table: Table, column: int) -> bool:
    """Return whether to keep a column that the request does not name, judging by the first batch.

    To save memory, a long table drops columns of fractional numbers, unless they could be
    probabilities or are headed as a variance or the like.
    """
    if len(table) < MOST_GROUPS or table.seen[column] & TEXT:
        return True
    values = table.raw_column(column)
    values = values[np.isfinite(values)]
    is_known = is_headed(table.headings[column], "variance", "standard_deviation", "sum_squares")
    return is_known or not (values % 1).any() or bool(values.min() >= 0 and values.max() <= 1)


def _rank(name: str) -> tuple[object, ...]:
    """Return a key that sorts arm names: the control first, 2 before 10, and `a` before `B`."""
    text, (number, kind) = loose(name), read_number(name)
    parts = [part.zfill(30) if part.isdecimal() else part for part in re.split(r"(\d+)", text)]
    return text != "control", "control" not in text, np.inf if kind == TEXT else number, parts
