"""Space-filling designs in a region of factors: the start, the search and the final rounding."""

import numpy as np

from solvers.design.exact.round_settings import round_settings
from solvers.design.spread.search import MaximinSearch
from solvers.design.spread.subset import deal, farthest_apart
from solvers.numerics.arrays import Floats, distinct_rows
from solvers.space.candidates import NOT_FOUND, Grid, Points, grid_size, nearest
from solvers.space.distances import Cube, least_distance
from solvers.space.factors import Values
from solvers.space.region import Region
from solvers.stopping import ShouldStop, first_half

_SAMPLED = 2000
_MOST_LISTED = 200_000  # combinations
# What rounding must keep: of the least distance, and of each gap along a factor.
_KEPT_DISTANCE, _KEPT_GAP = 0.99, 0.75
_NO_GAP = 0.005  # of what even spacing would give


def spread_in_region(
    region: Region, count: int, earlier: Values, seed: int, should_stop: ShouldStop
) -> Values:
    """Return a space-filling design of `count` runs in the region, far from the `earlier` runs too.

    A factor that is in no constraint is balanced: its levels are used about equally often or, if it
    is continuous and there are no earlier runs, its settings are evenly spaced (a Latin hypercube).
    """
    random, factors = np.random.default_rng(seed), region.factors
    sample = region.sample(max(_SAMPLED, 2 * count), random)
    runs, tied, swapped, moved = sample[:count].copy(), region.tied, [], []
    for at in (at for at in range(len(factors)) if at not in tied):
        if factors[at].is_continuous and len(earlier):  # even spacing would ignore those
            moved.append(at)
        else:
            levels = _levels(region, at, count, earlier, random, should_stop)
            runs[:, at] = random.permutation(levels)
            swapped.append([at])
    if tied and len(options := np.unique(sample[:, tied], axis=0)) <= count:
        dealt = _dealt(region, tied, options, count, earlier, random, should_stop)
        runs[:, tied] = random.permutation(dealt)
        swapped.append(tied)
    else:
        moved = sorted(moved + tied)
    if moved:
        cube = Cube.of_factors(factors, moved)
        first = farthest_apart(
            cube.of(sample), cube.of(earlier), count, random, first_half(should_stop), most_starts=1
        )
        runs[:, moved] = sample[first][:, moved]
    runs = MaximinSearch(region, runs, earlier, swapped, moved, sample, random).best(should_stop)
    if region.continuous:
        return _rounded(region, runs, earlier)
    cube = Cube.of_factors(factors, range(len(factors)))
    if least_distance(cube.of(runs), cube.of(earlier)) > 0:
        return runs
    # Where the runs fill most of a grid, even levels matter less than having no needless repeats.
    if grid_size(factors) <= _MOST_LISTED:
        sample = Grid(factors, allows=region.allows).values(slice(None))
    options = sample[distinct_rows(sample)[0]]
    return _dealt(region, list(range(len(factors))), options, count, earlier, random, should_stop)


def _levels(
    region: Region,
    at: int,
    count: int,
    earlier: Values,
    random: np.random.Generator,
    should_stop: ShouldStop,
) -> Floats:
    """Return `count` settings of an unconstrained factor, spread over its range or levels."""
    factor, levels = region.factors[at], region.factors[at].level_values
    even = np.linspace(region.lows[at], region.highs[at], count)
    if count == 1:
        even[0] = factor.middle
    if factor.is_continuous:
        return even
    snapped = levels[nearest(levels, even)]
    if factor.is_numeric and not len(earlier) and len(np.unique(snapped)) == count:
        return snapped
    return _dealt(region, [at], levels[:, None], count, earlier, random, should_stop)[:, 0]


def _dealt(
    region: Region,
    among: list[int],
    options: Floats,
    count: int,
    earlier: Values,
    random: np.random.Generator,
    should_stop: ShouldStop,
) -> Floats:
    """Pick `count` rows of `options`, so that each is used about equally often.

    The rows are combinations of settings of the factors `among`. Uses by `earlier` runs count too.
    """
    factors = [region.factors[at] for at in among]
    cube, made = Cube.of_factors(factors, range(len(among))), earlier[:, among]
    arms = Points(factors, options).find(made)
    pulls = np.bincount(arms[arms != NOT_FOUND], minlength=len(options)).astype(float)
    elsewhere = cube.of(made[arms == NOT_FOUND])
    return options[
        deal(lambda own: cube.of(options[own]), pulls, elsewhere, count, random, should_stop)
    ]


def _rounded(region: Region, runs: Values, earlier: Values) -> Values:
    """Round the settings as coarsely as possible while the runs stay nearly as far apart."""
    cube = Cube.of_factors(region.factors, range(len(region.factors)))
    made, continuous, count = cube.of(earlier), region.continuous, len(runs) + len(earlier)

    def gaps(values: Values) -> Floats:
        every = np.vstack([values, earlier])[:, continuous]
        return np.diff(np.sort(every / (region.highs - region.lows)[continuous], axis=0), axis=0)

    distance, before = least_distance(cube.of(runs), made), gaps(runs)

    def is_good(values: Values) -> bool:
        if (gaps(values) < _KEPT_GAP * before - _NO_GAP / count).any():
            return False
        return least_distance(cube.of(values), made) >= _KEPT_DISTANCE * distance

    return round_settings(region, runs, np.zeros(len(region.factors), dtype=bool), is_good)
