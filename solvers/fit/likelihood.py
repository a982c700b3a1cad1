"""Fits logistic, Poisson and nonlinear regressions by maximum likelihood."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from solvers.errors import CannotFit
from solvers.fit.diagnostics import explained, lack_of_fit, least_sigma, studentized
from solvers.fit.fitted import Explained, Fitted, FTest, Measurements, Noise
from solvers.fit.linear import gaussian_noise
from solvers.fit.scales import DISTRIBUTIONS
from solvers.numerics.arrays import Floats, squared_norms
from solvers.numerics.least_squares import Fit
from solvers.numerics.span import find_span
from solvers.space.nonlinear import Family

# Of a scoring step's length, in standard errors.
_AIMED_AT, _ACCEPTED = 1e-9, 1e-4
_MOST_STEPS, _MOST_HALVINGS = 200, 20
_CERTAIN = 1e-7  # a run's variance below which it says nothing of the estimates
_LEAST_VARIANCE = 1e-14
_TEST_LEVEL = 0.05  # the chance of widening the intervals of counts that scatter as they should

_SEPARATED = (
    "family: the results separate. In some group or beyond some setting every run came out 0, or "
    "every one a success, so an estimate is infinite; add runs there, drop a term, or shrink the "
    "estimates (`ridge`)."
)


@dataclass(frozen=True)
class Curve:
    """A nonlinear mean function, with starting guesses for its parameters."""

    at: Callable[[Floats], tuple[Floats, Floats]]  # from parameters to each run's μ and ∇μ
    guesses: Floats


def fit_likelihood(
    data: Measurements, family: Family, curve: Curve | None, sigma: float | None
) -> Fitted:
    """Fit a generalised linear model, or the nonlinear `curve`, by maximum likelihood.

    With no `curve`, the link is the family's canonical one. Overdispersed counts get larger
    standard errors, and a note.
    """
    with np.errstate(all="ignore"):
        likelihood = _Likelihood(data, family, curve)
        point = likelihood.maximum()
    fit = Fit(point.rows, point.rows @ point.theta + point.working, point.variances)
    runs = slice(len(data.rows))
    residuals, room = data.responses - point.means, 1 - squared_norms(fit.basis[runs])
    if family == "gaussian":
        noise = gaussian_noise(data, fit, sigma)
        return Fitted(
            "maximum_likelihood",
            fit,
            noise,
            sigma or fit.residual_sigma,
            residuals,
            studentized(fit.weighted_residuals[runs], room, noise.sigma),
            explained(data, residuals, room, fit.residual_sigma, True),
            lack_of_fit(data, fit.residual, fit.degrees_of_freedom),
        )

    noise, notes = Noise(1.0, math.inf), []
    scatter = _pearson(replace(data, groups=np.arange(len(room))), family, point.means, fit.rank)
    if scatter is not None and scatter.p_value < _TEST_LEVEL:
        noise = Noise(math.sqrt(scatter.f), scatter.df)
        notes = [
            f"The runs scatter {noise.sigma:.3g} times as widely about the model as {family} "
            "counts would, so the standard errors are that much larger."
        ]
    flat = np.full(len(room), np.average(data.responses, weights=data.weights))
    total = float(data.weights @ DISTRIBUTIONS[family].deviance(data.responses, flat))
    return Fitted(
        "maximum_likelihood",
        fit,
        noise,
        None,
        residuals,
        studentized(point.signed_roots[runs], room, noise.sigma),
        Explained(1 - np.sum(point.signed_roots[runs] ** 2) / total if total > 0 else math.nan),
        _pearson(data, family, point.means, fit.rank),
        notes=notes,
    )


def _pearson(data: Measurements, family: Family, means: Floats, rank: int) -> FTest | None:
    """Return Pearson's χ² goodness-of-fit test on the totals of repeated runs, as F = χ²/df.

    Return None if no degree of freedom is left, or if the expected counts are too small.
    """
    (observed, weights), (expected, _) = data.group_means(data.responses), data.group_means(means)
    variances = np.maximum(DISTRIBUTIONS[family].variance(expected), _LEAST_VARIANCE)
    degrees = len(weights) - rank
    if degrees <= 0 or np.mean(variances * weights) < 1:
        return None
    # One event where few are expected would swamp the sum.
    squares = (weights * (observed - expected)) ** 2 / np.maximum(variances * weights, 0.25)
    return FTest(float(squares.sum()) / degrees, degrees, math.inf)


@dataclass(frozen=True)
class _Point:
    """One iterate of a likelihood fit: parameters θ, and the model linearised around them.

    The linearisation is a weighted least-squares problem. Every array of the runs except `means`
    has extra entries at its end for any ridge prior.
    """

    theta: Floats
    means: Floats
    rows: Floats
    working: Floats  # the residuals, on the rows' scale
    variances: Floats  # of those
    signed_roots: Floats  # of each run's deviance

    @property
    def deviance(self) -> float:
        return float(self.signed_roots @ self.signed_roots)


class _Likelihood:
    def __init__(self, data: Measurements, family: Family, curve: Curve | None) -> None:
        self._data, self._curve, self._is_gaussian = data, curve, family == "gaussian"
        self._family = DISTRIBUTIONS[family]

    def maximum(self) -> _Point:
        """Return the maximum-likelihood fit, or raise `CannotFit` if it does not converge.

        A trust-region method gets near the maximum, and Fisher scoring refines it.
        """
        point = self._at(self._near_the_peak())
        for _ in range(_MOST_STEPS):
            step = Fit(point.rows, point.working, point.variances)
            scale = (step.residual_sigma or 0) + 1e6 * least_sigma(self._data) or 1e-100
            length = float(np.linalg.norm(step.scores)) / (scale if self._is_gaussian else 1)
            if not length > _AIMED_AT or (better := self._along(point, step.theta)) is None:
                break
            point = better
        self._check_finite(point, step.rank if self._curve is None else len(point.theta))
        if self._curve is not None and step.rank < len(point.theta):
            raise CannotFit(
                "mean: the fit does not converge, as the results cannot tell its parameters apart; "
                "try other guesses, more settings, or fewer parameters."
            )
        if length > _ACCEPTED or self._runs_away(point.theta, step.theta):
            field = "family" if self._curve is None else "mean"
            raise CannotFit(
                f"{field}: the fit does not converge; try other parameters, or a model that "
                "follows the results' shape."
            )
        return point

    def _near_the_peak(self) -> Floats:
        from scipy.optimize import least_squares  # slow to load

        data = self._data
        if self._curve is None:
            start = Fit(data.rows, self._family.start(data.responses, data.weights)).theta
        else:
            start = self._curve.guesses
        if not (first := self._at(start)).deviance < math.inf:
            raise CannotFit("parameters: under these guesses, some run's result is impossible.")
        unit = math.sqrt(first.deviance) or 1.0

        def slopes(theta: Floats) -> Floats:
            point = self._at(theta)
            roots, fisher = point.signed_roots, 1 / np.sqrt(point.variances)
            rates = np.where(np.abs(roots) > 1e-5, point.working * fisher**2 / roots, fisher)
            return np.asarray(-point.rows * rates[:, None] / unit)

        found = least_squares(  # type: ignore[operator]  # the stubs name a module so
            lambda theta: self._at(theta).signed_roots / unit,
            start,
            slopes,
            x_scale="jac",
            ftol=1e-4 if self._curve is None else 1e-12,
            gtol=1e-14,
            max_nfev=5 * _MOST_STEPS,
        )
        return np.asarray(found.x)

    def _runs_away(self, theta: Floats, step: Floats) -> bool:
        """Whether a parameter is diverging: over 1,000 times its guess, and still changing.

        For example, a dose-response curve's ED50 diverges if the results lie on a straight line.
        """
        guesses = 0 * theta if self._curve is None else np.abs(self._curve.guesses)
        is_far = (guesses > 0) & (np.abs(theta) > 1000 * guesses)
        return bool((is_far & (np.abs(step) > 0.01 * np.abs(theta))).any())

    def _along(self, point: _Point, step: Floats) -> _Point | None:
        """Do a line search: halve `step` until the deviance does not rise, and return that point.

        Return None if every length that is tried raises the deviance.
        """
        for halvings in range(_MOST_HALVINGS):
            moved = self._at(point.theta + step / 2**halvings)
            if moved.deviance <= point.deviance * (1 + 1e-13):
                return moved
        return None

    def _at(self, theta: Floats) -> _Point:
        data, family = self._data, self._family
        if self._curve is None:
            means, rows = family.mean(data.rows @ theta), data.rows
        else:
            means, rows = self._curve.at(theta)
        variances = np.maximum(family.variance(means), _LEAST_VARIANCE)
        slopes = variances if self._curve is None else 1
        roots = np.sqrt(np.maximum(data.weights * family.deviance(data.responses, means), 0))
        point = _Point(
            theta,
            means,
            rows,
            (data.responses - means) / slopes,
            variances / (slopes**2 * data.weights),
            np.where(np.isfinite(rows).all(), np.copysign(roots, data.responses - means), np.inf),
        )
        if data.prior is None:
            return point
        # A curve's parameters are drawn towards their guesses.
        pull = data.prior @ ((0 if self._curve is None else self._curve.guesses) - theta)
        return replace(
            point,
            rows=np.vstack([rows, data.prior]),
            working=np.append(point.working, pull),
            variances=np.append(point.variances, np.ones(len(pull))),
            signed_roots=np.append(point.signed_roots, pull),
        )

    def _check_finite(self, point: _Point, rank: int) -> None:
        """Raise `CannotFit` if the data are separated, so that some estimate would be infinite.

        That is so if a coefficient rests only on runs whose fitted variance is nearly 0, as at a
        probability of 0 or 1.
        """
        in_doubt = self._family.variance(point.means) * self._data.weights > _CERTAIN
        if self._is_gaussian or in_doubt.all():
            return
        rows = np.delete(point.rows, np.flatnonzero(~in_doubt), axis=0)
        if not rows.any() or find_span(rows).rank < rank:
            raise CannotFit(_SEPARATED)
