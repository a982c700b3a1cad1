"""Fits one response to a given model, by the method that its design and its family call for."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import null_space

from solvers.errors import InvalidProblem, ProblemTooLarge
from solvers.fit.diagnostics import outliers
from solvers.fit.fitted import Contrasts, Fitted, FTest, Measurements
from solvers.fit.likelihood import Curve, fit_likelihood
from solvers.fit.linear import fit_linear, lacks_intercept
from solvers.fit.mixed import fit_mixed
from solvers.fit.scales import DISTRIBUTIONS, PLAIN, Scale
from solvers.fit.surface import Surface
from solvers.fit.terms import terms_of
from solvers.numerics.arrays import Floats, Ints, distinct_rows
from solvers.numerics.intervals import simultaneous_multiplier
from solvers.numerics.span import find_span
from solvers.requests.analysis_spec import AnalysisSpec
from solvers.requests.problems import prior_rows
from solvers.requests.results import Results
from solvers.sizes import MAX_RANK, check_size
from solvers.space.blocks import Blocking, combined, lies_within
from solvers.space.nonlinear import NonlinearModel
from solvers.tables.dataset import Column


class Regression(Surface):
    """A regression of one response on a given model, by least squares, REML or maximum likelihood.

    A formula's intervals are made on the transformed or link scale, and a nonlinear mean's by the
    delta method. The fit's columns are the model's, then the fixed blocks', then the covariates'.
    The last two are centred, and predictions are at their average.
    """

    def __init__(
        self, spec: AnalysisSpec, results: Results, name: str, scale: Scale | None = None
    ) -> None:
        super().__init__(spec, results, name)
        pool, runs = self.pool, results.runs
        self.scale = scale or self.stated_scale()
        self.width = pool.vectors.shape[1]
        self.alternatives = 1
        """How many fits this one was chosen from. Its intervals allow for that."""
        model = pool.factorial.model if pool.factorial else None
        self._curve = model.expressions[0] if isinstance(model, NonlinearModel) else None
        self._family = DISTRIBUTIONS[spec.family]
        check_size(len(self.which), self.width, "observations")
        # A table whose runs all differ is its own pool, row for row.
        self._is_pool = results.is_own_pool and len(self.which) == len(pool) == len(runs)
        rows = pool.vectors if self._is_pool else runs.vectors(pool, self.which)
        self.fixed_blocks, self.random_blocks = self._blocks(rows)
        self.block_columns = sum(int(own.max()) for own in self.fixed_blocks.values())
        self.covariates = {
            column.name: _centred(column, self.which)
            for column in results.covariates
            if not self._is_absorbed(column)
        }
        self.data = self._measurements(rows)
        self.fitted = fitted = self._fit()
        self.method, self.sigma, self.explained = fitted.method, fitted.sigma, fitted.explained
        self.degrees_of_freedom, self.residuals = fitted.fit.degrees_of_freedom, fitted.residuals
        sigmas = list(fitted.components.values())
        is_known = bool(sigmas) and None not in sigmas
        self.block_sigma = math.hypot(*filter(None, sigmas)) if is_known else None
        own = fitted.sigma or np.nan_to_num(fitted.noise.sigma)
        self._spread = math.hypot(own, *filter(None, fitted.components.values()))
        if self.scale is not PLAIN:
            middles = self.data.responses - fitted.residuals
            self.residuals = self.responses - self.scale.mean(middles, own)

    def refit(self, scale: Scale | None = None, **changes: Any) -> "Regression":
        """Refit the response under another transform, or with some fields of `results` changed."""
        results = replace(self.results, **changes)
        return Regression(self.spec, results, self.name, scale or self.scale)

    def test_columns(self, columns: Ints | range) -> FTest | None:
        """Return the F test that the coefficients of these columns are all 0."""
        return self.fitted.test(np.eye(len(self.fitted.fit.theta))[columns])

    def columns_of(self, covariate: str) -> range:
        """Return the columns of the fit that belong to a covariate; none if it was not fitted."""
        start = self.width + self.block_columns
        for name, columns in self.covariates.items():
            if name == covariate:
                return range(start, start + columns.shape[1])
            start += columns.shape[1]
        return range(0)

    @property
    def has_one_peak(self) -> bool:
        model = self.pool.need_factors("factors").model
        return model.is_polynomial and bool(model.degrees.max() <= 1)

    def means(self, points: Floats) -> Floats:
        if self._curve is not None:
            return self._curve.at(points, self.fitted.fit.theta[: self.width])[0]
        return self._in_own_units(self.fitted.means(self._rows(points)), self._spread)

    def arm_means(self) -> Floats:
        if self._curve is not None:
            return super().arm_means()
        return self._in_own_units(self.fitted.means(self.pool.vectors), self._spread)

    def intervals(self, points: Floats, count: float) -> Floats:
        if self._curve is not None:
            means, gradients = self._curve.at(points, self.fitted.fit.theta[: self.width])
            widths = self.half_widths(self.fitted.contrasts(gradients), count)
            ends = np.column_stack([means, means - widths, means + widths])
            return np.asarray(np.clip(ends, *self._family.limits))
        found = self.fitted.contrasts(self._rows(points))
        middles, widths = found.estimates, self.half_widths(found, count)
        figures = [self._in_own_units(middles, self._spread)]
        # Under a transform the mean depends on the noise too, which is itself an estimate.
        doubt = math.sqrt(2 / self.fitted.noise.degrees)
        spreads = self._spread * np.sqrt(np.maximum([1 - doubt, 1 + doubt], 0))
        for ends, outer in ((middles - widths, np.minimum), (middles + widths, np.maximum)):
            figures.append(outer(*(self._in_own_units(ends, spread) for spread in spreads)))
        return np.column_stack(figures)

    def outliers(self) -> tuple[Ints, Floats]:
        return outliers(self.fitted, self.spec.delta)

    def half_widths(self, found: Contrasts, count: float) -> Floats:
        """Return the half widths of simultaneous confidence intervals for the contrasts `found`.

        `count` is the number of intervals that must all hold at once.
        """
        rank, delta = min(self.fitted.fit.rank, self.width), self.spec.delta / self.alternatives
        return found.errors * simultaneous_multiplier(count, rank, delta, found.degrees)

    def _rows(self, points: Floats) -> Floats:
        return self.pool.factorial.model.rows(points) if self.pool.factorial else points

    def _in_own_units(self, linear: Floats, spread: float) -> Floats:
        return self.scale.mean(self._family.mean(linear), spread)

    def _blocks(self, rows: Floats) -> tuple[dict[str, Ints], dict[str, Ints]]:
        """Split the blocking terms into fixed effects and random effects, and return the two.

        Each is a dict from a term's name to the group number of every measured run.
        """
        spec, terms = self.spec, _distinct_terms(self.results.blocks, self.which)
        if spec.family != "gaussian" or spec.mean is not None:
            # These have no random terms, and a level for each plot holds those of the blocks.
            return {
                name: groups
                for name, groups in terms.items()
                if not any(lies_within(terms[other], groups) for other in terms.keys() - {name})
            }, {}

        def is_fixed(name: str) -> bool:
            groups = terms[name]
            if any(lies_within(groups, terms[other]) for other in terms.keys() - {name}):
                return False
            if spec.fixed_blocks is not None or self.results.runs.variances is not None:
                return spec.fixed_blocks is not False
            if spec.stated_blocks or groups.max() > 1:
                return False
            # One difference between blocks is too little to estimate their variance from.
            return find_span(np.column_stack([rows, groups])).rank > find_span(rows).rank

        fixed = {name: terms[name] for name in filter(is_fixed, terms)}
        return fixed, {name: groups for name, groups in terms.items() if name not in fixed}

    def _is_absorbed(self, covariate: Column) -> bool:
        """Whether a covariate is constant within fixed blocks, which then already allow for it."""
        values = covariate.values[self.which]
        return any(lies_within(groups, values) for groups in self.fixed_blocks.values())

    def _measurements(self, rows: Floats) -> Measurements:
        others = self.block_columns + sum(own.shape[1] for own in self.covariates.values())
        check_size(len(rows), self.width + others, "observations")
        coarser = sorted(int(own.max()) + 1 for own in self.random_blocks.values())[:-1]
        if sum(coarser) > MAX_RANK:
            raise ProblemTooLarge(
                f"block: beside the term that has the most groups, the others may have "
                f"{MAX_RANK:,} in all, not {sum(coarser):,}."
            )
        check_size(len(rows), sum(coarser), "block")
        if others:
            marks = (Blocking(groups, None).contrasts() for groups in self.fixed_blocks.values())
            rows = np.hstack([rows, *marks, *self.covariates.values()])
        prior = self._prior()
        return Measurements(
            rows,
            self.scale.forward(self.responses),
            self.weights,
            self._repeats(rows),
            None if prior is None else np.pad(prior, ((0, 0), (0, others))),
        )

    def _prior(self) -> Floats | None:
        """Return the rows that a ridge penalty adds to the model matrix, or None if there is none.

        A mixture's components carry the intercept, so their coefficients are shrunk towards each
        other and not towards 0.
        """
        prior = prior_rows(self.spec, self.pool)
        if prior is not None and (blend := [t for t in terms_of(self.pool) if t.is_blend]):
            sums = np.isin(np.arange(self.width), blend[0].columns).astype(float)
            return np.asarray(null_space(sums[None]).T @ prior)
        return prior

    def _fit(self) -> Fitted:
        spec, data = self.spec, self.data
        if spec.family != "gaussian" or spec.mean is not None:
            return fit_likelihood(data, spec.family, self._curve_in_blocks(), spec.sigma)
        if self.random_blocks:
            fitted = fit_mixed(data, self.random_blocks, spec.sigma)
        else:
            fitted = fit_linear(data, spec.sigma, is_blocked=bool(self.fixed_blocks))
        is_unstated = self.pool.factorial is None and spec.intercept is None
        if is_unstated and lacks_intercept(data, spec.sigma):
            raise InvalidProblem(
                "intercept: the arms have none, and the rewards plainly need one, so every "
                "estimate would be wrong; add one (`intercept=true`), or insist on none "
                "(`intercept=false`)."
            )
        return fitted

    def _repeats(self, rows: Floats) -> Ints:
        """Return a group number for each measured run, which it shares with its replicates.

        Replicates are runs that the model cannot tell apart, and that lie in the same blocks.
        """
        factorial, settings = self.pool.factorial, self.results.runs.settings
        if self._is_pool and factorial and len(factorial.model.used) == len(self.pool.factors):
            return self.which
        if settings is not None and self._curve is not None:
            rows = np.hstack([settings[self.which], rows[:, self.width :]])
        return combined(distinct_rows(rows)[1], *self.random_blocks.values())

    def _curve_in_blocks(self) -> Curve | None:
        """Return the nonlinear mean, if there is one, plus a shift for each block and covariate."""
        curve, settings = self._curve, self.results.runs.settings
        if curve is None or settings is None:
            return None
        settings, marks = settings[self.which], self.data.rows[:, self.width :]

        def at(theta: Floats) -> tuple[Floats, Floats]:
            means, gradients = curve.at(settings, theta[: self.width])
            return means + marks @ theta[self.width :], np.hstack([gradients, marks])

        guesses = self.pool.need_factors("mean").model.guess_tables[0].values[0]
        return Curve(at, np.append(guesses, np.zeros(marks.shape[1])))


def _distinct_terms(blocks: Mapping[str, Ints], runs: Ints) -> dict[str, Ints]:
    """Return the blocking terms that carry information, each as the group numbers of `runs`.

    A term is dropped if it has a single group, has one run in every group, or groups the runs as an
    earlier term does.
    """
    terms: dict[str, Ints] = {}
    for name, every in blocks.items():
        groups = combined(every[runs])
        is_new = not any(
            own.max() == groups.max() and lies_within(own, groups) for own in terms.values()
        )
        if is_new and 0 < groups.max() < len(runs) - 1:
            terms[name] = groups
    return terms


def _centred(covariate: Column, runs: Ints) -> Floats:
    """Return a covariate's columns of the model matrix, each with mean 0 and within ±1."""
    values = covariate.values[runs, None]
    if covariate.levels is not None:
        check_size(len(runs), len(covariate.levels), "covariates")
        values = (values == np.unique(values)[1:]).astype(float)
    values = values[:, np.ptp(values, axis=0) > 0]
    values = values / np.abs(values).max(axis=0)
    return np.asarray((values - values.mean(axis=0)) / np.ptp(values, axis=0))
