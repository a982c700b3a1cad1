"""The linear model behind `soft_ucb`, `lints`, `linucb` and `epsilon_greedy`.

The weights that all arms share are refitted periodically as rewards come. Each arm also has weights
of its own, which model the residuals and are updated with each of its rewards. The cost of a
decision thus depends only on the arms that the request may choose from.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from bandit.arms.choice import Cohort, Propensities, Revision
from bandit.arms.offer import HistoryTable, Setting, Visit
from bandit.inference.covariates import coarsened
from bandit.inference.evidence import Evidence
from bandit.inference.verdict import ModelEstimates, WarmUp
from bandit.models.base import Draw, Model, least_squares
from bandit.models.fitting import SharedFit, fit_shared
from bandit.models.item_sums import FIRST, NO_ITEM, ONE, REWARD, TINY, ItemSums
from bandit.models.merging import is_crowded, merge_old_items
from bandit.models.plans import PlanRequest, PullPlan
from bandit.models.warm_up import DesignedWarmUp
from bandit.records import Stored
from bandit.rewards.totals import Totals
from solvers.numerics.arrays import Flags, Floats, Ints, squared_norms

# The shared weights are fitted anew when the rewards have grown by this part. After a design, they
# are all that the model has.
_GROWTH, _GROWTH_AFTER_DESIGN = 0.25, 0.01
_FEWEST_BETWEEN_FITS = 4
_TRAFFIC_MEMORY = 0.999
_LEAST_WORTH = 1e-30
_ROUNDING = 1e-12


class Forecast(NamedTuple):
    """The predicted mean rewards of the arms on offer, with their uncertainty.

    The means are signed so that the highest is the best. Their errors have the covariance
    σ²·(diag(`own`) + `shared`·`shared`ᵀ).
    """

    means: Floats
    own: Floats
    shared: Floats | None  # a row for each arm, if they have vectors
    sigma: float
    counts: Floats  # of the rewards behind each arm's own weights

    @property
    def variances(self) -> Floats:
        """The variance of each predicted mean, in units of the noise's variance σ²."""
        return self.own if self.shared is None else self.own + squared_norms(self.shared)


