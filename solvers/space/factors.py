"""Factors in the user's own units."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Floats
from solvers.quoting import quoted
from solvers.tables.dataset import Level
from solvers.tables.notation import tidy

Values = Floats
"""Settings as numbers, a row for each run: a numeric factor's own, or a category's position."""

_LEVELS_KEPT = 100  # of a column of numbers: enough for any power that a formula can have


@dataclass(frozen=True)
class Factor:
    """Numeric if its levels are numbers, unless these are only labels."""

    name: str
    levels: tuple[Level, ...]
    is_labelled: bool = False
    is_continuous: bool = False  # then the levels are the ends of its range
    is_stepped: bool = False  # then it cannot be set between its levels
    is_range: bool = False  # then it can be set anywhere, even if a design keeps to its levels

    def __post_init__(self) -> None:
        field = f"factors.{self.name}"
        if not self.is_labelled and len({isinstance(level, str) for level in self.levels}) > 1:
            raise InvalidProblem(
                f"{field}: levels must be all numbers or all text, unless they are categories."
            )
        if len(self._positions) < len(self.levels):
            keys = list(map(self._key, self.levels))
            twice = next(self.levels[at] for at, key in enumerate(keys) if keys.count(key) > 1)
            raise InvalidProblem(f"{field}: the level {quoted(twice)} is listed twice.")
        if len(self.levels) < 2:
            raise InvalidProblem(f"{field}: a factor needs at least two levels.")
        if self.is_numeric and not 0 < self.half_width < math.inf:
            raise InvalidProblem(f"{field}: the levels are too close together or too far apart.")

    @classmethod
    def spanning(cls, name: str, low: float, high: float, count: int) -> "Factor":
        """`count` evenly spaced levels, written as a person would write them."""
        if not 0 < high - low < math.inf:
            raise InvalidProblem(f"factors.{name}: high must be above low, by a finite amount.")
        decimals = 11 - math.floor(math.log10(high - low))
        inner = (round(level, decimals) for level in np.linspace(low, high, count)[1:-1].tolist())
        return cls(name, tuple(tidy(level) for level in (low, *inner, high)))

    @classmethod
    def covering(cls, name: str, numbers: Floats) -> "Factor":
        """The factor of a table's column, which has the same range."""
        distinct = np.unique(numbers[: 2 * _LEVELS_KEPT])
        if len(distinct) <= _LEVELS_KEPT:
            distinct = np.unique(numbers)
        kept = np.unique(np.append(distinct[:_LEVELS_KEPT], [numbers.min(), numbers.max()]))
        return cls(name, tuple(map(tidy, kept.tolist())), is_range=True)

    @classmethod
    def stepping(cls, name: str, low: float, high: float, step: float) -> "Factor":
        steps = math.floor((high - low) / step * (1 + 1e-12))
        last = min(round(low + steps * step, 12), high)
        return cls(name, cls.spanning(name, low, last, steps + 1).levels, is_stepped=True)

    @property
    def level_count(self) -> int:
        return _LEVELS_KEPT if self.is_continuous else len(self.levels)

    @property
    def is_numeric(self) -> bool:
        return not self.is_labelled and not isinstance(self.levels[0], str)

    @cached_property
    def level_values(self) -> Floats:
        return np.array(self.levels if self.is_numeric else range(len(self.levels)), dtype=float)

    @cached_property
    def half_width(self) -> float:
        return (float(self.level_values.max()) - float(self.level_values.min())) / 2

    @property
    def middle(self) -> float:
        return float(self.level_values.min()) + self.half_width

    def coded(self, values: Floats) -> Floats:
        """On the scale where the levels run from −1 to 1."""
        return (values - self.middle) / self.half_width

    def value(self, level: Level, field: str) -> float:
        """A number may lie between the levels or outside them."""
        if not self.is_numeric:
            return self.position(level, field)
        if isinstance(level, str):
            raise InvalidProblem(f"{field}: {quoted(level)} is not a number.")
        return level

    def level(self, value: float) -> Level:
        return tidy(value) if self.is_numeric else self.levels[int(value)]

    def position(self, level: Level, field: str) -> int:
        position = self._positions.get(self._key(level))
        if position is None:
            shown = ", ".join(map(quoted, self.levels[:10])) + (", …" if self.levels[10:] else "")
            raise InvalidProblem(f"{field}: {quoted(level)} is not one of the levels {shown}.")
        return position

    @cached_property
    def _positions(self) -> dict[Level, int]:
        return {self._key(level): position for position, level in enumerate(self.levels)}

    def _key(self, level: Level) -> Level:
        """The category 1 may be written "1" too."""
        return level if isinstance(level, str) or self.is_numeric else str(tidy(level))


def values_of(factors: Sequence[Factor], settings: Mapping[str, Level], field: str) -> list[float]:
    check_names(factors, settings, field, complete=True)
    return [factor.value(settings[factor.name], f"{field}.{factor.name}") for factor in factors]


def settings_of(factors: Sequence[Factor], values: Values) -> list[dict[str, Level]]:
    return [
        {factor.name: factor.level(value) for factor, value in zip(factors, row, strict=True)}
        for row in values.tolist()
    ]


def check_names(
    factors: Sequence[Factor], settings: Mapping[str, Level], field: str, complete: bool
) -> None:
    names = [factor.name for factor in factors]
    for name in settings:
        if name not in names:
            raise InvalidProblem(f"{field}: {quoted(name)} is not one of the factors.")
    missing = [name for name in names if name not in settings]
    if not settings or (complete and missing):
        raise InvalidProblem(f"{field}: the level of {quoted(missing[0])} is missing.")
