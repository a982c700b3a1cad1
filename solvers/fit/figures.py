"""Works out the tables of an analysis from a fitted response: coefficients, tests, predictions."""

import math
from itertools import combinations

import numpy as np

from solvers.answers.display import Rows, finite
from solvers.answers.estimate import (
    Coefficient,
    FactorCoding,
    LevelPair,
    Outlier,
    Prediction,
    ProfilePoint,
    TermTest,
)
from solvers.fit.explored import ExploredRegion
from solvers.fit.regression import Regression
from solvers.fit.surface import Surface
from solvers.fit.terms import terms_of
from solvers.numerics.arrays import Flags, Floats, Ints
from solvers.numerics.intervals import range_tail, tukey_multiplier
from solvers.sizes import MAX_RANK
from solvers.space.factors import Factor, Values
from solvers.space.pool import Pool
from solvers.space.run_sheet import vector_headings

_MOST_OUTLIERS = 100
_PREDICTED_AT_ONCE = 10_000
_POINTS = 21  # of a profile
_MOST_FACTORS = _MOST_LEVELS = 50


def column_names(pool: Pool) -> list[str]:
    """Return the name of each column of the model matrix."""
    return pool.factorial.model.names if pool.factorial else vector_headings(pool)


def factor_codings(pool: Pool) -> dict[str, FactorCoding] | None:
    """Return each factor's range or categories by name, or None for a pool of vectors."""
    if pool.factorial is None:
        return None
    return {factor.name: _coding(factor) for factor in pool.factors}


def _coding(factor: Factor) -> FactorCoding:
    if not factor.is_numeric:
        return FactorCoding(categories=list(factor.levels))
    low, high = float(min(factor.levels)), float(max(factor.levels))
    return FactorCoding(low=low, high=high, scale="log" if factor.is_log else None)


def covariance(response: Regression) -> list[list[float | None]] | None:
    """Return the covariance matrix of the model's coefficients, with None for unknown entries.

    Return None in place of the matrix if the residuals give no estimate of the noise, or if there
    are too many coefficients.
    """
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


def coefficients(response: Regression) -> Rows[Coefficient]:
    """Return each coefficient's estimate, standard error, simultaneous interval and p-value."""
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
    middles, widths = found.estimates, response.half_widths(found, count)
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


def term_tests(response: Regression) -> Rows[TermTest]:
    """Return the analysis of variance: an F test of each term and each covariate."""
    fitted, width = response.fitted, response.pool.vectors.shape[1]
    determined = set(fitted.fit.determined_columns().tolist())
    rows = Rows[TermTest]()

    def add(name: str, contrasts: Floats, is_hopeless: bool = False) -> None:
        test = None if is_hopeless else fitted.test(contrasts)
        rows.append(
            TermTest(
                term=name,
                df=test.df if test else len(contrasts),
                sum_of_squares=None if is_hopeless else finite(fitted.sum_of_squares(contrasts)),
                denominator_df=finite(test.denominator_df) if test else None,
                f=finite(test.f) if test else None,
                p_value=finite(test.p_value) if test else None,
            )
        )

    for term in terms_of(response.pool):
        is_hopeless = len(term.columns) == 1 and term.columns[0] not in determined
        add(term.name, term.contrasts(width), is_hopeless)
    for name in response.covariates:
        if columns := response.columns_of(name):
            add(name, np.eye(len(columns), columns.stop, columns.start))
    return rows


