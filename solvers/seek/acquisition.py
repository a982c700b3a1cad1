"""Acquisition functions: what one more run is worth, given the results and the pending runs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from solvers.fit.desirability import merit_of_several
from solvers.fit.gaussian_process import Coding, Posterior
from solvers.fit.surrogate import TAIL_DEGREES, Surrogate, in_chunks
from solvers.numerics.arrays import Floats, largest, squared_norms
from solvers.seek.search_space import RunsSoFar, SearchSpace

_FANTASIES = 32  # simulated sets of results for the pending runs
_DRAWS = 8  # in each fantasy, where the improvement has no formula
_LEADERS = 30  # of the runs, among which the best of a fantasy is looked for
_SOFTNESS = 1e-3  # of the merits' range, so that a hopeless run still has a slope to follow
_REFERENCE_POINTS = 400
_CONTENDERS, _CLIMBERS = 300, 5
_GAIN_DRAWS = 1000


class Acquisition(ABC):
    """An acquisition function, which scores how useful a run at each point would be."""

    @abstractmethod
    def worth(self, points: Floats, exploration: float) -> Floats:
        """Return each point's acquisition value, from 0 up.

        `exploration` multiplies the predictions' uncertainty, so a larger one favours unknown
        points.
        """

    @abstractmethod
    def add_pending(self, points: Floats) -> None:
        """Allow for runs at these points that are chosen, but have no result yet."""


class VarianceReduction(Acquisition):
    """An acquisition function that scores a run by how much it lowers the overall uncertainty.

    It is used before there are results to fit, and spreads the runs out. The score is the fall in a
    Gaussian process's posterior variance, summed over a sample of reference points.
    """

    def __init__(self, coding: Coding, points: Floats) -> None:
        self._coding, self._posterior = coding, Posterior.before_any_run(coding)
        self._reference_points = coding.of(points[:_REFERENCE_POINTS])

    def worth(self, points: Floats, exploration: float) -> Floats:
        inputs, posterior = self._coding.of(points), self._posterior
        shared = squared_norms(posterior.covariance(inputs, self._reference_points))
        return shared / (posterior.at(inputs)[1] ** 2 + posterior.kernel.noise)

    def add_pending(self, points: Floats) -> None:
        unsurprising = np.zeros((len(points), 1))
        self._posterior = self._posterior.with_pending(self._coding.of(points), unsurprising)


class ExpectedImprovement(Acquisition):
    """The expected improvement of a run on the best so far, as an acquisition function.

    The best so far is the highest posterior mean among the runs, since the highest result is partly
    luck. The value is averaged over simulated results of the pending runs. It is then multiplied by
    1 − σ/√(σ² + s²), which discounts points whose posterior standard deviation s is small beside
    the noise σ.
    """

    def __init__(self, surrogates: Sequence[Surrogate], random: np.random.Generator) -> None:
        self._surrogates, self._random, self._coding = surrogates, random, surrogates[0].coding
        self._posteriors = [each.posterior for each in surrogates]
        goals, runs = [each.goal for each in surrogates], surrogates[0].points
        self.merit = merit_of_several(goals, [each.responses for each in surrogates])
        """Rates each response's values, in its own units."""
        self._sign = {"max": 1, "min": -1}.get(str(goals[0])) if len(goals) == 1 else None
        self._draws = self._normal(len(goals), _FANTASIES * _DRAWS).reshape(-1, _FANTASIES, _DRAWS)
        merits = self.merit([each.means(runs) for each in surrogates])
        self._softness = _SOFTNESS * (float(np.ptp(merits)) or 1.0)
        self.leaders = runs[np.argsort(-merits, kind="stable")[:_LEADERS]]
        """The runs that are believed best, the best first."""
        self._rivals = self._coding.of(self.leaders)
        self._best = self._best_of_each_fantasy()

    def worth(self, points: Floats, exploration: float) -> Floats:
        inputs = self._coding.of(points)
        beliefs = [posterior.at(inputs) for posterior in self._posteriors]
        if self._sign:
            means, errors = beliefs[0]
            leads = (self._sign * means - self._best) / (exploration * errors[:, None])
            gains = leads * ndtr(leads) + np.exp(-(leads**2) / 2) / math.sqrt(2 * math.pi)
            improvements = errors * np.maximum(gains, 0).mean(axis=1)
        else:
            drawn = [
                means[..., None] + exploration * errors[:, None, None] * draws
                for (means, errors), draws in zip(beliefs, self._draws, strict=True)
            ]
            leads = self._merit_of_warped(drawn) - self._best[:, None]
            improvements = (leads + np.hypot(leads, self._softness)).mean(axis=(1, 2)) / 2
        noise_discounts = [
            1 - np.sqrt(own.kernel.noise / (own.kernel.noise + errors**2))
            for own, (_, errors) in zip(self._posteriors, beliefs, strict=True)
        ]
        return np.asarray(improvements * np.max(noise_discounts, axis=0))

    def add_pending(self, points: Floats) -> None:
        inputs = self._coding.of(points)
        self._posteriors = [
            own.with_pending(inputs, self._normal(len(inputs), _FANTASIES))
            for own in self._posteriors
        ]
        self._rivals = np.vstack([self._rivals, inputs])
        self._best = self._best_of_each_fantasy()

    def _optimistic_scores(self, points: Floats) -> Floats:
        """Return an optimistic score for each point: the best of some posterior draws."""
        beliefs = [each.posterior.at(self._coding.of(points)) for each in self._surrogates]
        pairs = zip(beliefs, self._draws[..., 0], strict=True)
        drawn = [means + errors[:, None] * draws for (means, errors), draws in pairs]
        return np.asarray(self._merit_of_warped(drawn).max(axis=1))

    def gains_over(self, run: Floats, space: SearchSpace, history: RunsSoFar) -> Floats:
        """Return posterior draws of how much the best allowed settings improve on `run`.

        The gains are in the response's own units, or for several responses in desirability.
        """

        def optimistic_scores(points: Floats) -> Floats:
            return np.where(
                history.success_chance(self._coding, points) > 0.5,
                self._optimistic_scores(points),
                -1e300,
            )

        scores = np.concatenate(list(map(optimistic_scores, in_chunks(space.points))))
        points = space.points[largest(scores, _CONTENDERS)]
        # A sample hardly ever lands on a peak, so some of it climbs.
        starts = [space.points[largest(scores, _CLIMBERS)], space.allowed(self.leaders[:_CLIMBERS])]
        contenders = np.vstack([points, space.climbed(optimistic_scores, np.vstack(starts))])
        contenders = contenders[optimistic_scores(contenders) > -1e300]
        inputs, drawn = self._coding.of(np.vstack([run, contenders])), []
        for posterior in (each.posterior for each in self._surrogates):
            sizes, axes = np.linalg.eigh(posterior.covariance(inputs, inputs))
            shifts = axes * np.sqrt(np.maximum(sizes, 0)) @ self._normal(len(inputs), _GAIN_DRAWS)
            shifts /= np.sqrt(self._random.chisquare(TAIL_DEGREES, _GAIN_DRAWS) / TAIL_DEGREES)
            drawn.append(posterior.means(inputs)[:, None] + shifts)
        merits = self._merit_of_warped(drawn)
        if len(drawn) == 1 and not self._sign:  # minus the square of the miss
            merits = -np.sqrt(-merits)
        return np.asarray(merits.max(axis=0) - merits[0])

    def _merit_of_warped(self, warped: Sequence[Floats]) -> Floats:
        pairs = zip(self._surrogates, warped, strict=True)
        return self.merit([surrogate.in_own_units(own) for surrogate, own in pairs])

    def _best_of_each_fantasy(self) -> Floats:
        means = [posterior.at(self._rivals)[0] for posterior in self._posteriors]
        merits = self._sign * means[0] if self._sign else self._merit_of_warped(means)
        return np.asarray(merits.max(axis=0))

    def _normal(self, rows: int, columns: int) -> Floats:
        """Return standard normal draws in opposite pairs, so that each row's mean is 0."""
        half = self._random.standard_normal((rows, columns // 2))
        return np.hstack([half, -half])
