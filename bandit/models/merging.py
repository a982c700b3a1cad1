"""Bounds the linear model's size while arms come and go, by merging old arms into a few rows.

The merged rows have no per-arm weights. Their vectors have the old arms' mean and covariance, and
their rewards affect the shared weights as the old arms' did, at the present fit.
"""

import numpy as np

from bandit.models.fitting import SharedFit
from bandit.models.item_sums import FIRST, ONE, REWARD, TINY, ItemSums
from solvers.numerics.arrays import Floats, Ints

MOST_NAMES = 10_000  # the most recently rewarded names, which keep a level of their own
_SPARE_ROWS = 2_000


def is_crowded(sums: ItemSums) -> bool:
    """Return whether the linear model has so many rows for outdated arms that they need merging."""
    return len(sums) - min(len(sums.rows), MOST_NAMES) > _SPARE_ROWS


def merge_old_items(sums: ItemSums, fit: SharedFit) -> None:
    """Replace the linear model's outdated rows with a few summary rows, to bound its size.

    A row is outdated if its arm has since changed vector, or is not among the `MOST_NAMES` arms
    that were rewarded most recently.
    """
    latest = np.flatnonzero(sums.is_latest)
    kept = np.sort(latest[np.argsort(sums.last_used[latest], kind="stable")[-MOST_NAMES:]])
    is_old = sums.counts > TINY
    is_old[kept] = False
    merged = _merged(sums, np.flatnonzero(is_old), fit) if is_old.any() else []
    sums.keep_rows(np.append(0, kept))
    for vector, products in merged:
        sums.add(sums.new_row("", vector), products)


def _merged(sums: ItemSums, old: Ints, fit: SharedFit) -> list[tuple[Floats, Floats]]:
    """Return a few (vector, sums) rows that stand in for the model's `old` rows in later fits.

    If the model keeps pooled sums, the old rows are subtracted from them.
    """
    moments, vectors, level = sums.moments(old), sums.vectors[old], fit.variances.level
    counts, means, (earlier, residuals) = moments.counts, moments.means, sums.inherited[old].T
    spreads = level / (1 + level * earlier) * [bool(sums.names[row]) for row in old.tolist()]
    # What an item's own level could explain says little of the shared weights.
    weights, thetas = 1 / (1 + spreads * counts), vectors @ fit.weights
    errors = means[:, REWARD] - np.vecdot(means, thetas) - spreads * residuals
    within = moments.reward_products - moments.times(thetas)
    squares = moments.reward_products[:, REWARD] + counts * errors**2
    squares -= np.vecdot(thetas, moments.reward_products + within)
    pulls = weights[:, None] * (within + (counts * errors)[:, None] * means)
    shares = weights * counts
    if sums.pooled is not None:
        sums.pooled -= moments.total(np.ones(len(old))) + (means.T * counts) @ means

    centre = shares @ vectors[:, 1:] / shares.sum()
    offsets, size = vectors[:, 1:] - centre, len(centre)
    scales = np.abs(offsets).max(axis=0) + 1e-100
    scaled = offsets / scales
    sizes, axes = np.linalg.eigh((scaled.T * shares) @ scaled / shares.sum())
    reaches = np.sqrt(size * np.maximum(sizes, TINY))
    along = (scaled @ axes / (2 * reaches)).T @ pulls
    usual = (moments.total(weights) + (means.T * shares) @ means) / (2 * size)

    rows = []
    for step, own in zip((axes * reaches).T * scales, along, strict=True):
        for sign in (1, -1):
            # First with the residual in the reward's place, and then with the reward.
            products, back = usual.copy(), np.eye(len(usual))
            products[REWARD] = products[:, REWARD] = pulls.sum(axis=0) / (2 * size) + sign * own
            products[REWARD, REWARD] = weights @ squares / (2 * size)
            theta = np.append(1.0, centre + sign * step) @ fit.weights
            back[REWARD, ONE], back[REWARD, FIRST:] = theta[ONE], theta[FIRST:]
            rows.append((centre + sign * step, back @ products @ back.T))
    return rows
