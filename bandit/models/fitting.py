"""Fits the linear model's shared weights, with prior variances learnt by empirical Bayes.

For an item (an arm with the vector v) and a visitor with the features x, the mean reward is

    a·(1, v) + b·x + vᵀΠx + the ranked position's effect + the item's own intercept and slopes·x.

The weights a, b and Π are shared by all items, and features are standardised. Each group of weights
has a zero-mean normal prior, whose variance is learnt from the marginal likelihood. The items' own
weights are random effects, and are integrated out.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bandit.models.item_sums import FIRST, ONE, REWARD, TINY, ItemSums, Moments
from bandit.models.variances import Variances, learnt_variance
from bandit.records import Recorded, Stored
from solvers.numerics.arrays import Flags, Floats, Ints, squared_norms

_SMALLEST_SQUARE = 1e-120
_ROUNDING = 1e-12
_FLAT = 1e-6  # the precision of a prior that says next to nothing
_LEAST_FLAG_SPREAD = 0.5  # lest a rare category be expected to have a huge effect
_FIRST_ROUNDS = 4
_MOST_STEPS, _TOLERANCE = 30, 1e-3  # of conjugate gradients
# The log of how much likelier the rewards must be with a group of weights, for it to be used.
_EVIDENCE_FOR_INTERACTIONS = 0.0
_EVIDENCE_AGAINST_A_DESIGN = 5.0

_Map = Callable[[Floats], Floats]


@dataclass
class SharedFit(Recorded):
    """The linear model's fitted weights that all arms share, with their uncertainty.

    They are in the features' own units, with a column for each column of `ItemSums`. A `sigma` of 0
    means that there is no fit yet.
    """

    weights: Stored[Floats]  # a row for each of (1, v), and a column for each of z
    root: Stored[Floats]  # the shared part of an item's mean has the variance |(1, v)·root|²·σ²
    centre: Stored[Floats]  # of z
    scales: Stored[Floats]  # what standardises each of z that may have slopes of an item's own
    sigma: Stored[float] = 0.0
    count: Stored[float] = 0.0  # of the rewards behind it
    variances: Stored[Variances] = field(default_factory=Variances)  # as they were learnt
    widened: Stored[Variances] = field(default_factory=Variances)  # and as choices use them
    rewards_per_arm: Stored[float] = 0.0

    @classmethod
    def none(cls, sums: ItemSums) -> "SharedFit":
        """Return an empty fit of the right shape for these sums."""
        size, width = sums.vectors.shape[1], sums.width
        return cls(np.zeros((size, width)), np.zeros((size, 0)), np.zeros(width), np.zeros(width))

    def insert_columns(self, places: list[int]) -> None:
        """Insert zero weights at these column indices, for features newly added to the model."""
        for name in ("weights", "centre", "scales"):
            setattr(self, name, np.insert(getattr(self, name), places, 0, axis=-1))

    def move_origin(self, step: Floats) -> None:
        """Adjust the intercepts for data recentred by `step`, so that no prediction changes."""
        self.weights[:, ONE] += self.weights @ step
        self.weights[0, ONE] -= step[REWARD]
        self.centre = self.centre - step


class WarmUpPrior(NamedTuple):
    """What a linear fit needs to use a policy's planned first pulls in place of a prior."""

    basis: Floats  # from (1, v) to coordinates in which the warm-up's pulls have unit variance
    rows: Ints  # the items that lie in its span
    vectors: Floats  # in those coordinates: the arms that lack some of their warm-up pulls,
    shortfalls: Floats  # how many,
    means: Floats  # and the rewards that stand in for them
    is_exact: bool  # the means are taken to be linear, whatever the rewards say


class _Items(NamedTuple):
    """The fit's input for each arm: its standardised vector, mean reward and feature moments."""

    vectors: Floats
    levels: Floats  # each item's mean reward
    moments: Moments
    noises: Floats  # each item's variance of a mean, in units of σ², but for its own level's
    squares: float  # Σ(y − ȳ)² within the items


def fit_shared(
    sums: ItemSums,
    before: SharedFit,
    sigma: float | None,
    spare_sigma: float | None,
    design: WarmUpPrior | None,
) -> SharedFit:
    """Fit the linear model's shared weights, starting from the variances of the fit `before`.

    `sigma` is the noise's standard deviation if that is known. `spare_sigma` stands in for it while
    the rewards have not varied.
    """
    rows = np.arange(len(sums)) if design is None else design.rows
    rows = rows[sums.counts[rows] > TINY]
    if not len(rows):
        return SharedFit.none(sums)
    # Values near their limits can round the sums to nonsense. Traffic is then split evenly.
    with np.errstate(all="ignore"):
        try:
            fit = _Fitter(sums, rows, design).fit(before, sigma, spare_sigma)
        except np.linalg.LinAlgError:
            return SharedFit.none(sums)
        size = np.abs(fit.weights).max() + np.abs(fit.root).sum() + fit.sigma + fit.variances.total
    return fit if size < 1e80 and fit.sigma > 1e-80 else SharedFit.none(sums)