def pairs(response: Regression) -> dict[str, Rows[LevelPair]]:
    """Compare each categorical factor's levels in pairs, by Tukey's method.

    That is done for factors with a main effect, averaged over the other factors.
    """
    factorial, found = response.pool.factorial, {}
    if factorial is None or not factorial.model.is_linear:
        return {}
    terms = {term.name: term for term in factorial.model.term_columns() if term.categories}
    for factor in (f for f in factorial.model.factors if f.name in terms):
        columns, count = terms[factor.name].columns, len(factor.levels)
        if count > _MOST_LEVELS:
            continue
        effects = np.zeros((count, response.width))
        effects[:, columns] = np.eye(count, len(columns))
        if len(columns) < count:  # the effects sum to zero
            effects[-1, columns] = -1
        first, second = np.triu_indices(count, 1)
        gaps = response.fitted.contrasts(effects[first] - effects[second])
        widths, chances = np.full((2, len(first)), np.nan)
        # Near enough, and it leaves few that differ in a design that is not balanced.
        rounded = np.where(gaps.degrees < 10, gaps.degrees.round(2), gaps.degrees.round())
        for degrees in np.unique(rounded[rounded > 0]).tolist():
            own = rounded == degrees
            widths[own] = gaps.errors[own] * tukey_multiplier(count, response.spec.delta, degrees)
            ranges = math.sqrt(2) * np.abs(gaps.estimates[own] / gaps.errors[own])
            chances[own] = range_tail(ranges, count, degrees)
        # In the far tail those sums lose their digits, and these bounds are close.
        chances = np.clip(chances, gaps.p_values, len(first) * gaps.p_values)
        figures = np.column_stack([gaps.estimates + side * widths for side in (-1, 1)])
        found[factor.name] = Rows(
            LevelPair(first=one, second=other, difference=gap, lower=low, upper=high, p_value=p)
            for (one, other), row in zip(
                combinations(factor.levels, 2),
                np.column_stack([gaps.estimates, figures, chances]).tolist(),
                strict=True,
            )
            for gap, low, high, p in [map(finite, row)]
        )
    return found


def predictions(response: Surface, arms: Ints, count: float, is_outside: Flags) -> Rows[Prediction]:
    """Return the predicted mean response and its confidence interval at each of `arms`.

    The intervals are widened to hold for `count` points at once. `is_outside` marks the pool's arms
    that lie outside the range of the runs.
    """
    pool = response.pool
    blocks = np.array_split(arms, 1 + len(arms) // _PREDICTED_AT_ONCE)
    intervals = np.vstack([response.intervals(pool.points(own), count) for own in blocks]).tolist()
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


def for_each_run(figures: Floats, response: Surface) -> list[float | None]:
    """Expand an array with a number for each measured run into a list over all the input's runs.

    A run gets None if it was not measured, or if its number is not finite.
    """
    results = response.results
    every = np.full(len(results.is_kept), None, dtype=object)
    is_finite = np.isfinite(figures)
    every[np.flatnonzero(results.is_kept)[response.which][is_finite]] = figures[is_finite]
    listed: list[float | None] = every.tolist()
    return listed


def outlying_runs(response: Surface) -> Rows[Outlier]:
    """Return the fit's outliers, each with its place in the input, its result and its residual."""
    results = response.results
    runs, scores = (found[:_MOST_OUTLIERS].tolist() for found in response.outliers())
    return Rows(
        Outlier(
            run=results.runs.place(int(response.which[run])),
            observed=response.responses[run],
            residual=response.residuals[run],
            t=score,
        )
        for run, score in zip(runs, scores, strict=True)
    )


def profiles(response: Surface, best: Values) -> dict[str, list[ProfilePoint]]:
    """Return the predicted mean along each factor, with the other factors at their best settings.

    Only points that are allowed and within the range of the runs are included. Their confidence
    intervals hold for all settings at once.
    """
    results = response.results
    factorial, settings = response.pool.need_factors("profiles"), results.runs.settings
    assert settings is not None
    model, explored = factorial.model, ExploredRegion(factorial, settings[response.is_measured])
    found = {}
    for at in sorted(model.used)[:_MOST_FACTORS]:
        factor = model.factors[at]
        steps = factor.level_values[:_MOST_LEVELS]
        if factor.is_numeric:
            steps = np.linspace(explored.lows[at], explored.highs[at], _POINTS)
        values = _along(best[0], at, np.union1d(steps, best[0, at]), list(model.components))
        is_shown = ~explored.excludes(values)
        values = values[is_shown & results.region.allows(values) if results.region else is_shown]
        found[factor.name] = [
            ProfilePoint(level=factor.level(value), mean=mean, lower=low, upper=high)
            for value, figures in zip(
                values[:, at].tolist(),
                response.intervals(values, math.inf).tolist(),
                strict=True,
            )
            for mean, low, high in [map(finite, figures)]
        ]
    return found


def _along(start: Values, at: int, steps: Values, components: list[int]) -> Values:
    """Return copies of `start` with factor `at` set to each of `steps`.

    A mixture's other components share the rest of the total, in their own proportions.
    """
    values = np.tile(start, (len(steps), 1))
    values[:, at] = steps
    if at in components:
        others = [each for each in components if each != at]
        shares = start[others] if start[others].any() else np.ones(len(others))
        values[:, others] = np.outer(start[components].sum() - steps, shares / shares.sum())
    return values
