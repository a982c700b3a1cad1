"""Takes in a table a piece at a time, and keeps of each cell no more than one number."""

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
from solvers.tables.summaries import is_summary_label, refuse_summary_rows
from solvers.tables.table import Table

MOST_GROUPS = 10_000  # periods or metrics; a column with more values keeps none of its texts
_LARGEST = 1e15
# A text is kept as 60 bits of its hash, in a float that is beyond any number.
_HASH_BITS, _HASH_MARK, _LEAST_HASH = np.uint64(2**60 - 1), np.uint64(6 << 60), 2.0**513


@dataclass(eq=False)
class Keys:
    """A column whose role may still be open. Cells that are alike have the same key."""

    column: Column  # without values
    pieces: list[NDArray[np.floating]] = field(default_factory=list)
    texts: dict[float, str] | None = field(default_factory=dict)  # by key, while they are few
    fault: InvalidProblem | None = None  # why it is no column of numbers
    is_dates: bool = False

    @property
    def name(self) -> str:
        return self.column.name

    @cached_property
    def values(self) -> Floats:
        """A cell's number, or else its text's hash; NaN if it is empty."""
        values = np.concatenate(self.pieces, dtype=float)
        self.pieces.clear()
        return values

    @cached_property
    def distinct(self) -> Floats:
        """Its different keys, in order. Empty cells have none."""
        ordered = np.sort(self.values)
        is_new = np.append(True, ordered[1:] != ordered[:-1]) & ~np.isnan(ordered)
        return ordered if is_new.all() else ordered[is_new]

    @cached_property
    def is_complete(self) -> bool:
        return not np.isnan(self.values).any()

    @cached_property
    def is_whole(self) -> bool:
        """Whether it has only whole numbers and texts, as labels do."""
        return bool((self.distinct == np.floor(self.distinct)).all())

    def codes(self) -> Ints:
        """Return each row's position in `distinct`, or for an empty cell one past the last."""
        if len(self.distinct) <= MOST_GROUPS:
            return np.searchsorted(self.distinct, self.values)
        order, codes = np.argsort(self.values), np.empty(len(self.values), dtype=np.int64)
        codes[order] = np.searchsorted(self.distinct, self.values[order])
        return codes

    def ranks(self) -> Ints:
        """Return each row's place among the values: numbers by size, and texts as they sort."""
        order = np.argsort(np.argsort(self.labels())) if self.has_texts else None
        return self.codes() if order is None else order[self.codes()]

    def labels(self) -> list[str]:
        texts = self.texts or {}
        return [texts.get(key) or str(tidy(key)) for key in self.distinct.tolist()]

    def by_day(self) -> "Keys":
        """Return the days, if these are Unix times in seconds or milliseconds; or else itself."""
        for scale in (1, 1000) if len(self.distinct) > 100 else ():
            first, last = self.distinct[[0, -1]] / scale
            if 1e9 < first < last < min(first + 1e8, 4e9):
                return Keys(self.column, [self.values // (86_400 * scale)], is_dates=True)
        return self

    def numbers(self) -> Floats:
        """Return the values, or refuse the first cell that is no number."""
        if self.fault:
            raise self.fault
        return self.values

    def add(self, table: Table, at: int) -> None:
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
        return bool(len(self.distinct)) and bool(self.distinct[-1] >= _LEAST_HASH)


@dataclass(frozen=True)
class Gathered:
    names: list[str]  # of the arms: the control by default, and then the others in order
    arms: Ints  # each row's
    columns: list[Keys]  # each has the role that the request states, or else is ignored
    open: list[Keys]  # those of them whose role is not stated
    places: Places
    notes: list[str]

    def stated(self, role: str) -> Keys | None:
        return next((keys for keys in self.columns if keys.column.role == role), None)

    def named(self, heading: str) -> Keys:
        alike = (keys for keys in self.columns if loose(keys.name) == loose(heading))
        return next((keys for keys in self.columns if keys.name == heading), None) or next(alike)


class ArmNames:
    """Numbered as they first appear. `Control`, `control` and `control.` are one."""

    def __init__(self, most: int, names: Sequence[str] = (), is_exact: bool = False) -> None:
        """With `is_exact`, a program wrote the names, and two spellings are two arms."""
        self._most, self._spellings = most, [Counter({name: 0}) for name in names]
        self._exact = {name.strip(): arm for arm, name in enumerate(names)}
        self._alike: Callable[[str], str] = str if is_exact else _alike
        self._loose = {self._alike(name): arm for arm, name in enumerate(names)}

    @property
    def names(self) -> list[str]:
        """Each in its commonest spelling."""
        return [min(own, key=lambda text: (-own[text], text)) for own in self._spellings]

    def knows(self, text: str) -> bool:
        return text in self._exact

    def number(self, text: str) -> int | None:
        """Return the arm that is spelt so, which may be a new one. None if there is no room."""
        if text not in self._exact:
            key, count = self._alike(text), len(self._spellings)
            if not text or (key not in self._loose and count == self._most):
                return None
            if self._loose.setdefault(key, count) == count:
                self._spellings.append(Counter({text: 0}))
            self._exact[text] = self._loose[key]
        return self._exact[text]

    def read(self, table: Table, heading: str) -> Ints:
        column = table.need(heading, f"; set arm to one of {listed(table.headings)}")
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
        """A piece cannot show whether a row sums up the whole table, so its label must do."""
        if len(table) <= 2 * len(self._spellings):
            refuse_summary_rows(table, least_data=2)
            return
        for arm, (name, own) in enumerate(zip(self.names, self._spellings, strict=True)):
            if own.total() == 1 and is_summary_label(name) and arm in arms[-8:]:
                cause = f"{quoted(name[:40])} is no arm, but sums up the others; delete the row"
                table.refuse(int((arms == arm).argmax()), column, cause)


def _alike(name: str) -> str:
    return loose(name).removesuffix(".")


def gather(pieces: Iterable[Table], stated: Stated, most_arms: int) -> Gathered:
    names, arms, rows, notes = ArmNames(most_arms), list[Ints](), list[Ints](), list[str]()
    columns: dict[str, Keys] = {}
    free, unread = list[str](), set[str]()
    for table in pieces:
        own_arms = names.read(table, stated["arm"][0])
        roles = Roles(table, stated)
        for at, heading in enumerate(table.headings):
            if roles.of.get(at) == "count" or (at in roles.open and is_headed(heading, "count")):
                table.take_as_counts(at)
        for at in range(len(table.headings)):
            label = table.label(at)
            if not arms:
                columns[label] = Keys(roles.unread(at))
                if at in roles.open and table.headings[at] and _may_have_a_role(table, at):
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
    return Gathered(
        [found[arm] for arm in order],
        np.argsort(order)[np.concatenate(arms)],
        list(columns.values()),
        [columns[label] for label in free],
        replace(table.places, numbers=np.concatenate(rows)),
        notes,
    )


def _may_have_a_role(table: Table, column: int) -> bool:
    """Rule out a measurement of many values from the first piece, so that it takes no memory."""
    if len(table) < MOST_GROUPS or table.seen[column] & TEXT:
        return True
    values = table.raw_column(column)
    values = values[np.isfinite(values)]
    is_known = is_headed(table.headings[column], "variance", "standard_deviation", "sum_squares")
    return is_known or not (values % 1).any() or bool(values.min() >= 0 and values.max() <= 1)


def _rank(name: str) -> tuple[object, ...]:
    """Order names as people do: the control first, 2 before 10, and `a` beside `B`."""
    text, (number, kind) = loose(name), read_number(name)
    parts = [part.zfill(30) if part.isdecimal() else part for part in re.split(r"(\d+)", text)]
    return text != "control", "control" not in text, np.inf if kind == TEXT else number, parts
