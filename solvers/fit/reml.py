"""Estimates the variances of a mixed model's random terms, by restricted maximum likelihood (REML).

The responses y have covariance σ²·V, with V = I + Σ ηₖ·ZₖZₖᵀ. Zₖ has an indicator column for each
group of term k, and ηₖ is that term's variance divided by σ². X is the model matrix, ν the residual
degrees of freedom, and P = V⁻¹ − V⁻¹X·(XᵀV⁻¹X)⁻¹·XᵀV⁻¹. Weighted runs are first multiplied by the
square roots of their weights.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.linalg import block_diag, cho_factor, cho_solve

from solvers.numerics.arrays import Flags, Floats, Ints
from solvers.numerics.linalg import qr_triangle
from solvers.space.blocks import Blocking

# Of log(1 + η·n), for the first term's largest group.
_LOWEST, _HIGHEST, _GRID_STEP = -9.0, 36.0, 2.0
_HIGHEST_OTHER = 1e10  # beyond, the other terms' matrix has no digits left
_MOST_STEPS, _MOST_HALVINGS = 100, 12
_ROUNDING = 1e-9


class Groupings:
    """How each random term of a mixed model, such as blocks or plots, groups the runs.

    The term with the most groups comes first. It is handled through group sums, and only the other
    terms get indicator columns.
    """

    def __init__(self, groups: Sequence[Ints], weights: Floats) -> None:
        self.groups, self.weights, self.roots = groups, weights, np.sqrt(weights)[:, None]
        self.sizes = np.bincount(groups[0], weights).astype(float)
        """The total weight in each of the first term's groups."""
        self.counts = [int(own.max()) + 1 for own in groups[1:]]
        marks = (own[:, None] == np.arange(own.max() + 1) for own in groups[1:])
        self.marks: Floats = np.hstack([self.roots[:, :0], *marks]) * self.roots
        """The other terms' Z, side by side."""

    def whitened_by_first(self, ratio: float | None, rows: Floats) -> Floats:
        """Remove from the rows the correlation that the first random term causes between runs.

        `ratio` is that term's variance divided by the noise variance. With None, the term is
        treated as fixed, and its groups' means are subtracted.
        """
        return Blocking(self.groups[0], ratio).whitened(rows / self.roots, self.weights)

    def sums(self, term: int, rows: Floats) -> Floats:
        """Return the rows' weighted sums within each group of a random term: Zₖᵀ·rows."""
        return Blocking(self.groups[term], None).sums(rows * self.roots)


@dataclass(frozen=True)
class RemlPoint:
    """The REML deviance at given variance ratios, with what its gradient and information need."""

    ratios: Floats
    deviance: float  # log|V| + log|XᵀV⁻¹X| + ν·log yᵀPy; or, with σ known, + yᵀPy/σ²
    squares: float  # yᵀPy
    term_squares: Floats  # ‖ZₖᵀPy‖²
    traces: Floats  # tₖ = tr ZₖᵀPZₖ
    information: Floats  # ‖ZⱼᵀPZₖ‖² − tⱼtₖ/ν


