"""Fine grids that stand in for a region with continuous factors, when weights are optimised."""

import math
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Floats
from solvers.sizes import MAX_NUMBERS
from solvers.space.candidates import MAX_COMBINATIONS
from solvers.space.factors import Values
from solvers.space.guess_table import advice
from solvers.space.model_matrix import Model
from solvers.space.moves import Moves
from solvers.space.region import Region

FINE_STEPS = 4  # with fewer, neighbouring points are different runs

# Numbers of levels to try. They are odd, to include the middle, and give round steps.
_POINTS = (10_001, 2001, 401, 201, 101, 51, 41, 21, 11, 5, 3)
_PARTS = (1200, 600, 240, 120, 60, 24, 12, 6, 4, 2)  # of a blend, so that thirds are among them
_MOST_GRID_POINTS = 170_000
_FEWEST_POINTS = 100  # for each term
_MOST_DRAWN, _MOST_CORNERS = 3000, 600
_CORNER_WORK = 40_000

# For adding levels where a curve is steep:
_LINES = 3  # random settings of the other factors, at which the curve is looked at
_MOST_HALVINGS = 30
_SMOOTH = 0.01  # the change allowed between neighbouring levels, as a share of a column's size
_BROKEN = 0.5  # a change that is still this large after all the halvings is a discontinuity


@dataclass(frozen=True)
class Lattice:
    """A finite grid of settings that stands in for a region with continuous factors."""

    values: Values
    steps: int  # the fewest that any continuous factor's range is cut into
    description: str


def lattice(
    region: Region,
    most: int,
    finest: int = _POINTS[0],
    curve: Model | None = None,
) -> Lattice | None:
    """Return the finest grid over a region that has at most `most` points, or None if none has.

    `finest` limits the levels of each continuous factor. With a nonlinear model as `curve`, levels
    are added where its rows change fast, which may give a few times as many points.
    """
    factors = region.factors
    blended = [at for at in region.components if factors[at].is_continuous]
    free = [at for at in region.continuous if at not in blended]
    listed = math.prod(len(factor.levels) for factor in factors if not factor.is_continuous)
    options = [
        (points, next((parts for parts in _PARTS if parts <= 1.2 * points), _PARTS[-1]))
        for points in _POINTS
        if points <= finest
    ]
    for points, parts in options:
        blends = _blend_count(region, blended, parts) if blended else 1
        if listed * points ** len(free) * blends <= most:
            break
    else:
        return None

    values, is_uneven = np.zeros((1, len(factors))), False
    for at, factor in enumerate(factors):
        if at not in blended:
            levels = factor.level_values
            if at in free:
                levels = factor.grid(points)
                if curve is not None:
                    levels = _subdivided(region, curve, at, levels, points * 3 ** (1 / len(free)))
                    is_uneven |= len(levels) > points
            values = np.repeat(values, len(levels), axis=0)
            values[:, at] = np.resize(levels, len(values))
    if blended:
        shares = _blends(region, blended, parts) / parts
        values[:, blended] = region.lows[blended]
        spare = region.total - values[:, region.components].sum(axis=1)
        values = np.repeat(values, len(shares), axis=0)
        values[:, blended] += (spare[:, None, None] * shares).reshape(len(values), -1)
        values = values.round(12)
        values = values[((region.lows <= values) & (values <= region.highs)).all(axis=1)]
    described, steps = [], []
    if free:
        described.append(f"{points:,} levels of each continuous factor")
        steps.append(points - 1)
    if is_uneven:
        described.append("more where the mean is steep")
    if blended:
        described.append(f"blends in {parts:,} parts of what their lower limits leave")
        steps.append(parts)
    return Lattice(values[region.allows(values)], min(steps, default=0), " and ".join(described))


def _subdivided(region: Region, curve: Model, at: int, levels: Floats, most: float) -> Floats:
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


def _choices(region: Region, blended: list[int], parts: int) -> tuple[list[int], list[int], range]:
    """Say which continuous components a blend may omit, when a mixture limits how many it has.

    Return the positions in `blended` of the optional components, those of the required ones, and
    the range of how many optional ones a blend may contain.
    """
    places = range(len(blended))
    if region.at_most is None:
        return [], list(places), range(1)
    optional = [place for place in places if region.lows[blended[place]] == 0]
    others = [place for place in places if place not in optional]
    room = region.at_most - int(np.count_nonzero(region.lows[list(region.components)]))
    return optional, others, range(0 if others else 1, min(max(room, 1), len(optional), parts) + 1)


