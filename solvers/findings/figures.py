"""A fitted response as the figures of an answer."""

import math

import numpy as np

from solvers.analysis.diagnostics import outliers
from solvers.analysis.noise import FTest
from solvers.analysis.terms import terms_of
from solvers.answers.display import Rows, finite
from solvers.answers.estimate import Coefficient, FactorCoding, Outlier, Prediction, TermTest
from solvers.findings.fitting import FittedResponse
from solvers.numerics.arrays import Flags, Floats, Ints
from solvers.requests.results import Results
from solvers.sizes import MAX_RANK
from solvers.space.pool import Pool
from solvers.space.run_sheet import vector_headings

_MOST_OUTLIERS = 100


def column_names(pool: Pool) -> list[str]:
    return pool.factorial.model.names if pool.factorial else vector_headings(pool)


def factor_codings(pool: Pool) -> dict[str, FactorCoding] | None:
    if pool.factorial is None:
        return None
    return {
        factor.name: FactorCoding(low=factor.level_values.min(), high=factor.level_values.max())
        if factor.is_numeric
        else FactorCoding(categories=list(factor.levels))
        for factor in pool.factors
    }


def covariance(response: FittedResponse) -> list[list[float | None]] | None:
    fitted, width = response.fitted, response.pool.vectors.shape[1]
    if fitted.method == "lenth" or math.isnan(fitted.noise.sigma) or width > MAX_RANK:
        return None
    root = fitted.fit.covariance_root[:width]
    matrix = fitted.noise.relative_covariance(root) * fitted.noise.sigma * fitted.noise.sigma
    is_known = ~np.isnan(fitted.noise.errors(root)[0])
    return [
        list(map(finite, row))
        for row in np.where(np.outer(is_known, is_known), matrix, np.nan).tolist()
    ]


def coefficients(response: FittedResponse) -> Rows[Coefficient]:
    pool, names = response.pool, column_names(response.pool)
    if pool.factorial and pool.factorial.model.is_linear:
        effects = pool.factorial.model.effects()
        names, rows, count = effects.names, effects.combinations, effects.distinct
        seen = np.arange(len(names))
    else:
        # Of a wide pool's many columns, few can be told apart.
        seen, count = response.fitted.fit.determined_columns(), len(names)
        seen = seen[seen < count]
        rows = (seen[:, None] == np.arange(count)).astype(float)
    found = response.fitted.contrasts(rows)
    middles, widths = found.estimates, response.predictor.half_widths(found, count)
    figures = np.full((len(names), 5), np.nan)
    figures[seen] = np.column_stack(
        [middles, found.errors, middles - widths, middles + widths, found.p_values]
    )
    return Rows(
        Coefficient(
            name=name, estimate=mean, standard_error=error, lower=low, upper=high, p_value=p
        )
        for name, (mean, error, low, high, p) in zip(
            names, (map(finite, row) for row in figures.tolist()), strict=True
        )
    )


def term_tests(response: FittedResponse) -> Rows[TermTest]:
    fitted, width = response.fitted, response.pool.vectors.shape[1]
    determined = set(fitted.fit.determined_columns().tolist())
    rows = Rows[TermTest]()
    for term in terms_of(response.pool):
        is_hopeless = len(term.columns) == 1 and term.columns[0] not in determined
        test = None if is_hopeless else fitted.test(term.contrasts(width))
        rows.append(_term_test(term.name, len(term.columns) - term.is_blend, test))
    start = width + response.block_columns
    for name, columns in response.covariates.items():
        if count := columns.shape[1]:
            rows.append(_term_test(name, count, fitted.test(np.eye(count, start + count, start))))
        start += count
    return rows


def _term_test(name: str, columns: int, test: FTest | None) -> TermTest:
    return TermTest(
        term=name,
        df=test.df if test else columns,
        denominator_df=finite(test.denominator_df) if test else None,
        f=finite(test.f) if test else None,
        p_value=finite(test.p_value) if test else None,
    )


def predictions(
    response: FittedResponse, arms: Ints, count: float, is_outside: Flags
) -> Rows[Prediction]:
    pool, intervals = response.pool, response.predictor.arm_intervals(arms, count).tolist()
    return Rows(
        Prediction(
            arm=pool.name(arm),
            row=pool.row(arm),
            settings=settings,
            mean=finite(mean),
            lower=finite(lower),
            upper=finite(upper),
            extrapolated=bool(is_outside[arm]),
        )
        for arm, settings, (mean, lower, upper) in zip(
            arms.tolist(), pool.settings(arms), intervals, strict=True
        )
    )


def for_each_run(figures: Floats, response: FittedResponse, results: Results) -> list[float | None]:
    """In the order given, with None for the runs that were left out."""
    every = np.full(len(results.is_kept), None, dtype=object)
    is_finite = np.isfinite(figures)
    every[np.flatnonzero(results.is_kept)[response.which][is_finite]] = figures[is_finite]
    listed: list[float | None] = every.tolist()
    return listed


def outlying_runs(response: FittedResponse, results: Results, delta: float) -> Rows[Outlier]:
    runs, scores = (found[:_MOST_OUTLIERS].tolist() for found in outliers(response.fitted, delta))
    return Rows(
        Outlier(
            run=results.runs.place(int(response.which[run])),
            observed=response.responses[run],
            residual=response.fitted.residuals[run],
            t=score,
        )
        for run, score in zip(runs, scores, strict=True)
    )
