"""Linear models with random terms, nested or crossed: blocks, plots and subplots.

The notation is that of `reml.py`.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from solvers.fit.diagnostics import explained, lack_of_fit, least_sigma, studentized
from solvers.fit.fitted import Fitted, Measurements, Noise
from solvers.fit.linear import fit_linear, gaussian_noise, spans_constant
from solvers.fit.reml import Groupings, RemlPoint, RestrictedLikelihood, scaled_inverse
from solvers.numerics.arrays import Flags, Floats, Ints, squared_norms
from solvers.numerics.linalg import qr_triangle

_FEWEST_DEGREES = 0.9


class Whitener:
    """Decorrelates runs that share random effects, so that least squares applies to them.

    It multiplies by a whitening matrix W with WᵀW = V⁻¹, where σ²·V is the runs' covariance matrix.
    """

    def __init__(self, groupings: Groupings, ratios: Floats) -> None:
        self.groupings, self.ratios = groupings, ratios
        others = self._first(groupings.marks) * np.sqrt(np.repeat(ratios[1:], groupings.counts))
        self._axes, singular, _ = np.linalg.svd(others, full_matrices=False)
        self._kept = 1 / np.sqrt(1 + singular**2)

    def whitened(self, rows: Floats) -> Floats:
        """Multiply rows, one for each run, by the whitening matrix, which decorrelates the runs."""
        return self._others(self._first(rows))

    def transposed(self, rows: Floats) -> Floats:
        """Apply the transpose of the whitening matrix: Wᵀ·rows."""
        return self._first(self._others(rows))

    def diagonal(self) -> Floats:
        """Return the diagonal of V⁻¹, the inverse of the runs' relative covariance."""
        ratio, groupings = self.ratios[0], self.groupings
        first = ratio * groupings.weights / (1 + ratio * groupings.sizes[groupings.groups[0]])
        return np.asarray(1 - first - self._first(self._axes) ** 2 @ (1 - self._kept**2))

    def _first(self, rows: Floats) -> Floats:
        return self.groupings.whitened_by_first(self.ratios[0], rows) if rows.size else rows

    def _others(self, rows: Floats) -> Floats:
        if not len(self._kept):
            return rows
        return np.asarray(rows - self._axes * (1 - self._kept) @ (self._axes.T @ rows))


@dataclass(frozen=True)
class BlockNoise(Noise):
    """The standard errors of a mixed model, with Satterthwaite's degrees of freedom.

    An estimate's df satisfy 1/df = 1/ν + gᵀJ⁻¹g, with g = r − t/ν. Here ν is the residual df, J is
    REML's expected information about the variance ratios η, r is the gradient of the estimate's log
    variance in η, and t is `RemlPoint.traces`.
    """

    loadings: list[Floats]  # each term's G, with r = ‖Ga‖²/‖a‖²
    mean_rates: Floats  # t/ν
    inverse: Floats  # J⁻¹, on the separable terms
    blind: Floats  # as columns, the changes of η that the runs cannot see
    shortfalls: Floats  # how far each η is from the one that the fit was whitened with
    held: "BlockNoise | None"  # the same with every η held at 0 or above, if that differs

    @classmethod
    def of(
        cls,
        noise: Noise,
        basis: Floats,
        whitener: Whitener,
        point: RemlPoint,
        is_separable: Flags,
        held: "BlockNoise | None" = None,
    ) -> "BlockNoise":
        """Build a mixed model's standard errors from REML's results at some variance ratios.

        `basis` is an orthonormal basis of the model matrix after `whitener` has whitened it.
        """
        groupings, information = whitener.groupings, point.information
        spread = whitener.transposed(basis[: len(groupings.weights)])
        loadings = [qr_triangle(groupings.sums(k, spread)) for k in range(len(information))]
        inverse, among = np.zeros_like(information), np.ix_(is_separable, is_separable)
        inverse[among] = scaled_inverse(information[among])
        blind = (np.eye(len(inverse)) - inverse @ information)[:, ~is_separable]
        rates, shortfalls = point.traces / noise.degrees, point.ratios - whitener.ratios
        return cls(noise.sigma, noise.degrees, loadings, rates, inverse, blind, shortfalls, held)

    def errors(self, whitened: Floats) -> tuple[Floats, Floats]:
        norms = squared_norms(whitened)
        rates = np.column_stack([squared_norms(whitened @ own.T) for own in self.loadings])
        rates /= np.maximum(norms, 1e-300)[:, None]
        changes = 1 + rates @ self.shortfalls
        with np.errstate(divide="ignore", invalid="ignore"):
            gaps = rates / changes[:, None] - self.mean_rates
            degrees = 1 / (1 / self.degrees + np.vecdot(gaps @ self.inverse, gaps))
            errors = self.sigma * np.sqrt(norms * changes)
        is_unknown = (np.abs(gaps @ self.blind) > 1e-7).any(axis=1)
        if self.held is not None:
            # Negative variances can cancel the rest of an estimate's, as in a Latin square.
            is_sound = (changes > 0) & (degrees > _FEWEST_DEGREES)
            errors, degrees = np.where(is_sound, (errors, degrees), self.held.errors(whitened))
        return np.where(is_unknown, np.nan, errors), np.where(is_unknown, np.nan, degrees)

    def relative_covariance(self, whitened: Floats) -> Floats:
        covariance = whitened @ whitened.T
        if self.held is None:
            return covariance
        parts = zip(self.shortfalls, (whitened @ own.T for own in self.loadings), strict=True)
        changed = covariance + sum(shortfall * (part @ part.T) for shortfall, part in parts)
        if len(changed) and np.linalg.eigvalsh(changed)[0] < -1e-9 * changed.trace():
            return np.asarray(covariance * (self.held.sigma / self.sigma) ** 2)
        return np.asarray(changed)


