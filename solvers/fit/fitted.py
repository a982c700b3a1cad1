"""The data that every kind of regression takes, and the results that each returns.

Two terms are used here. A fit's scores s are its coefficients in an orthonormal basis, so they are
uncorrelated. A linear combination of the coefficients is whitened by rewriting it as weights a on
the scores, so that its estimate is aᵀs.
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
    """The data of a regression: each run's row of the model matrix, response and weight."""

    rows: Floats
    responses: Floats  # of a binomial one, the share of successes
    weights: Floats  # a run's trials, or 1 over its relative variance
    groups: Ints  # a number for each run, shared by runs that repeat each other
    prior: Floats | None = None  # rows R of a ridge, which adds ‖Rθ‖² to the sum of squares

    def least_squares(self, rows: Floats, responses: Floats, variances: Floats | None) -> Fit:
        """Fit `responses` to `rows` by weighted least squares, with any ridge prior.

        The prior's rows are added as runs of variance 1 whose response is 0.
        """
        if self.prior is None:
            return Fit(rows, responses, variances)
        more = (0, len(self.prior))
        variances = None if variances is None else np.pad(variances, more, constant_values=1)
        return Fit(np.vstack([rows, self.prior]), np.pad(responses, more), variances)

    def group_means(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the weighted mean of `values` in each group of repeats, and the group's weight."""
        totals = np.bincount(self.groups, self.weights).astype(float)
        return np.bincount(self.groups, self.weights * values) / totals, totals


@dataclass(frozen=True)
class FTest:
    """An F statistic with its degrees of freedom, from which its p-value follows."""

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
    """A fit's noise level σ and its degrees of freedom, from which standard errors are computed.

    This base class assumes independent runs of standard deviation σ.
    """

    sigma: float  # NaN if nothing measures it
    degrees: float  # of freedom; ∞ if σ is known

    def errors(self, whitened: Floats) -> tuple[Floats, Floats]:
        """Return each estimate's standard error, and the degrees of freedom of that error.

        Each row of `whitened` is one estimate, written as weights on the fit's coefficients in an
        orthonormal basis.
        """
        return self.sigma * np.sqrt(squared_norms(whitened)), np.full(len(whitened), self.degrees)

    def relative_covariance(self, whitened: Floats) -> Floats:
        """Return the covariance matrix of some estimates, divided by the noise variance σ².

        Each row of `whitened` is one estimate, written as weights on the fit's coefficients in an
        orthonormal basis.
        """
        return whitened @ whitened.T

    def independent_parts(self, whitened: Floats) -> tuple[Floats, float] | None:
        """Return a matrix that decorrelates some contrasts, and their F test's denominator df.

        The matrix turns the contrasts into q uncorrelated estimates of variance 1. If those have ν₁
        … ν_q degrees of freedom, the denominator has 2E/(E − q), where E = Σ νᵢ/(νᵢ − 2); or the
        least νᵢ, if that is 2 or less. Return None if any standard error is unknown or 0.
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
    """A fit's R², adjusted R² and predicted R². Each is NaN where it has no value."""

    r_squared: float
    adjusted: float = math.nan  # for the number of terms
    predicted: float = math.nan  # of each run by the others


@dataclass(frozen=True)
class Contrasts:
    """Estimates of linear combinations of the coefficients, with standard errors and their df.

    An entry is NaN where the runs do not determine it.
    """

    estimates: Floats
    errors: Floats
    degrees: Floats

    @property
    def p_values(self) -> Floats:
        """The two-sided p-value of each contrast's t test against 0."""
        return np.asarray(2 * stdtr(self.degrees, -np.abs(self.estimates / self.errors)))


@dataclass(frozen=True)
class Fitted:
    """A fitted regression of any kind: its estimates, noise, residuals and diagnostics."""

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
        """Return the linear predictor at each row of a model matrix."""
        return self.fit.means(self._padded(rows))

    def contrasts(self, rows: Numbers) -> Contrasts:
        """Estimate each row's linear combination of the coefficients, with its standard error."""
        figures = np.empty((3, len(rows)))
        for block in row_blocks(rows):
            whitened = self.fit.whiten(self._padded(rows[block]))
            figures[:, block] = whitened @ self.fit.scores, *self.noise.errors(whitened)
        return Contrasts(*figures)

    def test(self, rows: Floats) -> FTest | None:
        """Return Wald's F test that the contrasts in `rows` are all 0.

        Only the part of the hypothesis that the runs can estimate is tested. Return None if there
        is no such part, or if its standard error is unknown.
        """
        whitened = self.fit.whiten(self.fit.estimable(self._padded(rows)))
        if (parts := self.noise.independent_parts(whitened)) is None:
            return None
        standardized = parts[0] @ (whitened @ self.fit.scores)
        return FTest(float(np.mean(standardized**2)), len(whitened), parts[1])

    def sum_of_squares(self, rows: Floats) -> float:
        """Return the type III sum of squares for the hypothesis that these contrasts are all 0.

        It is NaN if the fit has no sums of squares, or if the runs estimate none of the contrasts.
        """
        if self.plain is None or not len(rows := self.fit.estimable(self._padded(rows))):
            return math.nan
        parts = np.linalg.lstsq(self.plain.whiten(rows), self.fit.means(rows))[0]
        return float(parts @ parts)

    def _padded(self, rows: Numbers) -> Floats:
        """Extend model rows to the fit's width, with zeros in the block and covariate columns.

        Those columns are centred, so the zeros give a prediction at their average.
        """
        missing = len(self.fit.theta) - rows.shape[1]
        return np.pad(rows, ((0, 0), (0, missing))) if missing else rows