class LinearModel(Model):
    """A Bayesian linear regression that predicts the reward of an arm for a visitor.

    Its terms are the arm's vector, the visitor's features, and their products.
    """

    sums: Stored[ItemSums]
    fit: Stored[SharedFit]
    fitted_at: Stored[float]  # on the clock of `Evidence.updates`,
    fit_until: Stored[float]  # as is this
    warm_up: Stored[DesignedWarmUp | None]
    fitted_counts: Stored[Floats]  # after a design: each arm's rewards that the fit has had
    traffic: Stored[Floats]
    traffic_unit: Stored[float]

    def __init__(
        self,
        evidence: Evidence,
        context_size: int | None,
        warm_up: DesignedWarmUp | None = None,
    ) -> None:
        super().__init__(evidence)
        self._has_context, self._has_vectors = bool(context_size), self.arms.vector_size > 0
        self.sums, self.warm_up = ItemSums(self.arms.vector_size, context_size or 0), warm_up
        self.fit, self.fitted_at, self.fit_until = SharedFit.none(self.sums), 0.0, 0.0
        self.fitted_counts = np.zeros(0)
        self.traffic, self.traffic_unit = np.zeros(len(self.arms)), 1.0
        self._own_slopes: _OwnSlopes | None = None

    def prepare(self) -> None:
        if self._is_due:
            self._renew_fit()

    @property
    def _is_due(self) -> bool:
        return self.evidence.updates >= self.fit_until and (
            self.warm_up is None or self.warm_up.is_done
        )

    def _renew_fit(self) -> None:
        self.sums.apply_fading()
        self._follow_mean()
        self.fit, self._own_slopes = self._fresh_fit(), None
        count, self.fitted_at = float(self.sums.counts.sum()), self.evidence.updates
        if self.warm_up:
            self.fitted_counts = self.evidence.tally.count.copy()
            self.fit_until = self.fitted_at + max(_GROWTH_AFTER_DESIGN * count, 1)
        else:
            wait = max(_GROWTH * count, min(count, _FEWEST_BETWEEN_FITS), 1)
            self.fit_until = self.fitted_at + wait

    def _fresh_fit(self) -> SharedFit:
        if self.warm_up and not self.warm_up.is_done:
            return SharedFit.none(self.sums)
        design = self.warm_up.as_prior(self.sums) if self.warm_up else None
        return fit_shared(self.sums, self.fit, self.family.sigma, self.family.fixed_sigma, design)

    def _drop_fit(self) -> None:
        self.fit, self.fit_until, self._own_slopes = SharedFit.none(self.sums), 0.0, None

    def predict(self, allowed: Ints, visit: Visit | None) -> Forecast | None:
        """Predict the allowed arms' rewards for a visit, or with None for the average visitor.

        Returns None while there is no fit.
        """
        sums, fit = self.sums, self._fresh_fit() if self._is_due else self.fit
        if not fit.sigma:
            return None
        if visit is None or visit.candidates is None:
            names, vectors = self.arms.names, self.arms.vectors.take(allowed, axis=0)
        else:
            names, vectors = visit.candidates
            vectors = vectors if len(allowed) == len(names) else vectors[allowed]
        row_of = sums.rows.get
        rows = np.array([row_of(names[at], NO_ITEM) for at in allowed.tolist()])
        z = fit.centre if visit is None else sums.point(visit.features)
        means, own, counts = self._own_part(fit, rows, z)
        weights, shared = fit.weights.dot(z), None
        if self._has_vectors:
            means += vectors.dot(weights[1:])
            # The more rewards an arm has, the more its own level makes up for a shared error.
            shared = vectors.dot(fit.root[1:])
            shared += fit.root[0]
            shared /= (fit.widened.level * counts + 1.0)[:, None]
        means += weights.item(0) + sums.origin.item(REWARD)
        if self.evidence.sign < 0:
            means = -means
        if not self._has_vectors:
            # Nothing is known of a new name, so it is taken for as good as the best until tried.
            means += (means.max() - means) / (1 + counts) ** 2
        return Forecast(means, own, shared, fit.sigma, counts)

    def _own_part(self, fit: SharedFit, rows: Ints, z: Floats) -> tuple[Floats, Floats, Floats]:
        """Return what each arm's own weights add to its prediction for the regression row `z`.

        Also returns the variance of that term, and the arm's count of rewards.
        """
        sums = self.sums
        counts = np.maximum(sums.sums[:, ONE, ONE][rows], 0.0)
        if self.arms.are_candidates:
            counts += sums.inherited[rows, 0]
        if fit.widened.slopes and sums.pooled is None:
            return *self._slopes_under(fit).at(rows, z), counts
        variances = fit.widened.level / (1 + fit.widened.level * counts)
        return variances * self._residuals(fit, rows, sums.sums[rows, ONE]), variances, counts

    def _residuals(self, fit: SharedFit, rows: Ints | int, totals: Floats) -> Floats:
        """Return the sum of each arm's residuals from the weights that all arms share."""
        explained = np.vecdot(self.sums.vectors[rows] @ fit.weights, totals)
        residuals: Floats = totals[..., REWARD] - explained
        return residuals + self.sums.inherited[rows, 1] if self.arms.are_candidates else residuals

    def _slopes_under(self, fit: SharedFit) -> "_OwnSlopes":
        if self._own_slopes is None or self._own_slopes.fit is not fit:
            self._own_slopes = _OwnSlopes(self.sums, fit)
        return self._own_slopes

    @property
    def prior_worth(self) -> float:
        """The strength of the prior on an arm's own weights, as an equivalent number of rewards.

        It is measured at the average visitor.
        """
        variances = self.fit.widened
        return 1 / (variances.level + variances.slopes * np.count_nonzero(self.fit.scales))

    def pending_pulls(self, allowed: Ints, visit: Visit | None) -> Floats:
        """Count each allowed arm's pulls that were made, but that the fit has not learnt from."""
        arms = self.arms
        if visit is not None and visit.candidates is not None:
            known = [arms.index.get(visit.candidates.names[at], 0) for at in allowed.tolist()]
            return np.asarray(arms.pending[known] * np.sign(known), dtype=float)
        pending = arms.pending.take(allowed).astype(float)
        if self.warm_up and not self._is_due:
            pending += np.maximum(self.evidence.tally.count - self.fitted_counts, 0)[allowed]
        return pending

    def count(self, cohorts: Sequence[Cohort]) -> None:
        for choice, _, rewards in cohorts:
            if rewards:
                self.add_outside(choice.arm, rewards, choice.setting)

    def add_outside(self, arm: int, rewards: Totals, setting: Setting) -> None:
        if setting.features is None and self._has_context:  # its unit was forgotten
            return
        z = self._point(setting, rewards.mean)
        products = (rewards.size * z)[:, None].dot(z[None])
        products[REWARD, REWARD] += rewards.scatter
        self._add(self._row_for(arm, setting.candidate), products)

    def add_history(self, history: HistoryTable, weights: Floats) -> None:
        """Update the sums with a table of outside rewards, each row with its discount weight."""
        counts, totals, scatters = history.rewards.T[:3]
        features, slots, means = history.features, history.slots, totals / counts
        self._point(Setting(features[0], int(slots.max())), means.item(0))
        points = self.sums.points(features, means, slots)
        origin = self.sums.origin
        for (arm, candidate), rows in zip(history.items, history.rows_of_items(), strict=True):
            row = self._row_for(arm, candidate)
            own = points[rows] + (origin - self.sums.origin)  # a merge may have moved it
            products = (own.T * (weights[rows] * counts[rows])) @ own
            products[REWARD, REWARD] += weights[rows] @ scatters[rows]
            self._add(row, products)

    def revise(self, revision: Revision) -> None:
        choice = revision.choice
        if (setting := choice.setting).features is None and self._has_context:
            return
        for sign, reward in ((-1, revision.old), (1, revision.new)):
            row = self.sums.find(*(choice.candidate or (self.arms.names[choice.arm], None)))
            if row is None and revision.old is not None:  # it has been merged with others
                return
            if reward is not None:
                z = self._point(setting, reward)
                row = self._row_for(choice.arm, choice.candidate) if row is None else row
                self._add(row, (sign * revision.weight * z)[:, None] * z)

    def _point(self, setting: Setting, reward: float) -> Floats:
        sums, (features, slot, _) = self.sums, setting
        size = 0 if features is None else len(features)
        if (slot > 1 or size > sums.width - FIRST - sums.slots) and (
            places := sums.make_room(size, slot)
        ):
            self.fit.insert_columns(places)
            self._own_slopes = None
        # Only a reward that is counted may be the origin: one that is cancelled leaves no trace.
        if not sums.has_origin:
            sums.origin, sums.has_origin = sums.point(features, reward), True
            sums.origin[ONE] = 0
        return sums.point(features, reward, slot)

    def _row_for(self, arm: int, candidate: tuple[str, bytes] | None) -> int:
        """Return the arm's row in the model's sums, adding one if the arm or its vector is new."""
        sums = self.sums
        if candidate is None:
            name = self.arms.names[arm]
            return sums.rows.get(name) or sums.new_row(name, self.arms.vectors[arm])
        if is_crowded(sums):
            self._renew_fit()
            merge_old_items(sums, self.fit)
        name, vector = candidate
        row = before = sums.rows.get(name, NO_ITEM)
        if not row or sums.find(name, vector) != row:
            row = sums.new_row(name, np.frombuffer(vector, "<f8"))
        if before not in (NO_ITEM, row) and self.fit.sigma:
            totals = sums.sums[before, ONE]
            count = max(totals[ONE], 0) + sums.inherited[before, 0]
            sums.inherited[row] = count, self._residuals(self.fit, before, totals)
        sums.last_used[row] = self.evidence.updates
        return row

    def _add(self, row: int, products: Floats) -> None:
        self.sums.add(row, products)
        if self._own_slopes:
            self._own_slopes.known.discard(row)

    def fade(self, factor: float) -> None:
        self.sums.fade(factor)
        if self.sums.unit == 1:
            self._own_slopes = None

    def _follow_mean(self) -> None:
        """Recentre the sums on the data's mean, if that is over a standard deviation away."""
        sums = self.sums
        if (count := (whole := sums.whole()).item(ONE, ONE)) < TINY:
            return
        step, squares = whole[ONE] / count, whole.diagonal() / count
        step[ONE] = 0
        if (2 * step * step > squares).any():
            # With no spread, the mean is one visitor's own, which `forget` may have taken out.
            is_own = step * step > (1 - _ROUNDING) * squares
            self._move_origin(_coarsened_at(sums.origin + step, is_own))

    def _move_origin(self, moved: Floats) -> None:
        self.fit.move_origin(moved - self.sums.origin)
        self.sums.move_origin(moved)
        self._own_slopes = None

    def forget(self, context: Floats, freed: Sequence[int]) -> None:
        sums, first = self.sums, FIRST + self.sums.slots
        is_own = sums.point(context) == 0
        is_own[:first] = False
        moved = _coarsened_at(sums.origin, is_own)
        moved[marks := [first + at for at in freed if first + at < sums.width]] = 0
        if (moved != sums.origin).any():
            self._move_origin(moved)
        for mark in marks:
            sums.remove_group(mark)
        if marks:
            self._drop_fit()

    def arms_changed(self, arm: int) -> None:
        if arm == len(self.traffic):
            self.traffic = np.append(self.traffic, 0.0)
        if self.warm_up:
            self.warm_up.arms_changed(arm)
            self._drop_fit()

    def plan_request(self) -> PlanRequest | None:
        return self.warm_up.plan_request() if self.warm_up else None

    def install_plan(self, plan: PullPlan) -> None:
        if self.warm_up:
            self.warm_up.install_plan(plan)
            self._drop_fit()

    def planned_pulls(self, count: int, allowed: Ints) -> Draw | None:
        return self.warm_up.planned_pulls(count, allowed) if self.warm_up else None

    def stage(self) -> WarmUp | None:
        if self.warm_up is None or self.fit.sigma:
            return None
        return None if self._is_due and self._fresh_fit().sigma else WarmUp()

    def explore(self, allowed: Ints) -> Propensities:
        """Return the traffic split to use while there is no fit: the warm-up's, or an even one."""
        return self.warm_up.split(allowed) if self.warm_up else Propensities.over(allowed)

    def decided(self, pulls: Mapping[int, int], mark: int) -> None:
        # A decision weighs more than the last, so that the other arms' entries need not change.
        unit_worth = _TRAFFIC_MEMORY ** sum(pulls.values()) / self.traffic_unit
        if unit_worth < _LEAST_WORTH:
            self.traffic *= unit_worth
            unit_worth = 1.0
        self.traffic_unit = 1 / unit_worth
        for arm, count in pulls.items():
            self.traffic[arm] += count * self.traffic_unit

    def shares(self) -> Propensities | None:
        """Return the traffic split to report, or None if the policy should compute it.

        If the split depends on the visitor, this gives the arms' shares of the last thousand or so
        decisions.
        """
        live = self.arms.live
        if self.traffic[live].any():
            return Propensities.over(live, self.traffic[live])
        return self.explore(live) if self.arms.are_candidates or self.stage() else None

    def estimates(self) -> ModelEstimates:
        arms, sums = self.arms, self.sums
        is_plain = self._has_vectors and not (self._has_context or arms.are_candidates)
        plain = least_squares(self.evidence) if is_plain else None
        fit = self._latest_fit()
        if plain and not (fit.sigma and fit.widened.level):
            return plain
        if not fit.sigma:
            return ModelEstimates(self.evidence.tally.means())
        thetas = self._thetas(fit, rows := self._rows())
        if not self._has_vectors or arms.are_candidates:
            thetas[sums.counts[rows] <= TINY] = np.nan
        usual, marks = fit.centre.copy(), slice(FIRST, FIRST + sums.slots)
        usual[marks] = -sums.origin[marks]  # in the first slot
        means = thetas @ usual
        if plain or sums.pooled is not None or not self._has_context:
            return ModelEstimates(means, plain.theta if plain else None)
        return ModelEstimates(means, None, self._about_zero(thetas))

    def _latest_fit(self) -> SharedFit:
        """Return a fit to all the rewards so far, without replacing the stored fit."""
        is_current = self.fit.sigma and self.fitted_at == self.evidence.updates
        return self.fit if is_current else self._fresh_fit()

    def coefficients(self) -> tuple[Floats, Floats]:
        """Return each arm's intercept and slopes, and the effect of each position in a ranking.

        They come from a fit to all the rewards so far.
        """
        fit, rows = self._latest_fit(), self._rows()
        by_slot = np.append(0.0, fit.weights[0, FIRST : FIRST + self.sums.slots])
        return self._about_zero(self._thetas(fit, rows)), by_slot

    def _rows(self) -> Ints:
        return np.array([self.sums.rows.get(name, NO_ITEM) for name in self.arms.names])

    def _about_zero(self, thetas: Floats) -> Floats:
        """Convert each arm's weights on centred data to an intercept and slopes on raw features.

        The intercept is that of the first ranked position.
        """
        slopes = thetas[:, FIRST + self.sums.slots :]
        return np.column_stack([thetas[:, ONE] - thetas @ self.sums.origin, slopes])

    def _thetas(self, fit: SharedFit, rows: Ints) -> Floats:
        """Return each arm's regression coefficients: the shared weights plus the arm's own."""
        sums = self.sums
        if self.arms.are_candidates:
            thetas = sums.vectors[rows] @ fit.weights
        else:
            thetas = fit.weights[0] + self.arms.vectors @ fit.weights[1:]
        if fit.widened.slopes and sums.pooled is None:
            thetas += self._slopes_under(fit).of(rows)[0]
        else:
            thetas[:, ONE] += self._own_part(fit, rows, fit.centre)[0]
        thetas[:, ONE] += sums.origin[REWARD]
        return np.asarray(thetas)


