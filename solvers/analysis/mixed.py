"""Random blocks and split plots: Var(y) = σ²·V with V = I + η·ZZᵀ, fitted by REML."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from solvers.analysis.diagnostics import lack_of_fit, least_sigma, r_squared, studentized
from solvers.analysis.fitted import Fitted, Measurements
from solvers.analysis.least_squares import Fit, Regressors
from solvers.analysis.linear import fit_linear, gaussian_noise, spans_constant
from solvers.analysis.noise import Noise
from solvers.numerics.arrays import Floats, Ints, squared_norms
from solvers.numerics.linalg import compressed
from solvers.space.blocks import Blocking

# Of log(1 + η·n) for the largest block.
_LOWEST, _HIGHEST, _GRID_STEP = -9.0, 36.0, 1.5
_ROUNDING = 1e-9


@dataclass(frozen=True)
class BlockNoise(Noise):
    """With Satterthwaite's degrees of freedom, from the expected information of REML.

    P = V⁻¹ − V⁻¹X·M⁻¹·XᵀV⁻¹ leaves ν degrees. If r is the rate at which an estimate's log variance
    grows with η, then 1/df = 1/ν + (r − t₁/ν)²/(t₂ − t₁²/ν), where tₖ = tr (ZᵀPZ)ᵏ.
    """

    loadings: Floats  # G, with r = ‖Ga‖²/‖a‖²
    mean_rate: float  # t₁/ν
    information: float  # t₂ − t₁²/ν, which is 0 if the runs cannot tell η from σ
    shortfall: float = 0.0  # how far η is below the one that the fit was whitened with

    @classmethod
    def of(cls, noise: Noise, whitened: Regressors, blocking: Blocking) -> "BlockNoise":
        """ZᵀPZ = diag(n/(1 + ηn)) − GGᵀ, for blocks of n runs."""
        growth = 1 + (blocking.ratio or 0) * blocking.sizes
        loadings = blocking.sums(whitened.basis) / np.sqrt(growth)[:, None]
        diagonal, own = blocking.sizes / growth, squared_norms(loadings)
        loadings = compressed(loadings)
        first = float(np.sum(diagonal - own))
        second = float(diagonal @ (diagonal - 2 * own) + np.sum((loadings.T @ loadings) ** 2))
        information = second - first**2 / noise.degrees
        is_informed = information > _ROUNDING * float(diagonal @ diagonal)
        rate = first / noise.degrees
        return cls(noise.sigma, noise.degrees, loadings, rate, information * is_informed)

    def errors(self, whitened: Floats) -> tuple[Floats, Floats]:
        norms = squared_norms(whitened)
        rates = squared_norms(whitened @ self.loadings.T) / np.maximum(norms, 1e-300)
        changes = 1 + self.shortfall * rates
        gaps = rates / changes - self.mean_rate
        if self.information:
            unsure = gaps**2 / self.information
        else:
            unsure = np.where(np.abs(gaps) < 1e-6, 0.0, np.nan)
        with np.errstate(divide="ignore"):
            degrees = 1 / (1 / self.degrees + unsure)
        return np.where(np.isnan(degrees), np.nan, self.sigma * np.sqrt(norms * changes)), degrees

    def relative_covariance(self, whitened: Floats) -> Floats:
        between = whitened @ self.loadings.T
        return np.asarray(whitened @ whitened.T + self.shortfall * (between @ between.T))


def fit_mixed(data: Measurements, blocks: Ints, sigma: float | None) -> Fitted:
    """The estimates take η ≥ 0, and their errors the η that is likeliest whatever its sign.

    That keeps a balanced design's tests exact. Held at 0, a few plots would pass for many runs.
    """
    plain = fit_linear(data, sigma, is_blocked=True)
    if math.isnan(plain.noise.sigma):
        return plain

    def fitted_at(ratio: float) -> tuple[Fit, BlockNoise]:
        blocking = Blocking(blocks, ratio)
        both = blocking.whitened(np.column_stack([data.rows, data.responses]))
        fit = Fit(both[:, :-1], both[:, -1])
        return fit, BlockNoise.of(gaussian_noise(data, fit, sigma), fit, blocking)

    strata, ratio = _Strata(data, plain.fit, blocks, sigma), 1.0
    fit, noise = fitted_at(ratio)
    is_separable = noise.information > 0
    if is_separable:
        ratio = strata.likeliest_ratio(0, _HIGHEST)
        fit, noise = fitted_at(ratio)
    if not ratio:
        below = strata.likeliest_ratio(_LOWEST, 0)
        noise = replace(fitted_at(below)[1], loadings=noise.loadings, shortfall=below)

    # V⁻¹(y − Xθ) is what is left after the blocks' own predicted levels.
    blocking, scale = Blocking(blocks, ratio), sigma or fit.residual_sigma or 0.0
    residuals = blocking.whitened(fit.weighted_residuals[:, None])[:, 0]
    room = 1 - blocking.shares - squared_norms(blocking.whitened(fit.basis))
    return Fitted(
        "reml",
        fit,
        noise,
        scale if is_separable or noise.mean_rate < 1e-6 else None,
        residuals,
        studentized(residuals, room, max(scale, least_sigma(data))),
        r_squared(data, residuals, spans_constant(data, plain.fit)),
        lack_of_fit(data, *strata.within_blocks()),
        scale * math.sqrt(ratio) if is_separable else None,
    )


class _Strata:
    """The runs' parts within and between blocks, from which any η's likelihood follows quickly."""

    def __init__(self, data: Measurements, plain: Fit, blocks: Ints, sigma: float | None) -> None:
        fixed = Blocking(blocks, None)
        self._unit = sigma or plain.residual_sigma or 1.0
        both = np.column_stack([plain.basis, plain.weighted_residuals / self._unit])
        self._within = compressed(fixed.whitened(both))
        self._between = fixed.sums(both) / np.sqrt(fixed.sizes)[:, None]
        self._sizes, self._runs = fixed.sizes, len(blocks)
        self._degrees = None if sigma else plain.degrees_of_freedom

    def likeliest_ratio(self, low: float, high: float) -> float:
        largest = int(self._sizes.max())
        best = _least(lambda at: self._deviance(math.expm1(at) / largest), low, high)
        return math.expm1(best) / largest

    def within_blocks(self) -> tuple[float, int]:
        """√RSS and its degrees of freedom, were each block given a level of its own."""
        axes, singular, _ = np.linalg.svd(self._within[:, :-1], full_matrices=False)
        axes, responses = axes[:, singular > 1e-7], self._within[:, -1]
        residual = float(np.linalg.norm(responses - axes @ (axes.T @ responses)))
        return residual * self._unit, self._runs - len(self._sizes) - axes.shape[1]

    def _deviance(self, ratio: float) -> float:
        """log|V| + log|XᵀV⁻¹X| + ν·log yᵀPy; or, with σ known, + yᵀPy/σ²."""
        growth = 1 + ratio * self._sizes
        triangle = compressed(self._within, self._between / np.sqrt(growth)[:, None])
        squares = np.maximum(triangle.diagonal() ** 2, 1e-300)
        rank = self._between.shape[1] - 1
        left = max(float(squares[rank:].sum()), 1e-300)
        misfit = left if self._degrees is None else self._degrees * math.log(left)
        return float(np.log(growth).sum() + np.log(squares[:rank]).sum()) + misfit


def _least(function: Callable[[float], float], low: float, high: float) -> float:
    """A grid comes first, since the likelihood can have two peaks, or be greatest at an end."""
    from scipy.optimize import fminbound  # slow to load

    coarse = min(np.arange(low, high + _GRID_STEP / 2, _GRID_STEP).tolist(), key=function)
    bounds = max(coarse - _GRID_STEP, low), min(coarse + _GRID_STEP, high)
    fine = fminbound(function, *bounds, xtol=1e-8)
    return float(fine) if function(float(fine)) < function(coarse) - _ROUNDING else float(coarse)