def _blend_count(region: Region, blended: list[int], parts: int) -> int:
    """Count the blends that `_blends` would return, without listing them."""
    optional, others, sizes = _choices(region, blended, parts)
    return sum(
        math.comb(len(optional), size) * math.comb(parts + len(others) - 1, parts - size)
        for size in sizes
    )


def _blends(region: Region, blended: list[int], parts: int) -> Values:
    """Return every way to divide `parts` equal portions among a mixture's components, one per row.

    Blends that contain more components than the region's `at_most` are left out.
    """
    optional, others, sizes = _choices(region, blended, parts)
    found = []
    for size in sizes:
        shares = _compositions(parts - size, size + len(others))
        shares[:, :size] += 1
        for chosen in combinations(optional, size):
            found.append(np.zeros((len(shares), len(blended))))
            found[-1][:, [*chosen, *others]] = shares
    return np.vstack(found)


def _compositions(total: int, count: int) -> Values:
    """Return every way to write `total` as an ordered sum of `count` whole numbers from 0 up."""
    rows = np.zeros((1, 0), dtype=np.int64)
    for _ in range(count - 1):
        choices = total - rows.sum(axis=1) + 1
        starts = np.repeat(np.cumsum(choices) - choices, choices)
        rows = np.column_stack([np.repeat(rows, choices, axis=0), np.arange(len(starts)) - starts])
    return np.column_stack([rows, total - rows.sum(axis=1)]).astype(float)


def fine_grid(
    region: Region, model: Model, most: int = _MOST_GRID_POINTS, has_costs: bool = False
) -> Lattice | None:
    """Return a grid over a region that is fine enough to optimise a design for this model on.

    Return None if even a grid of three levels is too large, or if the grid that fits is too coarse
    for the model.
    """
    terms, width, is_guessed = len(model.names), model.width, model.guess_count > 1
    curve = None if model.is_polynomial else model
    # With costs or guesses the runs are picked from the grid, so its levels should be round.
    finest = 401 if is_guessed else 201 if has_costs else _POINTS[0]
    grid = lattice(region, min(most, 40 * most // width), finest, curve)
    if (grid is None or (is_guessed and grid.steps < FINE_STEPS)) and not region.components:
        coarse = FINE_STEPS + 1 if is_guessed else 3
        grid = lattice(region, min(MAX_COMBINATIONS, MAX_NUMBERS // width), coarse)
    needed = (
        int(np.max(model.terms)) if model.is_polynomial and not region.components else FINE_STEPS
    )
    if grid is None or grid.steps < needed:
        return None
    return _with_edges(grid, region, _FEWEST_POINTS * terms) if len(region.coupled) else grid


def _with_edges(grid: Lattice, region: Region, fewest: int) -> Lattice:
    """Return the grid with corners of a constrained region added, since good runs often lie there.

    If the grid has under `fewest` points, random points and midpoints from the corners are added
    too.
    """
    random, everything = np.random.default_rng(0), range(len(region.factors))
    drawn = region.sample(min(fewest, _MOST_DRAWN), random)
    count = _MOST_CORNERS
    if region.at_most is not None:  # then even 50 components have a grid, and each walk is long
        count = min(count, 1 + _CORNER_WORK // len(everything) ** 2)
    corners = Moves(region, everything, 2).shuffled(drawn[:count], random, 3 * len(everything))
    if len(grid.values) >= fewest:
        values = np.unique(np.vstack([grid.values, corners.round(12)]), axis=0)
        return replace(grid, values=values, description=f"{grid.description}, plus corners")
    # The region is too thin for the grid.
    moved, allowed = Moves(region, everything, 3).of(np.unique(corners.round(12), axis=0), None)
    middles = random.permutation(np.unique(moved[allowed].round(12), axis=0))[:_MOST_DRAWN]
    values = np.unique(np.vstack([grid.values, drawn, corners, middles]).round(12), axis=0)
    return Lattice(values, 10, f"{len(values):,} settings from the region's edges and inside")