class _OwnSlopes:
    """A cache of the posterior of each arm's own intercept and slopes in the linear model."""

    def __init__(self, sums: ItemSums, fit: SharedFit) -> None:
        self._sums, self.fit = sums, fit
        spreads = math.sqrt(fit.widened.slopes) * fit.scales
        self._prior_root = np.diag(spreads)
        self._prior_root[ONE] = -fit.centre * spreads
        self._prior_root[ONE, ONE] = math.sqrt(fit.widened.level)
        self._identity = np.eye(sums.width)
        # An item's pull on its weights goes above the prior's root, so that one solve does both.
        self._sides = np.asfortranarray(np.vstack([np.zeros(sums.width), self._prior_root]))
        self._posteriors = np.empty((0, sums.width + 1, sums.width))
        self.known: set[int] = set()

    def _renewed(self, rows: Ints) -> Floats:
        """Return these arms' posteriors, first recomputing any that are stale.

        Each is a matrix: the mean weights, and below them a transposed root of their covariance.
        """
        if len(self._posteriors) < len(self._sums):
            more = np.empty(
                (len(self._sums.sums) - len(self._posteriors), *self._posteriors.shape[1:])
            )
            self._posteriors = np.concatenate([self._posteriors, more])
        for row in rows.tolist():
            if row not in self.known:
                self._solve(row)
        return self._posteriors.take(rows, axis=0)

    def _solve(self, row: int) -> None:
        sums, prior = self._sums, self._prior_root
        scaled = sums.sums[row].dot(prior)
        precision = prior.T.dot(scaled)
        precision += self._identity
        self._sides[0] = scaled[REWARD] - sums.vectors[row].dot(self.fit.weights).dot(scaled)
        (count, residual), level = sums.inherited[row].tolist(), prior.item(ONE, ONE)
        precision[ONE, ONE] += level * level * count
        self._sides[0, ONE] += level * residual
        solved = times_inverse_root(self._sides, precision)
        self._posteriors[row, 1:] = root = solved[1:].T
        self._posteriors[row, 0] = solved[0].dot(root)
        self.known.add(row)

    def of(self, rows: Ints) -> tuple[Floats, Floats]:
        posteriors = self._renewed(rows)
        return posteriors[:, 0], posteriors[:, 1:]

    def at(self, rows: Ints, z: Floats) -> tuple[Floats, Floats]:
        """Return the term that each arm's own weights add to its prediction, and its variance.

        `z` is the visitor's regression row.
        """
        found = self._renewed(rows).reshape(-1, len(z)).dot(z).reshape(len(rows), -1)
        errors = found[:, 1:]
        # Only a context far outside all earlier ones can reach this limit.
        return found[:, 0].copy(), np.minimum(np.vecdot(errors, errors), 1e200)


def times_inverse_root(rows: Floats, gram: Floats) -> Floats:
    """Multiply `rows` by an inverse square root R of `gram`, such that R·Rᵀ = gram⁻¹.

    `gram` must be symmetric, with no eigenvalue below 1.
    """
    factor, failed = lapack.dpotrf(gram.T, clean=False)
    if failed:  # huge entries have rounded the identity away
        eigenvalues, eigenvectors = np.linalg.eigh(gram)
        return np.asarray(rows @ eigenvectors / np.sqrt(np.maximum(eigenvalues, 1)))
    return np.asarray(blas.dtrsm(1.0, factor, rows, side=1))


def _coarsened_at(values: Floats, where: Flags) -> Floats:
    result = values.copy()
    result[where] = [coarsened(value) for value in values[where].tolist()]
    return result
