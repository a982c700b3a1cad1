"""Finite sets of factor settings from which a design picks runs: a grid of levels, or a list."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Flags, Floats, Ints
from solvers.quoting import quoted
from solvers.space.factors import Factor, Values, check_names
from solvers.tables.dataset import Level

MAX_COMBINATIONS = 5_000_000
NOT_FOUND = -1

_BLOCK_ROWS = 65_536
_ROUNDING = 1e-8  # of a factor's half width: what a spreadsheet's digits may lose


class Candidates(ABC):
    """A finite, numbered set of factor settings from which a design picks runs. Each is an arm."""

    factors: tuple[Factor, ...]
    is_table = False  # whether its rows have names of their own

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def values(self, arms: Ints | slice) -> Values:
        """Return the settings of the given candidates as numbers, with a row for each."""

    @abstractmethod
    def find(self, values: Values) -> Ints:
        """Return the index of the candidate that has each row's settings, or NOT_FOUND."""

    @abstractmethod
    def matching(self, settings: Mapping[str, Level], field: str) -> Flags:
        """Return a mask of the candidates that have the given levels of some of the factors."""

    def where(self, test: Callable[[Values], Flags]) -> Flags:
        """Return a mask of the candidates whose settings pass `test`.

        They are tested in batches, since all of a grid's settings may not fit in memory.
        """
        starts = range(0, len(self), _BLOCK_ROWS)
        return np.concatenate([test(self.values(slice(at, at + _BLOCK_ROWS))) for at in starts])


class Grid(Candidates):
    """The full factorial grid of the factors' levels, less any combinations that are ruled out.

    The last factor changes fastest.
    """

    def __init__(
        self,
        factors: Sequence[Factor],
        exclude: Sequence[Mapping[str, Level]] = (),
        allows: Callable[[Values], Flags] | None = None,
    ) -> None:
        self.factors = tuple(factors)
        self._shape = tuple(len(factor.levels) for factor in factors)
        if math.prod(self._shape) > MAX_COMBINATIONS:
            raise InvalidProblem(
                f"factors: the grid has {math.prod(self._shape):,} combinations and the limit is "
                f"{MAX_COMBINATIONS:,}; use fewer levels."
            )
        allowed = np.ones(self._shape, dtype=bool)
        for number, settings in enumerate(exclude):
            allowed[self._slab(settings, f"exclude[{number}]")] = False
        self._cells = np.flatnonzero(allowed)
        if not self._cells.size:
            raise InvalidProblem("exclude: no combination is left to run.")
        if allows is not None:
            self._cells = self._cells[self.where(allows)]
            if not self._cells.size:
                raise InvalidProblem(
                    "region: no combination of the factors' levels is left to run."
                )

    def __len__(self) -> int:
        return len(self._cells)

    def values(self, arms: Ints | slice) -> Values:
        positions = np.unravel_index(self._cells[arms], self._shape)
        columns = zip(self.factors, positions, strict=True)
        return np.array([factor.level_values[at] for factor, at in columns]).T

    def find(self, values: Values) -> Ints:
        positions, on_grid = [], np.ones(len(values), dtype=bool)
        for factor, column in zip(self.factors, values.T, strict=True):
            at = nearest(factor.level_values, column)
            on_grid &= np.abs(factor.level_values[at] - column) <= _ROUNDING * factor.half_width
            positions.append(at)
        cells = np.ravel_multi_index(positions, self._shape)
        arms = np.minimum(np.searchsorted(self._cells, cells), len(self) - 1)
        return np.where(on_grid & (self._cells[arms] == cells), arms, NOT_FOUND)

    def matching(self, settings: Mapping[str, Level], field: str) -> Flags:
        matches = np.zeros(self._shape, dtype=bool)
        matches[self._slab(settings, field)] = True
        return matches.ravel() if len(self) == matches.size else matches.ravel()[self._cells]

    def _slab(self, settings: Mapping[str, Level], field: str) -> tuple[int | slice, ...]:
        """Return the index, into the grid as an array, of all combinations with these levels."""
        check_names(self.factors, settings, field, complete=False)
        return tuple(
            factor.position(settings[factor.name], f"{field}.{factor.name}")
            if factor.name in settings
            else slice(None)
            for factor in self.factors
        )


