"""A θ for each arm, over x = (1, the request's context).

Each arm starts from one average observation of all arms together, in place of a ridge, so that
the context's units and origin change nothing. `shrunk_prior` says how firmly that holds its slopes.
A context may be longer than earlier ones, which then had zeros there.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from bandit.arms.choice import Cohort, Propensities, Revision
from bandit.inference.covariates import blurred
from bandit.inference.evidence import Evidence
from bandit.inference.stages import ModelEstimates
from bandit.models.linear import Forecast, LinearModel
from bandit.models.regressions import Moments, Regressions, shrunk_prior
from bandit.records import Stored
from bandit.rewards.totals import Totals
from solvers.numerics.arrays import Flags, Floats, Ints

_PENDING = 1
# A new prior means refitting every arm, while a reward refits only its own.
_REFRESH_FRACTION = 0.05
_ROUNDING_RESIDUAL = 1e-12
_TRAFFIC_MEMORY = 0.999
_LEAST_WORTH = 1e-30


class ContextModel(LinearModel):
    """Contexts are summed about their mean, and rewards about the first, so that an offset costs
    no digits."""

    sums: Stored[Moments]
    recent: Stored[Moments | None]
    pending: Stored[Moments | None]
    squares: Stored[float]
    unapplied_fade: Stored[float]  # of `recent`: a little at a time would refit all arms
    origin: Stored[Floats | None]
    reward_origin: Stored[float | None]
    basis: Stored[Floats]
    prior_moment: Stored[Floats]
    sigma: Stored[float]
    prior_until: Stored[float]
    traffic: Stored[Floats]
    traffic_unit: Stored[float]

    def __init__(
        self, evidence: Evidence, context_size: int, tracks_pending: bool, caution: float
    ) -> None:
        super().__init__(evidence)
        arms, self._caution = self.arms, caution
        self.sums = Moments(len(arms), context_size + 1)
        self.recent = Moments(len(arms), self._length) if evidence.recent else None
        self.pending = Moments(len(arms), self._length) if tracks_pending else None
        self.squares = 0.0
        self.unapplied_fade = 1.0
        self.origin = None
        self.reward_origin = None
        self.basis = np.zeros((self._length, 0))
        self.prior_moment = np.zeros(self._length)
        self.sigma = 0.0
        self.prior_until = 0.0
        self.traffic = np.zeros(len(arms))
        self.traffic_unit = 1.0
        self._fits: Regressions | None = None

    @property
    def _length(self) -> int:
        return int(self.sums.moments.shape[1])

    def _make_room(self, context: Floats) -> None:
        if (more := len(context) + 1 - self._length) <= 0:
            return
        for sums in (self.sums, self.recent, self.pending):
            if sums:
                sums.lengthen(more)
        self.origin = None if self.origin is None else np.pad(self.origin, (0, more))
        self.basis, self._fits = np.pad(self.basis, ((0, more), (0, 0))), None
        self.prior_moment = np.pad(self.prior_moment, (0, more))

    def prepare(self, context: Floats | None) -> None:
        if self.evidence.updates >= self.prior_until and self.sums.count >= 2 * self._length:
            self._refresh_prior()
        if self.sigma and context is not None:
            self._make_room(context)

    def predict(self, allowed: Ints, context: Floats | None, pending: bool) -> Forecast | None:
        if not self.sigma or context is None:
            return None
        x = self._features(context)
        self._fits = self._fits or Regressions(
            self.recent or self.sums, self.basis, self.prior_moment
        )
        widths = self._fits.widths(x, self.pending if pending else None)
        # Only a context far outside all earlier ones can reach these limits.
        widths = np.minimum(np.maximum(widths[allowed], 1e-100), 1e100)
        return Forecast(self.evidence.sign * (self._fits.thetas() @ x)[allowed], widths, self.sigma)

    def _refresh_prior(self) -> None:
        remembered = self.recent or self.sums
        self._follow_mean()
        self.prior_until = self.evidence.updates + max(1, _REFRESH_FRACTION * remembered.count)
        family = self.family
        sigma = family.sigma or self._estimated_sigma() or family.fixed_sigma or 0.0
        self.basis, self.prior_moment = shrunk_prior(remembered, sigma, self._caution)
        self.sigma, self._fits = sigma if self.basis.size else 0.0, None

    def _follow_mean(self) -> None:
        """Move the origin to the contexts' mean, once that is far off beside their spread."""
        first, second = self.sums.grams[:, 0].sum(axis=0), self.sums.grams.diagonal(0, 1, 2)
        step = first / first[0]
        step[0] = 0
        if self.origin is None or (2 * step * step <= second.sum(axis=0) / first[0]).all():
            return
        moved = self.origin + step[1:]
        # With no spread, the mean is one visitor's own value, which `forget` may have taken out.
        is_own = step * step > (1 - _ROUNDING_RESIDUAL) * second.sum(axis=0) / first[0]
        self._move_origin(_blurred_at(moved, is_own[1:]))

    def _move_origin(self, moved: Floats) -> None:
        """Rewrite the sums and the prior about another origin, which changes no prediction."""
        assert self.origin is not None
        step, self.origin = np.append(0.0, moved - self.origin), moved
        for sums in (self.sums, self.recent, self.pending):
            if sums:
                sums.move_origin(step)
        self.basis[0] += step @ self.basis
        self.prior_moment -= step * self.prior_moment[0]
        self._fits = None

    def forget(self, context: Floats, freed: Sequence[int]) -> None:
        if self.origin is None:
            return
        own = np.append(context, np.zeros(len(self.origin)))[: len(self.origin)]
        moved = _blurred_at(self.origin, self.origin == own)
        moved[places := [at for at in freed if at < len(moved)]] = 0
        if (moved != self.origin).any():
            self._move_origin(moved)
        for at in places:
            self.squares = max(self.squares - self.sums.remove_group(at + 1), 0.0)
            for sums in (self.recent, self.pending):
                if sums:
                    sums.remove_group(at + 1)
        if places:
            self.basis, self.prior_moment = np.zeros((self._length, 0)), np.zeros(self._length)
            self.sigma, self.prior_until, self._fits = 0.0, 0.0, None

    def _estimated_sigma(self) -> float:
        count = self.sums.count
        parameters = np.count_nonzero(self.evidence.tally.count) * self._length
        if count < 2 * len(self.arms.live) * self._length or count <= parameters:
            residual, freedom = self.squares - self.sums.moments[:, 0].sum() ** 2 / count, count - 1
        else:
            thetas = Regressions(self.sums, *self.sums.prior()).thetas()
            explained = 2 * self.sums.moments - np.einsum("kij,kj->ki", self.sums.grams, thetas)
            residual, freedom = self.squares - (thetas * explained).sum(), count - parameters
        if residual <= _ROUNDING_RESIDUAL * self.squares:
            return self.evidence.tally.spread()  # the fit is perfect, and must not wait for noise
        return math.sqrt(residual / freedom)

    def explore(self, allowed: Ints) -> Propensities:
        return Propensities.over(allowed)

    @property
    def mark(self) -> int:
        return _PENDING if self.pending and self.origin is not None else 0

    def decided(self, pulls: Mapping[int, int], mark: int, context: Floats | None) -> None:
        assert context is not None
        # A decision weighs more than the last, so that the other arms' entries need not change.
        unit_worth = _TRAFFIC_MEMORY ** sum(pulls.values()) / self.traffic_unit
        if unit_worth < _LEAST_WORTH:
            self.traffic *= unit_worth
            unit_worth = 1.0
        self.traffic_unit = 1 / unit_worth
        for arm, count in pulls.items():
            self.traffic[arm] += count * self.traffic_unit
            if mark and self.pending:
                self._add_pending(self.pending, arm, self._features(context), count)

    def _add_pending(self, pending: Moments, arm: int, x: Floats, count: int) -> None:
        if pending.grams[arm, 0, 0] + count:
            pending.add(arm, x, count, 0.0)
        else:
            pending.grams[arm] = 0  # rather than the rounding that a subtraction would leave
        if self._fits:
            self._fits.pending_changed(arm)

    def shares(self) -> Propensities:
        """The split differs with each context, so this is that of the last thousand or so."""
        live = self.arms.live
        served = self.traffic[live] if self.traffic[live].any() else None
        return Propensities.over(live, served)

    def count(self, cohorts: Sequence[Cohort]) -> None:
        for choice, size, rewards in cohorts:
            context = choice.features
            if choice.mark and self.pending and context is not None:
                self._add_pending(self.pending, choice.arm, self._features(context), -size)
            if rewards:
                self.add_outside(choice.arm, rewards, context)

    def add_outside(self, arm: int, rewards: Totals, context: Floats | None) -> None:
        self.squares += rewards.scatter * (context is not None)
        self._add(arm, context, rewards.size, rewards.mean, 1.0)

    def fade(self, factor: float) -> None:
        self.unapplied_fade *= factor
        if self.recent and self.unapplied_fade < 1 - _REFRESH_FRACTION:
            self.recent.grams *= self.unapplied_fade
            self.recent.moments *= self.unapplied_fade
            self.unapplied_fade, self._fits = 1.0, None

    def revise(self, revision: Revision) -> None:
        choice = revision.choice
        for count, reward in ((-1, revision.old), (1, revision.new)):
            if reward is not None:
                self._add(choice.arm, choice.features, count, reward, revision.weight)

    def _add(
        self, arm: int, context: Floats | None, count: float, mean: float, weight: float
    ) -> None:
        if context is None:  # its unit was forgotten, or it came from outside with no attributes
            return
        self._make_room(context)
        # Only a context that is counted may be the origin: one that is cancelled leaves no trace.
        if self.origin is None:
            self.origin = np.pad(context, (0, self._length - 1 - len(context)))
        if self.reward_origin is None:
            self.reward_origin = mean
        x, y = self._features(context), mean - self.reward_origin
        self.squares += count * y * y
        self.sums.add(arm, x, count, count * y)
        if self.recent:
            weight *= count / self.unapplied_fade
            self.recent.add(arm, x, weight, weight * y)
        if self._fits:
            self._fits.reward_came(arm)

    def _features(self, context: Floats) -> Floats:
        self._make_room(context)
        assert self.origin is not None
        x = np.concatenate([[1.0], -self.origin])
        x[1 : len(context) + 1] += context
        return x

    def arms_changed(self, arm: int) -> None:
        if arm < len(self.traffic):
            return
        self.traffic = np.append(self.traffic, 0.0)
        self._fits = None
        for sums in (self.sums, self.recent, self.pending):
            if sums:
                sums.grow()

    def estimates(self) -> ModelEstimates:
        sums = self.recent or self.sums
        if self.origin is None or self.reward_origin is None or sums.count < 1e-9:
            return ModelEstimates(np.full(len(self.arms), np.nan))
        thetas = Regressions(sums, *sums.prior()).thetas()
        thetas[:, 0] += self.reward_origin
        thetas[self.evidence.tally.count == 0] = np.nan
        means = thetas @ sums.grams[:, 0].sum(axis=0) / sums.count
        thetas[:, 0] -= thetas[:, 1:] @ self.origin
        return ModelEstimates(means, arm_thetas=thetas)


def _blurred_at(values: Floats, where: Flags) -> Floats:
    result = values.copy()
    result[where] = [blurred(value) for value in values[where].tolist()]
    return result