class _Fitter:
    """Fits the linear model by empirical Bayes, alternating between weights and prior variances."""

    def __init__(self, sums: ItemSums, rows: Ints, design: WarmUpPrior | None) -> None:
        self._sums, self._design, raw = sums, design, sums.moments(rows)
        self._count = count = float(raw.counts.sum())
        self._centre = raw.counts @ raw.means / count
        offsets, within = raw.means - self._centre, raw.total(np.ones(len(rows))).diagonal()
        spreads = (within + raw.counts @ offsets**2) / count
        spreads *= spreads > np.maximum(_ROUNDING * self._centre**2, _SMALLEST_SQUARE)
        self._spread, rates = math.sqrt(spreads[REWARD]), self._centre + sums.origin
        is_flag = (np.abs(spreads - rates * (1 - rates)) < TINY * spreads) & (spreads > 0)
        self._scales = _inverse(np.maximum(np.sqrt(spreads), _LEAST_FLAG_SPREAD * is_flag))
        self._scales[:FIRST] = 0
        scales = self._scales[FIRST:]
        self._is_feature = (np.arange(len(scales)) >= sums.slots) & (scales > 0)

        self._basis = _standardising(sums.vectors[rows]) if design is None else design.basis
        # Without an intercept, a level is not measured from the mean.
        self._zero = self._centre[REWARD] if design is None else -sums.origin[REWARD]
        moments = Moments(
            raw.counts,
            offsets[:, FIRST:] * scales,
            raw.reward_products[:, FIRST:] * scales,
            raw.scatters[:, FIRST:, FIRST:] * np.outer(scales, scales),
            raw.shares,
        )
        self._squares = raw.reward_products[:, REWARD]
        self._items = _Items(
            sums.vectors[rows] @ self._basis,
            raw.means[:, REWARD] - self._zero,
            moments,
            1 / raw.counts,
            float(self._squares.sum()),
        )
        self._inherited, self._is_latest = sums.inherited[rows], sums.is_latest[rows]
        self._is_named = np.array([bool(sums.names[row]) for row in rows.tolist()])

    def fit(self, before: SharedFit, known: float | None, spare: float | None) -> SharedFit:
        """Fit the weights and their prior variances in alternation, and return the result.

        It starts from the fit `before`, and takes only one round if that fit is recent. `known` is
        the noise's standard deviation if known, and `spare` a fallback for it.
        """
        is_recent = before.sigma and self._count < 2 * before.count
        variances = before.variances.copy() if before.sigma else self._first_variances()
        sigma = known or (before.sigma if is_recent else self._spread or spare)
        if not sigma:
            return SharedFit.none(self._sums)
        for _ in range(1 if is_recent else _FIRST_ROUNDS):
            solved = _Solved(*self._without_own_weights(variances), self._is_feature, self._design)
            solved.solve(variances, sigma)
            sigma = known or self._noise(solved) or sigma
            self._learn_own_variances(solved, variances, sigma)
        return self._in_own_units(solved, variances, sigma)

    def _first_variances(self) -> Variances:
        return Variances(level=0.0) if self._design else Variances()

    def _noise(self, solved: "_Solved") -> float:
        freedom = self._count - (len(solved.levels) if self._design else 1)
        squares = solved.squares()
        if freedom < 1 or squares <= _ROUNDING * self._count * self._spread**2:
            return self._spread  # the fit is perfect, and must not wait for noise
        return math.sqrt(squares / freedom)

    def _own_levels(self, variances: Variances) -> tuple[Floats, Floats]:
        """Return the prior mean and variance of each arm's own intercept (its random effect)."""
        counts, residuals = self._inherited.T
        spreads = self._is_named * variances.level / (1 + variances.level * counts)
        return spreads * residuals, spreads

    def _without_own_weights(self, variances: Variances) -> tuple[_Items, Floats]:
        """Integrate out the per-arm random effects, and return the adjusted data of each arm.

        Also returns each arm's regression weight, which is the precision of its mean reward.
        """
        items, (expected, spreads) = self._items, self._own_levels(variances)
        items = items._replace(levels=items.levels - expected)
        if variances.slopes and items.moments.shares is None:
            _, means, products, scatters, _ = moments = items.moments
            own = variances.slopes * (self._is_named[:, None] & self._is_feature)
            # With S the scatter and D the prior, each part is multiplied by (I + SD)⁻¹.
            system = scatters * own[:, None, :] + np.eye(own.shape[1])
            parts = np.concatenate([means[..., None], products[..., None], scatters], axis=2)
            kept = np.linalg.solve(system, parts)
            slopes = own * kept[..., 1]
            items = _Items(
                items.vectors,
                items.levels - np.vecdot(means, slopes),
                Moments(moments.counts, kept[..., 0], kept[..., 1], kept[..., 2:], None),
                items.noises + np.maximum(np.vecdot(means, own * kept[..., 0]), 0),
                items.squares - float(np.vdot(products, slopes)),
            )
        return items, 1 / (items.noises + spreads)

    def _learn_own_variances(self, solved: "_Solved", variances: Variances, sigma: float) -> None:
        if self._design and self._design.is_exact:
            return
        expected, spreads = self._own_levels(variances)
        latest, (counts, residuals) = self._is_latest, self._inherited.T
        information = 1 / solved.items.noises
        scores = information * (solved.residuals + expected) + residuals
        left = solved.unexplained_levels()
        variances.level = learnt_variance(
            (scores / sigma)[latest] ** 2,
            (information + counts)[latest],
            left[latest],
            size=1,
            evidence=_EVIDENCE_AGAINST_A_DESIGN if self._design else None,
        )
        if self._items.moments.shares is None and self._is_feature.any():
            variances.slopes = self._slope_variance(solved, expected, spreads, sigma)
        else:
            variances.slopes = 0.0

    def _slope_variance(
        self, solved: "_Solved", expected: Floats, spreads: Floats, sigma: float
    ) -> float:
        """Estimate the prior variance of the per-arm random slopes, by empirical Bayes.

        Each arm's sum of squared scores is approximated by a scaled χ² of equal mean and variance.
        """
        items, mask, named = self._items, self._is_feature, self._is_named
        moments, weights = items.moments, 1 / (items.noises + spreads)
        residuals = items.levels - expected - items.vectors @ solved.levels
        residuals -= np.vecdot(moments.means, solved.slopes)
        pulled = moments.times(solved.slopes)
        scores = moments.reward_products - pulled + (weights * residuals)[:, None] * moments.means
        # An item whose rewards vary more than the others' would seem to have slopes.
        own = self._squares - np.vecdot(solved.slopes, 2 * moments.reward_products - pulled)
        noises = np.maximum(own / moments.counts, sigma**2)

        means = moments.means * mask
        scatters = moments.scatters if mask.all() else moments.scatters * np.outer(mask, mask)
        between = weights * squared_norms(means)
        traces = np.trace(scatters, axis1=1, axis2=2) + between
        crossed = np.vecdot(means, (scatters @ means[:, :, None])[:, :, 0])
        squares = squared_norms(scatters.reshape(len(means), -1)) + 2 * weights * crossed
        used = named & (traces > TINY)
        information = (squares + between**2)[used] / traces[used]
        terms = traces[used] / information
        left = solved.unexplained_slopes(traces)[used]
        return learnt_variance(
            (squared_norms(scores * mask) / noises)[used],
            information,
            terms * left,
            size=int(mask.sum()),
            evidence=_EVIDENCE_FOR_INTERACTIONS,
        )

    def _in_own_units(self, solved: "_Solved", variances: Variances, sigma: float) -> SharedFit:
        weights = np.zeros((len(self._basis), self._sums.width))
        weights[:, FIRST:] = self._basis[:, 1:] @ solved.products
        weights[0, FIRST:] += solved.shared_slopes
        weights *= self._scales
        weights[:, ONE] = self._basis @ solved.levels - weights @ self._centre
        weights[0, ONE] += self._zero
        scales = self._scales * np.append([False] * FIRST, self._is_feature)
        root = self._basis @ solved.level_root()
        # Arms that are only names have no way but their own slopes to suit a visitor.
        untested = int(self._is_feature.sum()) if len(self._basis) == 1 else 0
        per_arm = self._count / max(len(self._sums.rows), 1)
        widened = variances.copy() if self._design else variances.widened(untested, per_arm)
        return SharedFit(
            weights, root, self._centre, scales, sigma, self._count, variances, widened, per_arm
        )