class CandidateList(Candidates):
    """Candidate settings that are listed explicitly, as a table's rows. Two rows may be equal."""

    is_table = True

    def __init__(self, factors: Sequence[Factor], values: Values) -> None:
        self.factors, self._values = tuple(factors), values

    def __len__(self) -> int:
        return len(self._values)

    def values(self, arms: Ints | slice) -> Values:
        return self._values[arms]

    def find(self, values: Values) -> Ints:
        arms, snapped = np.arange(len(self)), values.copy()
        for factor, listed, column in zip(self.factors, self._values.T, snapped.T, strict=True):
            if len(arms):
                closest = listed[arms][nearest(listed[arms], column)]
                is_close = np.abs(closest - column) <= _ROUNDING * factor.half_width
                column[is_close] = closest[is_close]
                arms = arms[np.isin(listed[arms], column)]
        rows = map(tuple, self._values[arms[::-1]].tolist())
        first = dict(zip(rows, arms[::-1].tolist(), strict=True))
        return np.array([first.get(tuple(row), NOT_FOUND) for row in snapped.tolist()], np.int64)

    def matching(self, settings: Mapping[str, Level], field: str) -> Flags:
        check_names(self.factors, settings, field, complete=False)
        matches = np.ones(len(self), dtype=bool)
        for factor, column in zip(self.factors, self._values.T, strict=True):
            if (level := settings.get(factor.name)) is not None:
                place = f"{field}.{factor.name}"
                has_level = column == factor.value(level, place)
                if not has_level.any():
                    raise InvalidProblem(f"{place}: no candidate has the level {quoted(level)}.")
                matches &= has_level
        return matches


class Points(CandidateList):
    """Candidate settings that were picked from a region, and so have no names of their own."""

    is_table = False


class GridPoints(Points):
    """A few of the combinations of factor levels, from a grid that is too large to list."""

    def is_on_grid(self) -> bool:
        """Return whether every point has each factor at one of its listed levels."""
        columns = zip(self.factors, self._values.T, strict=True)
        return all(np.isin(column, factor.level_values).all() for factor, column in columns)

    def indices(self) -> list[int]:
        """Return the index that each point would have in the full factorial grid."""
        indices = [0] * len(self)
        for factor, column in zip(self.factors, self._values.T, strict=True):
            positions = nearest(factor.level_values, column).tolist()
            count = len(factor.levels)
            indices = [index * count + at for index, at in zip(indices, positions, strict=True)]
        return indices


def grid_size(factors: Sequence[Factor]) -> int:
    """Return the number of combinations of the factors' levels."""
    return math.prod(len(factor.levels) for factor in factors)


def sample_of_grid(factors: Sequence[Factor], count: int, random: np.random.Generator) -> Values:
    """Draw `count` random combinations of levels, using each factor's levels equally often."""
    columns = (np.resize(random.permutation(f.level_values), count) for f in factors)
    return np.column_stack([random.permutation(column) for column in columns])


def neighbours(
    factors: Sequence[Factor],
    among: Sequence[int],
    run: Values,
    most: int,
    random: np.random.Generator,
) -> Values:
    """Return copies of a run, in each of which one factor is set to one of its levels.

    `among` has the positions of the factors that may change. If there are more than `most` such
    copies, that many are picked at random.
    """
    owners = np.repeat(among, [len(factors[at].levels) for at in among]).astype(np.int64)
    levels = np.concatenate([[], *(factors[at].level_values for at in among)])
    picked = np.sort(random.permutation(len(levels))[:most])
    changed = np.repeat(run, len(picked), axis=0)
    changed[np.arange(len(picked)), owners[picked]] = levels[picked]
    return changed


def nearest(levels: Floats, values: Floats) -> Ints:
    """Return, for each value, the position of the level that is closest to it."""
    order = np.argsort(levels)
    ascending = levels[order]
    return order[np.searchsorted(ascending[:-1] / 2 + ascending[1:] / 2, values)]
