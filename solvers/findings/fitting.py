"""One response, fitted in the way that its design and its kind call for."""

import re
from contextlib import suppress

import numpy as np

from solvers.analysis.fitted import Fitted, Measurements
from solvers.analysis.intercept import lacks_intercept
from solvers.analysis.likelihood import Curve, fit_likelihood
from solvers.analysis.linear import fit_linear
from solvers.analysis.mixed import fit_mixed
from solvers.analysis.predictor import Predictor
from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Floats, Ints, distinct_rows
from solvers.numerics.span import find_span
from solvers.requests.pools import pool_of
from solvers.requests.results import Results, with_model
from solvers.requests.spec import MAX_LEVELS, AnalysisSpec
from solvers.sizes import check_size
from solvers.space.blocks import Blocking
from solvers.space.candidates import Points
from solvers.space.formulas import is_named
from solvers.space.model_matrix import Model
from solvers.space.nonlinear import NonlinearModel
from solvers.space.pool import Pool
from solvers.tables.dataset import Column

_TEST_LEVEL = 1e-3  # the chance of taking a larger model that has nothing to add
_MOST_TRIED_COLUMNS = 20  # of the linear model, whose pairs then make about 200


class FittedResponse:
    def __init__(self, spec: AnalysisSpec, results: Results, name: str, pool: Pool) -> None:
        self.name, self.pool, self.goal = name, pool, spec.goal_of(name)
        self._spec, self._runs = spec, results.runs
        self.is_measured = ~np.isnan(results.responses[name])
        self.which: Ints = np.flatnonzero(self.is_measured)
        """Of the results' runs, those that have this response."""
        self._trials = results.trials[self.which] if spec.family == "binomial" else 1.0
        self.responses: Floats = results.responses[name][self.which] / self._trials
        check_size(len(self.which), pool.vectors.shape[1], "observations")
        # A table whose runs all differ is its own pool, row for row.
        self._is_pool = results.is_own_pool and len(self.which) == len(pool) == len(results.runs)
        rows = pool.vectors if self._is_pool else self._runs.vectors(pool, self.which)
        self.blocking = self._blocking(rows)
        self.covariates = {c.name: _centred(c, self.which) for c in results.covariates}
        """Their columns come last in the fit, and are 0 on average, where it predicts."""
        self.fitted = self._fit(rows)
        self.predictor = Predictor(self.fitted, pool, spec.family, spec.delta)

    @property
    def block_columns(self) -> int:
        is_fixed = self.blocking is not None and self.blocking.ratio is None
        return len(self.blocking.sizes) - 1 if self.blocking and is_fixed else 0

    @property
    def other_columns(self) -> int:
        """How many of the fit's columns are not the model's, but of blocks or covariates."""
        return self.block_columns + sum(own.shape[1] for own in self.covariates.values())

    def _blocking(self, rows: Floats) -> Blocking | None:
        """Return the runs' blocks, or None if there is only one or each has a single run."""
        spec, runs = self._spec, self._runs
        if runs.blocks is None:
            return None
        labels, blocks = np.unique(runs.blocks[self.which], return_inverse=True)
        if not 1 < len(labels) < len(blocks):
            return None
        is_fixed = spec.fixed_blocks
        if is_fixed is None and spec.block is None and len(labels) == 2:
            # One difference between blocks is too little to estimate their variance from.
            is_fixed = find_span(np.column_stack([rows, blocks])).rank > find_span(rows).rank
        is_plain = spec.family == "gaussian" and spec.mean is None and runs.variances is None
        return Blocking(blocks, 1.0 if is_plain and not is_fixed else None)

    def _fit(self, rows: Floats) -> Fitted:
        spec, runs, blocking = self._spec, self._runs, self.blocking
        check_size(len(rows), rows.shape[1] + self.other_columns, "observations")
        marks = blocking.contrasts() if blocking and self.block_columns else rows[:, :0]
        marks = np.hstack([marks, *self.covariates.values()])
        rows = np.hstack([rows, marks]) if self.other_columns else rows
        variances = np.ones(len(rows)) if runs.variances is None else runs.variances[self.which]
        data = Measurements(
            rows,
            self.responses,
            self._trials / variances,
            self._repeats(rows),
        )
        if spec.family != "gaussian" or spec.mean is not None:
            return fit_likelihood(data, spec.family, self._curve(marks), spec.sigma)
        if blocking is not None and not self.block_columns:
            fitted = fit_mixed(data, blocking.blocks, spec.sigma)
        else:
            fitted = fit_linear(data, spec.sigma, is_blocked=blocking is not None)
        is_unstated = self.pool.factorial is None and spec.intercept is None
        if is_unstated and lacks_intercept(data, spec.sigma):
            raise InvalidProblem(
                "intercept: the arms have none, and the rewards plainly need one, so every "
                "estimate would be wrong; set intercept to true, or to false to fit without it."
            )
        return fitted

    def _repeats(self, rows: Floats) -> Ints:
        """Runs repeat each other if they are alike to the model, and in one block."""
        factorial = self.pool.factorial
        if (
            self._is_pool
            and factorial
            and len(factorial.model.used) == len(factorial.model.factors)
        ):
            return self.which
        if self._runs.settings is not None and self._spec.mean:
            rows = np.hstack([self._runs.settings[self.which], *self.covariates.values()])
        groups = distinct_rows(rows)[1]
        if self.blocking is None:
            return groups
        return np.unique(groups * len(rows) + self.blocking.blocks, return_inverse=True)[1]

    def _curve(self, marks: Floats) -> Curve | None:
        """Each block shifts the mean."""
        model = self.pool.factorial.model if self.pool.factorial else None
        if not isinstance(model, NonlinearModel) or self._runs.settings is None:
            return None
        settings, count = self._runs.settings[self.which], len(model.names)

        def at(theta: Floats) -> tuple[Floats, Floats]:
            means, gradients = model.expression.at(settings, theta[:count])
            return means + marks @ theta[count:], np.hstack([gradients, marks])

        guesses = list((self._spec.parameters or {}).values())
        return Curve(at, np.append(guesses, np.zeros(marks.shape[1])))


