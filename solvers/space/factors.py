"""Factors, and the conversion between the user's settings and the numbers that solvers work on."""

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
"""Factor settings as numbers, with a row for each run and a column for each factor.

A numeric factor has its setting, a categorical one its level's position, and one on a log scale its
logarithm to base 10. So all coding and searching happens on that scale, and only `Factor` converts
to and from the user's units.
"""

_LEVELS_KEPT = 100  # of a column of numbers: enough for any power that a formula can have
_LOG_DIGITS = 11  # that a setting keeps on its way through its logarithm
_LEAST_LOG_RATIO = 1 + 1e-6  # of high to low: in a narrower range, those digits would be too few


@dataclass(frozen=True)
class Factor:
    """One input of an experiment, such as temperature or flour, with its levels or its range.

    A factor is numeric if its levels are numbers and `is_labelled` is false. Otherwise it is
    categorical. A level is a setting as the user writes it, and a value is the number that stands
    for it: the level itself, its logarithm on a log scale, or a category's position.
    """

    name: str
    levels: tuple[Level, ...]
    is_labelled: bool = False  # then it is categorical, even if its levels are numbers
    is_continuous: bool = False  # then the levels are the ends of its range
    is_stepped: bool = False  # then it cannot be set between its levels
    is_range: bool = False  # then it can be set anywhere, even if a design keeps to its levels
    is_log: bool = False  # then its values are the logarithms of its levels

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
        """Return a factor with `count` evenly spaced levels from `low` to `high`, rounded."""
        if not 0 < high - low < math.inf:
            raise InvalidProblem(f"factors.{name}: high must be above low, by a finite amount.")
        decimals = 11 - math.floor(math.log10(high - low))
        inner = (round(level, decimals) for level in np.linspace(low, high, count)[1:-1].tolist())
        return cls(name, tuple(tidy(level) for level in (low, *inner, high)))

    @classmethod
    def geometric(cls, name: str, low: float, high: float, count: int) -> "Factor":
        """Return a factor on a log scale, with `count` levels in equal ratios.

        The levels are rounded to three significant digits, or to as many as keep the rounding error
        under a hundredth of the gap between levels.
        """
        if not low > 0:
            raise InvalidProblem(f"factors.{name}.low: on a log scale it must be above 0.")
        if not low * _LEAST_LOG_RATIO < high:
            raise InvalidProblem(
                f"factors.{name}: on a log scale, high must be above low by over a millionth."
            )
        logs = np.linspace(math.log10(low), math.log10(high), count)
        gap = math.log(10) * (logs[1] - logs[0])
        digits = max(3, math.ceil(math.log10(500 / gap)))

        def written(level: float) -> float:
            is_round = _to_digits(level, 7) == _to_digits(level, 12)  # as 1024 is
            return _to_digits(level, max(digits, 7) if is_round else digits)

        inner = map(written, (10 ** logs[1:-1]).tolist())
        return cls(name, tuple(tidy(level) for level in (low, *inner, high)), is_log=True)

    @classmethod
    def covering(cls, name: str, numbers: Floats) -> "Factor":
        """Return a numeric factor whose range is that of a table's column of numbers."""
        distinct = np.unique(numbers[: 2 * _LEVELS_KEPT])
        if len(distinct) <= _LEVELS_KEPT:
            distinct = np.unique(numbers)
        kept = np.unique(np.append(distinct[:_LEVELS_KEPT], [numbers.min(), numbers.max()]))
        return cls(name, tuple(map(tidy, kept.tolist())), is_range=True)

    @classmethod
    def stepping(cls, name: str, low: float, high: float, step: float) -> "Factor":
        """Return a factor that can be set only to `low`, `low + step` and so on, up to `high`."""
        steps = math.floor((high - low) / step * (1 + 1e-12))
        last = min(round(low + steps * step, 12), high)
        return cls(name, cls.spanning(name, low, last, steps + 1).levels, is_stepped=True)

    @property
    def level_count(self) -> int:
        """The number of levels. A continuous factor counts as having enough for any formula."""
        return _LEVELS_KEPT if self.is_continuous else len(self.levels)

    @property
    def is_numeric(self) -> bool:
        return not self.is_labelled and not isinstance(self.levels[0], str)

    @cached_property
    def level_values(self) -> Floats:
        """Each level as a number: the level itself, its logarithm, or a category's position."""
        numbers = self.levels if self.is_numeric else range(len(self.levels))
        return self.from_units(np.array(numbers, dtype=float))

    def from_units(self, numbers: Floats) -> Floats:
        """Convert settings in the user's units to internal values: logarithms, on a log scale.

        On a log scale, the settings must be above 0.
        """
        return np.log10(numbers) if self.is_log else numbers

    def in_units(self, values: Floats) -> Floats:
        """Convert the factor's internal values to the user's units, undoing any log scale."""
        return 10**values if self.is_log else values

    def grid(self, count: int) -> Floats:
        """Return `count` values across the factor's range, evenly spaced on its own scale."""
        spaced = Factor.geometric if self.is_log else Factor.spanning
        return spaced(self.name, float(self.levels[0]), float(self.levels[-1]), count).level_values

    def rounded(self, values: Floats, unit: float, nudges: Floats | float = 0.0) -> Floats:
        """Round the factor's values to multiples of `unit`, after moving them by `nudges` units.

        On a log scale, the settings in the user's units are rounded, to steps that are at least as
        fine.
        """
        if not self.is_log:
            return np.round(values / unit + nudges) * unit
        wanted = values + math.log10(min(unit * math.log(10), 1))
        steps = 10 ** np.floor(wanted) * np.where(wanted % 1 < math.log10(5), 1, 5)
        return self.from_units(np.maximum(np.round(10**values / steps + nudges), 1) * steps)

    def to_decimals(self, values: Floats, decimals: int) -> Floats:
        """Round the factor's values to `decimals` places, or as finely on a log scale."""
        return self.rounded(values, 10.0**-decimals) if self.is_log else values.round(decimals)

    @cached_property
    def half_width(self) -> float:
        """Half the width of the factor's range, on its linear or log scale."""
        return (float(self.level_values.max()) - float(self.level_values.min())) / 2

    @property
    def middle(self) -> float:
        """The centre of the factor's range, on its linear or log scale."""
        return float(self.level_values.min()) + self.half_width

    def coded(self, values: Floats) -> Floats:
        """Rescale the factor's values to coded units, in which its range runs from −1 to 1."""
        return (values - self.middle) / self.half_width

    def value(self, level: Level, field: str) -> float:
        """Convert a setting as the user writes it to the number that stands for it internally.

        A numeric setting may lie between the levels or outside them. `field` names it in messages.
        """
        if not self.is_numeric:
            return self.position(level, field)
        if isinstance(level, str):
            raise InvalidProblem(f"{field}: {quoted(level)} is not a number.")
        if not self.is_log:
            return level
        if level <= 0:
            raise InvalidProblem(f"{field}: {level:g} is not above 0, as its log scale needs.")
        position = self._positions.get(level)
        return math.log10(level) if position is None else float(self.level_values[position])

    def level(self, value: float) -> Level:
        """Convert an internal value back to the factor's setting, as the user writes it."""
        if self.is_log:
            return self._log_levels.get(value) or tidy(_to_digits(10 ** min(value, 308)))
        return tidy(value) if self.is_numeric else self.levels[int(value)]

    def position(self, level: Level, field: str) -> int:
        """Return the index of a level among the factor's levels, and refuse an unknown level."""
        position = self._positions.get(self._key(level))
        if position is None:
            shown = ", ".join(map(quoted, self.levels[:10])) + (", …" if self.levels[10:] else "")
            raise InvalidProblem(f"{field}: {quoted(level)} is not one of the levels {shown}.")
        return position

    @cached_property
    def _positions(self) -> dict[Level, int]:
        return {self._key(level): position for position, level in enumerate(self.levels)}

    @cached_property
    def _log_levels(self) -> dict[float, Level]:
        return dict(zip(self.level_values.tolist(), self.levels, strict=True))

    def _key(self, level: Level) -> Level:
        """Return the form in which levels are compared, so that the category 1 matches "1"."""
        return level if isinstance(level, str) or self.is_numeric else str(tidy(level))


