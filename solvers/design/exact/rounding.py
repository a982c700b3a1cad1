"""Round a design's weights to whole numbers of pulls."""

import numpy as np

from solvers.design.weights.certificate import Certificate
from solvers.design.weights.optimum import Optimum
from solvers.numerics.arrays import Floats, Ints
from solvers.numerics.design_space import DesignMeasure


def round_up(optimum: Optimum, budget: float, tolerance: float) -> tuple[Certificate, Ints]:
    """Round budget × weight up to whole pulls. Return the weights' certificate, and the pulls.

    A weight of ¼ that was computed as 0.2500001 would cost a 26th pull of 100. So such weights are
    first snapped to multiples of 1/budget, provided that the proven efficiency stays good enough.
    """
    certificate = optimum.certificate
    design = certificate.design
    if optimum.space.costs is not None:
        bought = optimum.space.pulls_bought(design.arms, budget * design.weights)
        return certificate, np.ceil(bought - np.minimum(1e-7 * bought, 1e-3)).astype(np.int64)
    needed = min(1 - tolerance, certificate.efficiency - 1e-12)
    for reach in (1e-5, 1e-7, 1e-9, 1e-13):
        weights = _snapped(design.weights, budget, min(reach * budget, 1e-3))
        if weights is None:
            break
        snapped = optimum.certify(DesignMeasure(design.arms, weights))
        if snapped.efficiency >= needed:
            certificate = snapped
            break
    return certificate, np.ceil(budget * certificate.design.weights).astype(np.int64)


def _snapped(weights: Floats, budget: float, reach: float) -> Floats | None:
    """Adjust the weights so that each budget × weight within `reach` of an integer equals it.

    Return None if this would save no pull when rounding up, or the weights could not sum to 1.
    """
    pulls = budget * weights
    whole = np.round(pulls)
    near = (np.abs(pulls - whole) <= reach) & (whole > 0)
    left = 1 - whole[near].sum() / budget
    if not (pulls > whole)[near].any():
        return None
    snapped = whole / budget
    # 100 × 0.07 exceeds 7 in floating point; the float just below 0.07 does not.
    snapped = np.where(snapped * budget > whole, np.nextafter(snapped, 0), snapped)
    if near.all():
        return snapped if left == 0 else None
    # With nothing left, the others are light arms that keep M from being singular.
    rest = weights * (left / weights[~near].sum() if left > 0 else 1)
    moved: Floats = np.where(near, snapped * min(1, 1 - (rest[~near].sum() - left)), rest)
    return moved


def most_pulls(caps: Floats | None, arms: int, budget: int) -> Ints:
    """Convert each arm's cap on its weight to the most whole pulls that it may have."""
    shares = np.ones(arms) if caps is None else np.minimum(caps, 1)
    return np.round(shares * budget).astype(np.int64)


def apportion(weights: Floats, budget: int, least: Ints, most: Ints) -> Ints:
    """Round weights to exactly `budget` pulls, by Pukelsheim and Rieder's efficient rounding.

    Each arm's pulls stay between its `least` and its `most`.
    """
    shares = np.maximum(weights, 1e-200)
    start = np.ceil(max(budget - np.count_nonzero(weights) / 2, 0) * weights).astype(np.int64)
    pulls = np.clip(start, least, most)
    # The small offsets break ties between arms of one pull, or of none, in favour of weight.
    while (surplus := int(pulls.sum()) - budget) > 0:
        ranks = np.where(pulls > least, (pulls - 0.999) / shares, -np.inf)
        pulls[_first(ranks, surplus)] -= 1
    while (shortfall := budget - int(pulls.sum())) > 0:
        ranks = np.where(pulls < most, -(pulls + 0.001) / shares, -np.inf)
        pulls[_first(ranks, shortfall)] += 1
    return pulls


def _first(ranks: Floats, wanted: int) -> Ints:
    """Return the highest-ranked arm, or several at once if many pulls are still to be moved."""
    order = np.argsort(-ranks, kind="stable")[: 1 + wanted // 50]
    return order[: max(1, int(np.isfinite(ranks[order]).sum()))]
