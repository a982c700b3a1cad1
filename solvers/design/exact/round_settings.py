"""Round continuous settings to numbers that a person can set, such as 72.5 for 72.4831."""

from collections.abc import Callable

import numpy as np

from solvers.numerics.arrays import Flags, Floats
from solvers.space.factors import Values
from solvers.space.region import Region

# Each as a share of the power of ten below a factor's range.
_UNITS = (0.5, 0.1, 0.05, 0.01, 0.005, 0.001, 1e-4, 1e-5, 1e-6, 1e-8)
_TRIES = 40


def round_settings(
    region: Region, values: Values, is_hard: Flags, is_good: Callable[[Values], bool]
) -> Values:
    """Round the runs' continuous settings as coarsely as the region and `is_good` allow.

    If no rounding passes both, return the settings as they are.
    """
    widths = region.highs - region.lows
    powers = 10 ** np.floor(np.log10(widths * (1 + 1e-9)))
    if region.components:
        powers[list(region.components)] = powers[list(region.components)].min()
    for share in _UNITS if region.continuous else ():
        if share * (powers / widths)[region.continuous].max() > 0.25:
            continue
        rounded = _rounded(region, values, share * powers, 0.0)
        is_inside, random = region.allows(rounded), np.random.default_rng(0)
        # A run on a slanting edge may need some of its settings rounded the other way.
        for attempt in range(0 if is_inside.all() else _TRIES):
            nudges = random.uniform(-1, 1, values.shape) * ~is_hard * (0.5 + attempt / _TRIES)
            other = _rounded(region, values, share * powers, nudges)
            is_mended = ~is_inside & region.allows(other)
            rounded[is_mended], is_inside = other[is_mended], is_inside | is_mended
        if is_inside.all() and is_good(rounded):
            return rounded
    return values


def _rounded(region: Region, values: Values, units: Floats, nudges: Floats | float) -> Values:
    moved = zip(
        region.factors, values.T, units, np.broadcast_to(nudges, values.shape).T, strict=True
    )
    rounded = np.column_stack([factor.rounded(*own) for factor, *own in moved])
    # A range's ends and middle are round enough, whatever they are.
    for mark in (region.lows, region.highs, region.middles):
        is_nearer = np.abs(mark - values) <= np.minimum(np.abs(rounded - values), units / 20)
        rounded = np.where(is_nearer, mark, rounded)
    is_continuous = [factor.is_continuous for factor in region.factors]
    rounded = np.where(is_continuous, np.clip(rounded, region.lows, region.highs), values)
    if free := [at for at in region.components if is_continuous[at]]:
        # The component that is furthest from its limits makes up the total.
        room = np.minimum(rounded - region.lows, region.highs - rounded)[:, free]
        spare = region.total - rounded[:, region.components].sum(axis=1)
        rounded[np.arange(len(values)), np.array(free)[room.argmax(axis=1)]] += spare
        rounded = np.clip(rounded, region.lows, region.highs)
    # 3 × 0.1 is not 0.3.
    digits = 10 ** (11 - np.floor(np.log10(np.maximum(np.abs(region.lows), np.abs(region.highs)))))
    tidy = np.clip(np.round(rounded * digits) / digits, region.lows, region.highs)
    tidy = np.where([factor.is_log for factor in region.factors], rounded, tidy)
    return np.where(is_continuous, tidy, values) + 0.0