def _centred(covariate: Column, runs: Ints) -> Floats:
    """Return a covariate's columns of the model matrix, each with mean 0 and within ±1."""
    values = covariate.values[runs, None]
    if covariate.levels is not None:
        check_size(len(runs), len(covariate.levels), "covariates")
        values = (values == np.unique(values)[1:]).astype(float)
    values = values[:, np.ptp(values, axis=0) > 0]
    values = values / np.abs(values).max(axis=0)
    return np.asarray((values - values.mean(axis=0)) / np.ptp(values, axis=0))


def fit_response(spec: AnalysisSpec, results: Results, name: str) -> FittedResponse:
    """A table that comes with no model gets `linear`, unless a larger one fits plainly better."""
    linear = FittedResponse(spec, results, name, results.pool)
    factorial = results.pool.factorial
    is_open = results.is_own_pool and spec.model is None and spec.mean is None
    if not (is_open and factorial and len(factorial.model.names) <= _MOST_TRIED_COLUMNS):
        return linear
    plain, chosen = factorial.model, linear
    for text in _larger_models(plain):
        with suppress(InvalidProblem):
            model = Model(text, plain.factors, None, plain.components)
            known = chosen.pool.columns or []
            is_new = np.array([column not in known for column in model.names])
            if (
                is_new.any()
                and set(known) <= set(model.names)
                and len(model.names) < len(linear.which)
            ):
                larger = FittedResponse(spec, results, name, with_model(results.pool, model))
                fit, test = larger.fitted.fit, larger.fitted.test(np.eye(len(is_new))[is_new])
                if fit.rank == len(fit.theta) and test and test.p_value < _TEST_LEVEL:
                    chosen = larger
    return chosen


def _larger_models(linear: Model) -> list[str]:
    """With categories, curvature is also tried without their many pairs."""
    if linear.components:
        return ["quadratic"]
    curved = [f"`{f.name}`" for f in linear.factors if f.is_numeric and f.level_count > 2]
    rest = [f"`{f.name}`" for f in linear.factors if f"`{f.name}`" not in curved]
    beside = [" + ".join([f"quadratic({', '.join(curved)})", *rest])] if curved and rest else []
    return [
        *(re.sub(r"`([^\W\d]\w*)`", r"\1", text) for text in beside),
        "interactions",
        "quadratic",
    ]


def omitted_factors(spec: AnalysisSpec, results: Results, response: FittedResponse) -> list[str]:
    """Those that the model leaves out, though the runs show that they matter."""
    factorial, settings = response.pool.factorial, results.runs.settings
    if factorial is None or settings is None or not factorial.model.is_linear:
        return []
    model, found = factorial.model, []
    omitted = sorted(set(range(len(model.factors))) - {*model.used, *model.components})
    for at in omitted[:_MOST_TRIED_COLUMNS] if not is_named(model.text) else ():
        name = model.factors[at].name
        with suppress(InvalidProblem):
            larger = Model(
                f"{model.text} + `{name}`",
                model.factors,
                [MAX_LEVELS] * len(model.factors),
                model.components,
            )
            pool = pool_of(Points(model.factors, settings[:1]), larger)
            is_new = np.array(
                [column.startswith(name) and column not in model.names for column in larger.names]
            )
            test = FittedResponse(spec, results, response.name, pool).fitted.test(
                np.eye(len(is_new))[is_new]
            )
            found += [name] * bool(test and test.p_value < _TEST_LEVEL)
    return found
