"""Tables that have been fully read: each column has a role, and values of one type."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NoReturn

import numpy as np

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Floats, Ints
from solvers.sizes import MAX_NAME
from solvers.tables.headings import loose

Level = int | float | str
Role = Literal[
    "number", "category", "names", "response", "block", "trials", "covariate", "order", "ignored",
    "arm", "unit", "count", "variance", "standard_deviation", "sum_squares", "period",
    "probability", "metric", "denominator",
]  # fmt: skip


@dataclass(frozen=True)
class Places:
    """Names each row's position in the user's input for messages, as `row 7` or `arms[6]`."""

    numbers: Ints  # from 1
    noun: str  # such as `row`; or empty for a list, whose entries are counted from 0
    field: str

    def __call__(self, row: int) -> str:
        number = self.numbers.item(row)
        return f"{self.noun} {number}" if self.noun else f"{self.field}[{number - 1}]"


@dataclass(frozen=True, eq=False)
class Column:
    """One column of a dataset: its name, its role, and its values as numbers or as coded levels."""

    name: str
    role: Role
    # Numbers, or each row's position in `levels`. NaN where a row has none; empty if not used.
    values: Floats = field(default_factory=lambda: np.zeros(0))
    levels: Sequence[Level] | None = None
    unit: str | None = None
    place: str = ""  # such as ", column 3 (temp)": it follows a row's position in messages

    @classmethod
    def of_levels(cls, name: str, role: Role, cells: Sequence[Level], place: str = "") -> "Column":
        """Make a categorical column from each row's level, numbering levels as they appear."""
        positions = {level: at for at, level in enumerate(dict.fromkeys(cells))}
        values = np.array([positions[level] for level in cells], dtype=float)
        return cls(name, role, values, list(positions), place=place)

    @property
    def codes(self) -> Ints:
        """Each row's level in a categorical column, as an integer index into `levels`."""
        return self.values.astype(np.int64)


@dataclass(frozen=True, eq=False)
class Dataset:
    """A table that has been fully read: typed columns with their roles, and notes for the user."""

    columns: list[Column]
    places: Places
    notes: list[str] = field(default_factory=list)
    blocks: list[Column] = field(default_factory=list)
    """Each way in which the rows are grouped: by a column, or by several, as in `rep:plot`."""
    run_order: Column | None = None
    """A column that numbers the rows, under a heading that says it is the order of the runs."""

    def __len__(self) -> int:
        return len(self.places.numbers)

    def all(self, *roles: Role) -> list[Column]:
        """Return the columns that have any of these roles."""
        return [column for column in self.columns if column.role in roles]

    def one(self, role: Role) -> Column | None:
        """Return the first column that has this role and whose values were read, or None."""
        return next((column for column in self.all(role) if len(column.values)), None)

    def find(self, name: str) -> Column | None:
        """Return the column with this heading, or None if it is absent or was not read.

        If no heading matches exactly, letter case and spacing are ignored.
        """
        return self._by_name.get(name.strip()) or self._by_name.get(loose(name))

    def refuse(self, row: int, column: Column, cause: str) -> NoReturn:
        """Raise `InvalidProblem` about one cell, with its row and column before the cause."""
        raise InvalidProblem(f"{self.places(row)}{column.place}: {cause}.")

    @property
    def read_as(self) -> dict[str, Role]:
        """The role of each column, by heading, which tells the user how the table was read."""
        return {column.name[:MAX_NAME]: column.role for column in self.columns}

    @property
    def units(self) -> dict[str, str]:
        """The unit of measurement of each numeric column that has one, by heading."""
        return {c.name: c.unit for c in self.columns if c.unit and len(c.values) and not c.levels}

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        read = [column for column in self.columns if len(column.values)]
        return {loose(column.name): column for column in read} | {c.name.strip(): c for c in read}