class RestrictedLikelihood:
    """The restricted (REML) likelihood of a mixed model, as a function of its variance ratios.

    A ratio is a random term's variance divided by the noise variance. It may be negative, as long
    as the residuals' covariance stays positive definite. For speed, the data are reduced once to
    their parts within and between the groups of the first term.
    """

    def __init__(
        self, groupings: Groupings, basis: Floats, residuals: Floats, degrees: float
    ) -> None:
        """Set up the likelihood from a fit of the same model with no random terms.

        `basis` is an orthonormal basis of its model matrix, and `residuals` are divided by its
        noise level σ. In both, the rows of any ridge prior come last. `degrees` is the residual
        degrees of freedom, or ∞ if σ is known.
        """
        runs, self._rank, self._degrees = len(groupings.weights), basis.shape[1], degrees
        marks = np.pad(groupings.marks, ((0, len(basis) - runs), (0, 0)))
        own, prior = np.split(np.column_stack([basis, marks, residuals]), [runs])
        self._within = qr_triangle(groupings.whitened_by_first(None, own), prior)
        self._between = groupings.sums(0, own) / np.sqrt(groupings.sizes)[:, None]
        self._sizes, self._counts, self._runs = groupings.sizes, groupings.counts, runs
        self._highest = np.full(len(groupings.groups), _HIGHEST_OTHER)
        self._highest[0] = math.expm1(_HIGHEST) / self._sizes.max()
        self.is_separable = self._separable(groupings)
        """For each term, whether the runs can tell its variance from σ and the earlier terms'."""

    def likeliest(self) -> RemlPoint:
        """Maximise the likelihood over variance ratios of 0 or more.

        A ratio that the runs cannot determine is taken to be 1. A grid is tried first, since the
        likelihood can have two peaks, or be greatest at an end.
        """
        grid = np.expm1(np.arange(0, _HIGHEST + 1, _GRID_STEP)) / self._sizes.max()
        starts = (np.where(self.is_separable, np.minimum(r, self._highest), 1) for r in grid)
        best = min(starts, key=self._deviance)
        return self._climb(self.at(best), np.zeros(len(best)))

    def likeliest_of_either_sign(self, start: RemlPoint) -> RemlPoint:
        """Maximise the likelihood from `start`, allowing negative variance ratios."""
        lowest = np.full(len(start.ratios), -np.inf)
        lowest[0] = math.expm1(_LOWEST) / self._sizes.max()
        return self._climb(start, lowest)

    def within_groups(self) -> tuple[float, int]:
        """Return the residuals' norm and degrees of freedom if every group were a fixed effect."""
        axes, singular, _ = np.linalg.svd(self._within[:, :-1], full_matrices=False)
        axes, responses = axes[:, singular > 1e-7], self._within[:, -1]
        residual = float(np.linalg.norm(responses - axes @ (axes.T @ responses)))
        return residual, self._runs - len(self._sizes) - axes.shape[1]

    def at(self, ratios: Floats) -> RemlPoint:
        """Evaluate the REML deviance, and what its derivatives need, at these variance ratios."""
        growth, rank = 1 + ratios[0] * self._sizes, self._rank
        axes, triangle = np.linalg.qr(self._stacked(growth))
        deviance, inverse = self._solve(ratios, triangle)
        marks, residuals = triangle[rank:, rank:-1], triangle[rank:, -1]
        # The first term's ZᵀPZ is diag(diagonal) − mixed·loadingsᵀ.
        diagonal = self._sizes / growth
        loadings = axes[len(self._within) :] * np.sqrt(diagonal)[:, None]
        mixed = loadings @ block_diag(np.eye(rank), np.eye(len(inverse)) - inverse)
        own, small = np.vecdot(mixed, loadings), mixed.T @ loadings
        every = [loadings[:, rank:], *(marks.T[span] for span in self._spans())]
        others = [inverse @ part.T for part in every[1:]]
        products = np.zeros((len(every), len(every)))
        products[0, 0] = diagonal @ (diagonal - 2 * own) + np.vdot(small, small.T)
        for k, solved in enumerate(others, 1):
            products[k] = products[:, k] = [np.sum((part @ solved) ** 2) for part in every]
        traces = np.array([np.sum(diagonal - own), *map(np.vdot, every[1:], (s.T for s in others))])
        left = inverse @ residuals
        return RemlPoint(
            ratios,
            deviance,
            float(residuals @ left),
            np.array([np.sum((part @ left) ** 2) for part in every]),
            traces,
            products - np.outer(traces, traces) / self._degrees,
        )

    def _spans(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(np.cumsum([0, *self._counts]).tolist())]

    def _stacked(self, growth: Floats) -> Floats:
        return np.vstack([self._within, self._between / np.sqrt(growth)[:, None]])

    def _solve(self, ratios: Floats, triangle: Floats) -> tuple[float, Floats]:
        """Return the REML deviance at these variance ratios, and an inverse covariance matrix.

        `triangle` is the R of a QR factorisation of the data, decorrelated for the first random
        term. The covariance is that of its rows below the model's, which hold the residuals.
        """
        rank = self._rank
        marks, residuals = triangle[rank:, rank:-1], triangle[rank:, -1]
        unit = np.eye(len(marks))
        factor = cho_factor(unit + marks * np.repeat(ratios[1:], self._counts) @ marks.T)
        inverse = np.asarray(cho_solve(factor, unit), dtype=float)
        squares = max(float(residuals @ inverse @ residuals), 1e-300)
        misfit = squares if self._degrees == math.inf else self._degrees * math.log(squares)
        pivots = np.abs(np.append(triangle.diagonal()[:rank], factor[0].diagonal()))
        volume = np.log1p(ratios[0] * self._sizes).sum() + 2 * np.log(pivots + 1e-150).sum()
        return float(volume) + misfit, inverse

    def _deviance(self, ratios: Floats) -> float:
        try:
            return self._solve(ratios, qr_triangle(self._stacked(1 + ratios[0] * self._sizes)))[0]
        except np.linalg.LinAlgError:
            return math.inf

    def _separable(self, groupings: Groupings) -> Flags:
        """Return a mask of the random terms whose variance the runs can estimate.

        A term fails if its variance cannot be told apart from the noise's and the earlier terms'.
        """
        information = self.at(np.zeros(len(groupings.groups))).information
        is_separable = np.zeros(len(information), dtype=bool)
        for term, groups in enumerate(groupings.groups):
            own = information[term]
            if own[term] > _ROUNDING * np.sum(np.bincount(groups, groupings.weights) ** 2):
                is_separable[term] = True
                information = information - np.outer(own, own) / own[term]
        return is_separable

    def _climb(self, point: RemlPoint, lowest: Floats) -> RemlPoint:
        """Maximise the REML likelihood from `point` by Fisher scoring, and return the maximum.

        The variance ratios stay at or above `lowest`. In a balanced design, one step is exact.
        """
        for _ in range(_MOST_STEPS):
            step = self._step(point, lowest)
            for halvings in range(_MOST_HALVINGS):
                ratios = np.clip(point.ratios + step / 2**halvings, lowest, self._highest)
                if (deviance := self._deviance(ratios)) < point.deviance:
                    break
            else:
                return point
            gain, point = point.deviance - deviance, self.at(ratios)
            if gain < 1e-13 * (1 + abs(deviance)):
                break
        return point

    def _step(self, point: RemlPoint, lowest: Floats) -> Floats:
        """Return one Fisher-scoring step for the variance ratios, from `point`.

        A ratio is held if the runs cannot estimate it, or if it is at `lowest` and would fall.
        """
        is_known = self._degrees == math.inf
        variance = 1.0 if is_known else point.squares / self._degrees
        slopes = point.term_squares - variance * point.traces
        is_free, step = self.is_separable.copy(), np.zeros(len(slopes))
        is_free &= (point.ratios > lowest) | (slopes > 0)
        while is_free.any() and variance > 0:
            step[:] = 0
            step[is_free] = scaled_inverse(point.information[is_free][:, is_free]) @ slopes[is_free]
            if not (is_stuck := is_free & (point.ratios <= lowest) & (step < 0)).any():
                new_variance = variance - point.traces @ step / self._degrees
                return step / max(float(new_variance), 1e-3 * variance)
            is_free &= ~is_stuck
        return 0 * step


def scaled_inverse(information: Floats) -> Floats:
    """Return the inverse of a matrix whose rows may differ in size by many powers of ten."""
    roots = np.sqrt(np.maximum(information.diagonal(), 1e-150))
    sizes = np.outer(roots, roots)
    return np.asarray(np.linalg.pinv(information / sizes, hermitian=True) / sizes)
