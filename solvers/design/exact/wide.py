"""Exact designs for models of hundreds of terms, on a pool with no constraints but caps.

One step of the tabu search would take a second there, so these use simulated annealing.
"""

import numpy as np

from solvers.criteria.base import Criterion
from solvers.design.exact.annealing import anneal
from solvers.design.exact.guidance import Guidance
from solvers.design.exact.rounding import apportion, most_pulls
from solvers.design.weights.start import spanning_arms
from solvers.numerics.arrays import Floats, Ints, largest, row_blocks, union
from solvers.numerics.design_space import DesignMeasure
from solvers.numerics.information import Information
from solvers.numerics.linalg import spanning_rows
from solvers.stopping import ShouldStop

_MOST_NUMBERS = 10_000_000  # of the arms that the search looks at


def wide_design(
    criterion: Criterion, guidance: Guidance, budget: int, should_stop: ShouldStop
) -> DesignMeasure | None:
    """Find an exact design for a model of very many terms, by rounding and simulated annealing.

    The result's weights are whole pulls. Return None if no design was found that estimates every
    coefficient.
    """
    space, random = guidance.space, np.random.default_rng(0)
    most = most_pulls(space.limits.caps, len(space.arms), budget)

    def score(design: DesignMeasure) -> float:
        shares = DesignMeasure(design.arms, design.weights / budget)
        return criterion.score(space.information(shares))

    pulls = _drawn(guidance.design, budget, most, random)
    if score(_as_design(pulls)) == 0:
        pulls = _made_to_span(guidance, pulls, budget, most)
    starts = [_as_design(pulls), *(_as_design(np.bincount(runs)) for runs in guidance.starts)]
    best = max(starts, key=score)
    if (best_score := score(best)) == 0:
        return None
    if should_stop() or best_score >= guidance.ceiling * (1 - 1e-7):
        return best

    prices = np.where(most > 0, guidance.prices, -np.inf)
    prices += 1e-6 * guidance.highest_price * random.random(len(prices))
    arms = union(best.arms, largest(prices, _MOST_NUMBERS // space.rank))
    rows = np.empty((len(arms), space.rank), dtype=np.float32)
    for block in row_blocks(rows):
        rows[block] = space.rows(arms[block])
    first = best.weights_on(arms).astype(np.int64)

    loadings, base = criterion.guide().variance_loadings, space.base * np.sqrt(budget)
    for pulls in anneal(loadings, rows, base, first, most[arms], should_stop):
        design = DesignMeasure(arms[pulls > 0], pulls[pulls > 0].astype(float))
        if (found := score(design)) > best_score * (1 + 1e-9):
            best, best_score = design, found
    return best


def _as_design(pulls: Ints) -> DesignMeasure:
    return DesignMeasure(np.flatnonzero(pulls), pulls[pulls > 0].astype(float))


def _drawn(design: DesignMeasure, budget: int, most: Ints, random: np.random.Generator) -> Ints:
    """Round the weights to pulls by largest remainders, breaking ties at random."""
    shares, pulls = budget * design.weights, np.zeros(len(most), dtype=np.int64)
    whole = np.minimum(np.floor(shares).astype(np.int64), most[design.arms])
    # Equal weights would otherwise give the first arms, which share their first factors' levels.
    left: Floats = (shares - whole) * (1 + 0.01 * random.random(len(shares)))
    left[whole >= most[design.arms]] = -1
    whole[largest(left, budget - int(whole.sum()))] += 1
    pulls[design.arms] = whole
    return pulls


def _made_to_span(guidance: Guidance, pulls: Ints, budget: int, most: Ints) -> Ints:
    """Return the pulls with a few moved to other arms, so that the design has the highest rank."""
    space = guidance.space
    spanning = spanning_arms(space, np.flatnonzero(pulls))
    if len(space.base):
        unseen = Information.of(space.base).null_space
        spanning = spanning[spanning_rows(space.rows(spanning) @ unseen, 1e-9)[0]]
    least = np.zeros(len(most), dtype=np.int64)
    least[spanning[:budget]] = 1
    arms = np.flatnonzero(pulls + least)
    pulls[arms] = apportion(pulls[arms] / budget, budget, least[arms], most[arms])
    return pulls