class _Solved:
    """Solves for the weights that all arms share, once per-arm random effects are integrated out.

    It works in standardised units.
    """

    def __init__(
        self, items: _Items, weights: Floats, is_feature: Flags, design: WarmUpPrior | None
    ) -> None:
        self.items, self._weights, self._is_feature = items, weights, is_feature
        self._design, self._size = design, items.vectors.shape[1]
        moments, size = items.moments, self._size
        self._rows = rows = np.hstack([items.vectors, moments.means])
        self._gram, self._pull = (rows.T * weights) @ rows, (weights * items.levels) @ rows
        self._gram[size:, size:] += moments.total(np.ones(len(rows)))
        self._pull[size:] += moments.reward_products.sum(axis=0)
        self._prior = np.full(len(self._pull), _FLAT)
        if design:
            self._prior[:size] = 0
            self._gram[:size, :size] += (design.vectors.T * design.shortfalls) @ design.vectors
            self._pull[:size] += (design.shortfalls * design.means) @ design.vectors
        self.products = np.zeros((size - 1, len(is_feature)))
        self._penalty, self._product_spreads = 0.0, np.zeros((size - 1, size - 1))
        self._axes: tuple[Floats, Floats] | None = None

    def solve(self, variances: Variances, sigma: float) -> None:
        """Solve for the shared weights, and update each group's prior variance in `variances`."""
        size, features = self._size, self._size + np.flatnonzero(self._is_feature)
        vector = np.arange(0) if self._design else np.arange(1, size)
        self._prior[size:] = 1.0  # which stays for the slots
        self._prior[vector], self._prior[features] = 1 / variances.vector, 1 / variances.context
        if len(vector):
            variances.vector = self._learn_group(vector, sigma)
        if len(features):
            variances.context = self._learn_group(features, sigma)
        self._covariance = _inverted(self._gram + np.diag(self._prior))
        self._take(self._covariance @ self._pull)
        variances.products = self._add_products(sigma) if len(vector) and len(features) else 0.0

    def _take(self, main: Floats) -> None:
        self._main, vectors = main, self.items.vectors
        self.levels, self.shared_slopes = main[: self._size], main[self._size :]
        self.slopes = self.shared_slopes + vectors[:, 1:] @ self.products
        predicted = vectors @ self.levels + np.vecdot(self.items.moments.means, self.slopes)
        self.residuals = self.items.levels - predicted

    def _learn_group(self, group: Ints, sigma: float) -> float:
        """Estimate the prior variance of one group of weights, with the others integrated out."""
        others = np.ones(len(self._pull), dtype=bool)
        others[group] = False
        links = self._gram[others][:, group]
        passed = np.linalg.solve(
            self._gram[others][:, others] + np.diag(self._prior[others]), links
        )
        information, axes = np.linalg.eigh(self._gram[group][:, group] - links.T @ passed)
        scores = (self._pull[group] - self._pull[others] @ passed) @ axes / sigma
        variance = learnt_variance(scores**2, information, np.ones(len(group)), len(group))
        self._prior[group] = 1 / variance
        return variance

    def _add_products(self, sigma: float) -> float:
        """Fit the arm × visitor interaction weights, and return their estimated prior variance.

        If that variance is 0 they are left out. Otherwise they are solved for jointly with the
        other weights, by conjugate gradients with a Kronecker-product preconditioner, so that their
        full precision matrix is never formed.
        """
        items, weights, mask = self.items, self._weights, self._is_feature
        moments, vectors, size = items.moments, items.vectors[:, 1:], self._size
        traces = np.trace(moments.scatters, axis1=1, axis2=2)
        traces = traces if moments.shares is None else traces * moments.shares
        traces = np.maximum(traces + weights * squared_norms(moments.means), 0)
        centred = vectors - traces @ vectors / traces.sum()
        lefts, left_axes = np.linalg.eigh((centred.T * traces) @ centred / traces.sum())
        rights, right_axes = np.linalg.eigh(self._gram[size:, size:] * np.outer(mask, mask))
        information = np.outer(np.maximum(lefts, 0), np.maximum(rights, 0))
        scores = moments.reward_products - moments.times(self.slopes)
        scores += (weights * self.residuals)[:, None] * moments.means
        pull = vectors.T @ scores * mask
        variance = learnt_variance(
            (left_axes.T @ pull @ right_axes).ravel() ** 2 / sigma**2,
            information.ravel(),
            np.ones(information.size),
            size=len(lefts) * int(mask.sum()),
            evidence=_EVIDENCE_FOR_INTERACTIONS,
        )
        if not variance:
            return variance
        spreads = 1 / (information + 1 / variance)

        def curvature(products: Floats) -> Floats:
            """Multiply interaction weights by their precision matrix, marginal over the others."""
            slopes = vectors @ products
            levels = weights * np.vecdot(moments.means, slopes)
            pulled = moments.times(slopes)
            main = levels @ self._rows
            main[size:] += pulled.sum(axis=0)
            self._shift = main = self._covariance @ main
            levels -= weights * (self._rows @ main)
            pulled -= moments.times(np.broadcast_to(main[size:], slopes.shape))
            bent: Floats = vectors.T @ (pulled + levels[:, None] * moments.means) * mask
            return bent + products / variance

        def guide(residual: Floats) -> Floats:
            along_axes = left_axes.T @ residual @ right_axes * spreads
            return np.asarray(left_axes @ along_axes @ right_axes.T * mask)

        self.products = _conjugate_gradients(curvature, guide, pull)
        curvature(self.products)
        self._take(self._main - self._shift)
        self._penalty = float(np.vdot(self.products, self.products)) / variance
        usual = spreads @ rights / moments.counts.sum()  # for an average visitor
        self._product_spreads = (left_axes * usual) @ left_axes.T
        self._axes = centred @ left_axes, spreads @ rights / traces.sum()
        return variance

    def squares(self) -> float:
        """Return the sum of squared residuals, plus the priors' penalties."""
        moments = self.items.moments
        explained = np.vdot(self.slopes, 2 * moments.reward_products - moments.times(self.slopes))
        penalty = self._prior @ self._main**2 + self._penalty
        return float(self.items.squares - explained + self._weights @ self.residuals**2 + penalty)

    def unexplained_levels(self) -> Floats:
        """Return 1 minus the leverage of each arm's mean reward in the regression."""
        return np.asarray(1 - self._weights * np.vecdot(self._rows @ self._covariance, self._rows))

    def unexplained_slopes(self, traces: Floats) -> Floats:
        """Return roughly the fraction of each arm's slopes that the shared weights cannot absorb.

        `traces` has the trace of each arm's information matrix for its slopes.
        """
        left: Floats = 1 - traces / traces.sum()
        if self._axes:
            coordinates, spreads = self._axes
            shares = traces / traces.sum()
            sizes = np.maximum(shares @ coordinates**2, TINY)
            learnt = np.minimum(spreads * traces.sum() * sizes / self._is_feature.sum(), 1)
            left -= shares * (coordinates**2 @ (learnt / sizes))
        return left

    def level_root(self) -> Floats:
        """Return a square root of the covariance of the intercept and the arm features' weights.

        It is for the average visitor.
        """
        covariance = self._covariance[: self._size, : self._size].copy()
        covariance[1:, 1:] += self._product_spreads
        sizes, axes = np.linalg.eigh(covariance)
        return np.asarray(axes * np.sqrt(np.maximum(sizes, 0)))


