"""What goes into a regression of any kind, and what comes out.

An estimate is aᵀs, for a whitened row a and the fit's scores s, which are uncorrelated.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc, stdtr

from solvers.answers.estimate import Method
from solvers.numerics.arrays import Floats, Ints, Numbers, row_blocks, squared_norms
from solvers.numerics.least_squares import Fit


@dataclass(frozen=True)
class Measurements:
    """Each array has an entry for each run."""

    rows: Floats
    responses: Floats  # of a binomial one, the share of successes
    weights: Floats  # a run's trials, or 1 over its relative variance
    groups: Ints  # runs that repeat each other have the same one
    prior: Floats | None = None  # rows R of a ridge, which adds ‖Rθ‖² to the sum of squares

    def least_squares(self, rows: Floats, responses: Floats, variances: Floats | None) -> Fit:
        """Fit these, and after them the prior's rows, as runs of variance 1 that came out 0."""
        if self.prior is None:
            return Fit(rows, responses, variances)
        more = (0, len(self.prior))
        variances = None if variances is None else np.pad(variances, more, constant_values=1)
        return Fit(np.vstack([rows, self.prior]), np.pad(responses, more), variances)

    def group_means(self, values: Floats) -> tuple[Floats, Floats]:
        """Weighted; and each group's total weight."""
        totals = np.bincount(self.groups, self.weights).astype(float)
        return np.bincount(self.groups, self.weights * values) / totals, totals


@dataclass(frozen=True)
class FTest:
    f: float
    df: int
    denominator_df: float  # ∞ where the noise is known

    @property
    def p_value(self) -> float:
        if self.denominator_df == math.inf:
            return float(chdtrc(self.df, self.f * self.df))
        return float(fdtrc(self.df, self.denominator_df, self.f))


@dataclass(frozen=True)
class Noise:
    """How far a fit's estimates may be off, and how well that is known. Here Cov(s) = σ²·I."""

    sigma: float  # NaN if nothing measures it
    degrees: float  # of freedom; ∞ if σ is known

    def errors(self, whitened: Floats) -> tuple[Floats, Floats]:
        """Each row's standard error, and the degrees of freedom of that."""
        return self.sigma * np.sqrt(squared_norms(whitened)), np.full(len(whitened), self.degrees)

    def relative_covariance(self, whitened: Floats) -> Floats:
        """Of the rows' estimates, over σ²."""
        return whitened @ whitened.T

    def independent_parts(self, whitened: Floats) -> tuple[Floats, float] | None:
        """W that mixes the rows into uncorrelated estimates of variance 1, and their F's df.

        With νᵢ degrees for each of the q, the F of the same mean has 2E/(E − q), where
        E = Σ νᵢ/(νᵢ − 2). None where the noise of some part is not known.
        """
        _, axes = np.linalg.eigh(self.relative_covariance(whitened))
        errors, degrees = self.errors(axes.T @ whitened)
        if not (len(errors) and (errors > 0).all()):
            return None
        pooled = float(degrees.min())
        if 2 < pooled < degrees.max():
            pooled = 2 + len(degrees) / float(np.sum(1 / (degrees - 2)))
        return axes.T / errors[:, None], pooled


UNKNOWN = Noise(math.nan, math.nan)


class Explained(NamedTuple):
    """The share of the scatter that a fit explains. NaN where it has no value."""

    r_squared: float
    adjusted: float = math.nan  # for the number of terms
    predicted: float = math.nan  # of each run by the others


@dataclass(frozen=True)
class Contrasts:
    """NaN where the runs do not determine one."""

    estimates: Floats
    errors: Floats
    degrees: Floats

    @property
    def p_values(self) -> Floats:
        """Two-sided, of t = estimate/error."""
        return np.asarray(2 * stdtr(self.degrees, -np.abs(self.estimates / self.errors)))


@dataclass(frozen=True)
class Fitted:
    method: Method
    fit: Fit  # the weighted least squares that the estimates solve
    noise: Noise
    sigma: float | None  # of one run
    residuals: Floats
    studentized: Floats  # each over its standard error; NaN where the fit must pass through a run
    explained: Explained
    lack_of_fit: FTest | None
    plain: Fit | None = None  # with no random terms, if the fit has sums of squares
    components: dict[str, float | None] = field(default_factory=dict)  # random terms' deviations
    notes: list[str] = field(default_factory=list)

    def means(self, rows: Numbers) -> Floats:
        return self.fit.means(self._padded(rows))

    def contrasts(self, rows: Numbers) -> Contrasts:
        figures = np.empty((3, len(rows)))
        for block in row_blocks(rows):
            whitened = self.fit.whiten(self._padded(rows[block]))
            figures[:, block] = whitened @ self.fit.scores, *self.noise.errors(whitened)
        return Contrasts(*figures)

    def test(self, rows: Floats) -> FTest | None:
        """Wald's F that these contrasts, or as many as the runs determine, are all 0."""
        whitened = self.fit.whiten(self.fit.estimable(self._padded(rows)))
        if (parts := self.noise.independent_parts(whitened)) is None:
            return None
        standardized = parts[0] @ (whitened @ self.fit.scores)
        return FTest(float(np.mean(standardized**2)), len(whitened), parts[1])

    def sum_of_squares(self, rows: Floats) -> float:
        """Return these contrasts' type III sum of squares, (Lθ)ᵀ·(L·(XᵀX)⁻¹·Lᵀ)⁻¹·Lθ."""
        if self.plain is None or not len(rows := self.fit.estimable(self._padded(rows))):
            return math.nan
        parts = np.linalg.lstsq(self.plain.whiten(rows), self.fit.means(rows))[0]
        return float(parts @ parts)

    def _padded(self, rows: Numbers) -> Floats:
        """Fixed blocks' columns come last, and are 0 for the average block."""
        missing = len(self.fit.theta) - rows.shape[1]
        return np.pad(rows, ((0, 0), (0, missing))) if missing else rows