def _to_digits(number: float, digits: int = _LOG_DIGITS) -> float:
    return float(f"{number:.{digits}g}")


def values_of(factors: Sequence[Factor], settings: Mapping[str, Level], field: str) -> list[float]:
    """Convert one run's settings by factor name to a row of numbers in the factors' order."""
    check_names(factors, settings, field, complete=True)
    return [factor.value(settings[factor.name], f"{field}.{factor.name}") for factor in factors]


def settings_of(factors: Sequence[Factor], values: Values) -> list[dict[str, Level]]:
    """Convert rows of internal values to settings in the user's units, as a dict for each run."""
    return [
        {factor.name: factor.level(value) for factor, value in zip(factors, row, strict=True)}
        for row in values.tolist()
    ]


def check_names(
    factors: Sequence[Factor], settings: Mapping[str, Level], field: str, complete: bool
) -> None:
    """Refuse settings that name no factor or an unknown one, or with `complete`, that lack one."""
    names = [factor.name for factor in factors]
    for name in settings:
        if name not in names:
            raise InvalidProblem(f"{field}: {quoted(name)} is not one of the factors.")
    missing = [name for name in names if name not in settings]
    if not settings or (complete and missing):
        raise InvalidProblem(f"{field}: the level of {quoted(missing[0])} is missing.")
