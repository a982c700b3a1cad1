"""Fits linear models by least squares, with Lenth's method for saturated designs."""

import math

import numpy as np
from scipy.special import chdtrc, fdtrc

from solvers.fit.diagnostics import explained, lack_of_fit, least_sigma, studentized
from solvers.fit.fitted import UNKNOWN, Fitted, Measurements, Noise
from solvers.numerics.arrays import squared_norms
from solvers.numerics.least_squares import Fit

_INTERCEPT_LEVEL = 1e-3  # the chance of refusing a fit that truly has no intercept
_ROUNDING = 1e-9
_FEWEST_EFFECTS = 7
_MOST_CORRELATION = 0.1  # settings that came out a little off leave a design as good as orthogonal


def fit_linear(data: Measurements, sigma: float | None, is_blocked: bool = False) -> Fitted:
    """Fit a linear model by weighted least squares.

    The noise is `sigma` if that is given, and otherwise comes from the residuals. With no residual
    degrees of freedom and no blocks, Lenth's method is tried.
    """
    fit = data.least_squares(data.rows, data.responses, 1 / data.weights)
    noise = gaussian_noise(data, fit, sigma)
    lenth = _lenths_noise(data, fit) if noise is UNKNOWN and not is_blocked else None
    runs = slice(len(data.rows))
    weighted, room = fit.weighted_residuals[runs], 1 - squared_norms(fit.basis[runs])
    residuals = weighted / np.sqrt(data.weights)
    return Fitted(
        "lenth" if lenth else "least_squares",
        fit,
        lenth or noise,
        sigma or fit.residual_sigma,
        residuals,
        studentized(weighted, room, noise.sigma),
        explained(data, residuals, room, fit.residual_sigma, spans_constant(data, fit)),
        lack_of_fit(data, fit.residual, fit.degrees_of_freedom),
        fit,
    )


def gaussian_noise(data: Measurements, fit: Fit, sigma: float | None) -> Noise:
    """Return a fit's noise level: `sigma` if given, else from the residuals, else `UNKNOWN`."""
    if sigma is not None:
        return Noise(sigma, math.inf)
    if fit.residual_sigma is None:
        return UNKNOWN
    return Noise(max(fit.residual_sigma, least_sigma(data)), fit.degrees_of_freedom)


def spans_constant(data: Measurements, fit: Fit) -> bool:
    """Whether the model's columns span a constant, as they do with an intercept or a mixture.

    A small error is tolerated, since a mixture's thirds may be written as 0.33.
    """
    ones = np.sqrt(data.weights / data.weights.sum())
    return bool(np.linalg.norm(fit.basis[: len(ones)].T @ ones) > 1 - 1e-4)


def lacks_intercept(data: Measurements, sigma: float | None) -> bool:
    """Whether adding an intercept improves the fit significantly, by an F test at level 0.001."""
    rows, responses, variances = data.rows, data.responses, 1 / data.weights
    fit = Fit(rows, responses, variances)
    wider = Fit(np.column_stack([np.ones(len(rows)), rows]), responses, variances)
    size = float(np.abs(responses / np.sqrt(variances)).max())
    if wider.rank == fit.rank or fit.residual <= _ROUNDING * size:
        return False
    explained = max(1 - (wider.residual / fit.residual) ** 2, 0)
    if sigma is not None:
        return bool(chdtrc(1, explained * min(fit.residual / sigma, 1e100) ** 2) < _INTERCEPT_LEVEL)
    degrees = wider.degrees_of_freedom
    ratio = degrees * explained / max(1 - explained, 1e-100)
    return degrees > 0 and bool(fdtrc(1, degrees, ratio) < _INTERCEPT_LEVEL)


def _lenths_noise(data: Measurements, fit: Fit) -> Noise | None:
    """Estimate the noise of a saturated design from its small effects, by Lenth's method.

    The pseudo standard error is 1.5 times the median absolute effect, after dropping effects above
    3.75 times the median of them all. With m effects, it has m/3 degrees of freedom. Return None if
    the method does not apply, as when the effects are too few or are correlated.
    """
    varies = np.ptp(data.rows, axis=0) > 0
    if fit.rank < len(varies) or varies.sum() < _FEWEST_EFFECTS or varies.all():
        return None
    errors = np.sqrt(squared_norms(fit.covariance_root[varies]))
    root = fit.covariance_root[varies] / errors[:, None]
    if np.abs(root @ root.T - np.eye(len(root))).max() > _MOST_CORRELATION:
        return None
    sizes = np.abs(fit.theta[varies]) / errors
    small = sizes[sizes <= 2.5 * 1.5 * np.median(sizes)]
    sigma = 1.5 * float(np.median(small))
    return Noise(sigma, len(sizes) / 3) if sigma > least_sigma(data) else None