def _conjugate_gradients(multiply: _Map, guide: _Map, target: Floats) -> Floats:
    """Return x with multiply(x) = target. `guide` is roughly the inverse of `multiply`."""
    found, residual = np.zeros_like(target), target
    direction = guide(residual)
    first = size = np.vdot(residual, direction)
    for _ in range(_MOST_STEPS):
        if not size > _TOLERANCE**2 * first:
            break
        moved = multiply(direction)
        if not (bend := np.vdot(direction, moved)) > 0:
            break
        found, residual = found + size / bend * direction, residual - size / bend * moved
        guided, before = guide(residual), size
        size = np.vdot(residual, guided)
        direction = guided + size / before * direction
    return found


def _standardising(vectors: Floats) -> Floats:
    """Return the matrix that standardises the columns of `vectors`, except the leading 1s."""
    means, ranges = vectors.mean(axis=0), np.ptp(vectors, axis=0)
    ranges *= ranges > np.maximum(_ROUNDING * np.abs(means), _SMALLEST_SQUARE**0.5)
    scales = _inverse(np.maximum(vectors.std(axis=0), ranges / 4) * (ranges > 0))
    basis = np.diag(scales)
    basis[0], basis[0, 0] = -means * scales, 1.0
    return basis


def _inverse(scales: Floats) -> Floats:
    return np.divide(1.0, scales, out=np.zeros_like(scales), where=scales > 0)


def _inverted(precision: Floats) -> Floats:
    scales = precision.diagonal() ** -0.5
    both = np.outer(scales, scales)
    return np.asarray(np.linalg.inv(precision * both) * both)
