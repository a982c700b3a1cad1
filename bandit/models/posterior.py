"""Computes each arm's posterior probability of being the best, for Thompson sampling."""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import legendre

from solvers.numerics.arrays import Floats

_MOST_INTEGRATED_ARMS = 32  # quadrature costs the square of the arms, and draws only the arms
_NODE_COUNT = 5
_NODES, _NODE_WEIGHTS = legendre.leggauss(_NODE_COUNT)
# Row k integrates, from a panel's left edge to node k, the polynomial through the nodes' values.
_PARTIAL_WEIGHTS = legendre.legval(
    _NODES, legendre.legint(np.linalg.inv(legendre.legvander(_NODES, _NODE_COUNT - 1)), lbnd=-1)
)
# Panel edges, in standard deviations. The far ones hold the long tail of a skewed Beta.
_NORMAL_EDGES = np.array([-5.5, -3.0, -1.0, 1.0, 3.0, 5.5])
_BETA_EDGES = np.array([-10.0, -4.5, -2.2, 0.0, 2.2, 4.5, 10.0])


def best_of_betas(rng: np.random.Generator, wins: Floats, losses: Floats) -> Floats:
    """Return each arm's probability of having the highest rate, from its wins and losses.

    The posteriors are independent Beta(1 + wins, 1 + losses).
    """
    size = len(wins)
    if size > _MOST_INTEGRATED_ARMS:
        chances = best_of_draws(rng.beta(1 + wins, 1 + losses, (draw_count(size), size)))
        # Arms with the same record have the same chance, whichever of them the draws favoured.
        _, records, sizes = np.unique(wins + 1j * losses, return_inverse=True, return_counts=True)
        return np.asarray((np.bincount(records, chances) / sizes)[records])
    trials = wins + losses + 2
    means = (wins + 1) / trials
    spreads = np.sqrt(means * (losses + 1) / (trials * (trials + 1)))
    edges = (means[:, None] + spreads[:, None] * _BETA_EDGES).clip(1e-300, 1 - 1e-15)
    offsets = -(wins * np.log(means) + losses * np.log1p(-means))
    exponents = np.array([wins, losses, offsets]).T

    def log_densities(x: Floats) -> Floats:
        logs: Floats = exponents @ np.array([np.log(x), np.log1p(-x), np.ones(len(x))])
        return logs

    return _integrate(edges, log_densities)


def best_of_normals(rng: np.random.Generator, means: Floats, spreads: Floats) -> Floats:
    """Return each arm's probability of being the highest, under independent normal posteriors.

    `spreads` are their standard deviations.
    """
    size = len(means)
    if size == 2:
        (first, second), spread = means.tolist(), math.hypot(*spreads.tolist())
        score = (first - second) / (math.sqrt(2) * spread + 1e-300)
        return np.array([math.erfc(-score) / 2, math.erfc(score) / 2])
    means = means - means.max()
    if size > _MOST_INTEGRATED_ARMS:
        return best_of_draws(means + spreads * rng.standard_normal((draw_count(size), size)))
    # A spread too fine for the mean's last digits would leave the arm without any panel.
    centres, widths = means[:, None], np.maximum(spreads, -1e-9 * means)[:, None]
    return _integrate(
        centres + widths * _NORMAL_EDGES, lambda x: -0.5 * np.square((x - centres) / widths)
    )


def draw_count(arms: int) -> int:
    """Return how many Monte Carlo draws to make from the posterior of this many arms.

    More arms get fewer draws: noise here costs a little reward, and never any validity.
    """
    return max(100, min(1000, 100_000 // arms))


def best_of_draws(draws: Floats) -> Floats:
    """Return the fraction of the posterior draws (rows) in which each arm (column) is highest."""
    shares: Floats = np.bincount(draws.argmax(axis=1), minlength=draws.shape[1]) / len(draws)
    return shares


def _integrate(edges: Floats, log_densities: Callable[[Floats], Floats]) -> Floats:
    """Return each arm's probability of being the highest, by Gauss–Legendre quadrature.

    The integral is ∫ fᵢ · Πⱼ≠ᵢ Fⱼ, for densities f that need not be normalised. The panels are cut
    at every arm's edges, so that narrow and wide posteriors are both resolved.
    """
    size = len(edges)
    cuts = np.sort(edges, axis=None)
    halves = (cuts[1:] - cuts[:-1])[:, None] / 2
    points = cuts[:-1, None] + halves * (_NODES + 1)
    # The floor keeps exp off its slow path for results that underflow.
    densities = np.exp(np.maximum(log_densities(points.ravel()), -200.0))
    densities *= halves.repeat(_NODE_COUNT)
    panels = densities.reshape(-1, _NODE_COUNT)
    masses = (panels @ _NODE_WEIGHTS).reshape(size, -1)
    through = masses.cumsum(axis=1)
    below = (panels @ _PARTIAL_WEIGHTS).reshape(size, -1)
    below += (through - masses).repeat(_NODE_COUNT, axis=1)
    scales = 1 / through[:, -1:]
    below *= scales
    np.maximum(below, 1e-9, out=below)
    densities /= below
    best = densities @ (below.prod(axis=0).reshape(-1, _NODE_COUNT) * _NODE_WEIGHTS).ravel()
    best *= scales[:, 0]
    shares: Floats = best / best.sum()
    return shares
