"""More levels where a curve is steep, as a dose's is when its range spans decades."""

import numpy as np

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Floats
from solvers.space.factors import Values
from solvers.space.guess_table import advice
from solvers.space.model_matrix import Model
from solvers.space.region import Region

_LINES = 3
_MOST_HALVINGS = 30
_SMOOTH = 0.01  # of a column's largest size, between neighbouring levels
_BROKEN = 0.5


def subdivided(region: Region, curve: Model, at: int, levels: Floats, most: float) -> Floats:
    """Add levels of the factor at position `at` where a nonlinear model's rows change fast.

    Each gap across which the rows jump is halved, up to about `most` levels in all. That suits a
    dose whose range spans decades. A jump that halving never smooths is refused.
    """
    through = region.sample(_LINES, np.random.default_rng(0))
    smooth = max(_SMOOTH, 8 / len(levels))
    for _ in range(_MOST_HALVINGS):
        jumps = np.max([_jumps(region, curve, run, at, levels) for run in through], axis=0)
        if not (steep := jumps > smooth).any() or len(levels) >= most:
            return levels
        worst = levels[jumps.argmax()]
        levels = np.union1d(levels, (levels[:-1] / 2 + levels[1:] / 2)[steep])
    if jumps.max() > _BROKEN:
        factor = region.factors[at]
        raise InvalidProblem(
            f"mean: it, or its slope, jumps at {factor.name} {factor.level(worst):.6g}; "
            f"{advice(curve.guess_tables)}."
        )
    return levels


def _jumps(region: Region, curve: Model, run: Values, at: int, levels: Floats) -> Floats:
    """Return the model rows' largest relative change between each two neighbouring levels.

    The other factors stay as they are in `run`.
    """
    line = np.tile(run, (len(levels), 1))
    line[:, at] = levels
    jumps, inside = np.zeros(len(levels) - 1), np.flatnonzero(region.allows(line))
    if len(inside) > 1:
        own = curve.rows(line[inside])
        sizes = np.maximum(np.abs(own).max(axis=0), 1e-300)
        jumps[inside[:-1]] = (np.abs(np.diff(own, axis=0)) / sizes).max(axis=1)
    return jumps