def fit_mixed(data: Measurements, terms: Mapping[str, Ints], sigma: float | None) -> Fitted:
    """Fit a linear mixed model by REML, with a random intercept for each grouping in `terms`.

    The coefficients are estimated with every variance component at 0 or above. Their standard
    errors allow negative components, which keeps the tests of a balanced design exact.
    """
    plain = fit_linear(data, sigma, is_blocked=True)
    if math.isnan(plain.noise.sigma):
        return plain
    names = sorted(terms, key=lambda name: -terms[name].max())
    groupings = Groupings([terms[name] for name in names], data.weights)
    unit, runs = plain.noise.sigma or 1.0, slice(len(data.rows))
    likelihood = RestrictedLikelihood(
        groupings, plain.fit.basis, plain.fit.weighted_residuals / unit, plain.noise.degrees
    )
    point, is_separable = likelihood.likeliest(), likelihood.is_separable
    whitener = Whitener(groupings, point.ratios)
    both = whitener.whitened(np.column_stack([data.rows, data.responses]) * groupings.roots)
    fit = data.least_squares(both[:, :-1], both[:, -1], None)
    noise = BlockNoise.of(
        gaussian_noise(data, fit, sigma), fit.basis, whitener, point, is_separable
    )
    knows_sigma = bool((np.abs(noise.mean_rates @ noise.blind) < 1e-6).all())
    if not point.ratios.all():
        free = likelihood.likeliest_of_either_sign(point)
        spread = sigma or max(unit * math.sqrt(free.squares / noise.degrees), least_sigma(data))
        own = Noise(spread, noise.degrees)
        noise = BlockNoise.of(own, fit.basis, whitener, free, is_separable, noise)

    # V⁻¹(y − Xθ) is what is left after the groups' own predicted levels.
    scale = sigma or fit.residual_sigma or 0.0
    weighted = whitener.transposed(fit.weighted_residuals[runs, None])[:, 0]
    room = whitener.diagonal() - squared_norms(whitener.transposed(fit.basis[runs]))
    residuals, (within, degrees) = weighted / groupings.roots[:, 0], likelihood.within_groups()
    deviations = [
        scale * math.sqrt(ratio) if is_known else None
        for ratio, is_known in zip(point.ratios, is_separable, strict=True)
    ]
    return Fitted(
        "reml",
        fit,
        noise,
        scale if knows_sigma else None,
        residuals,
        studentized(weighted, room, max(scale, least_sigma(data))),
        explained(data, residuals, room, fit.residual_sigma, spans_constant(data, plain.fit)),
        lack_of_fit(data, within * unit, degrees),
        plain.fit,
        {name: deviations[names.index(name)] for name in terms},
    )
