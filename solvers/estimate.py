"""Answers an estimate request: fits each response, and reports its tests and best settings."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from solvers.answers.display import finite
from solvers.answers.estimate import Compromise, Estimate, Estimates, LackOfFit, Prediction
from solvers.errors import CannotFit, ProblemTooLarge
from solvers.fit import figures, notes
from solvers.fit.best import Best, Selection
from solvers.fit.model_choice import fit_response, omitted_factors
from solvers.fit.regression import Regression
from solvers.fit.surface import Surface
from solvers.numerics.span import check_entries
from solvers.quoting import quoted
from solvers.requests.analysis_spec import MAX_PREDICTIONS, AnalysisSpec, EstimateSpec
from solvers.requests.model_notes import model_notes
from solvers.requests.results import Results, results_in_request
from solvers.requests.runs import left_out_notes
from solvers.space.candidates import NOT_FOUND
from solvers.space.factors import settings_of
from solvers.space.pool import Pool
from solvers.tables.dataset import Level

# A long table of results is not a menu to choose from, so only its best rows are predicted.
_MOST_OWN_ROWS, _BEST_OWN_ROWS = 1000, 100

Kind = TypeVar("Kind", bound=Surface)


def estimate_model(spec: EstimateSpec) -> Estimate | Estimates:
    """Fit a model to the request's results, and return the analysis of each response."""
    return describe_fits(fit_each(spec, results_in_request(spec), fit_response))


# What overflows, or is not determined, is answered as null.
@np.errstate(all="ignore")
def fit_each(
    spec: AnalysisSpec, results: Results, fit: Callable[[AnalysisSpec, Results, str], Kind]
) -> list[Kind]:
    """Return a fitted model for each response, made by calling `fit`.

    A request whose answer would hold too many predictions is refused first.
    """
    pool, fits = results.pool, []
    if (_top(spec, results) or len(pool)) * len(results.responses) > MAX_PREDICTIONS:
        raise ProblemTooLarge(
            f"top: an answer holds at most {MAX_PREDICTIONS:,} predictions and the pool has "
            f"{len(pool):,} arms; set top to get the best few."
        )
    check_entries(pool.vectors)
    for name in results.responses:
        try:
            fits.append(fit(spec, results, name))
        except CannotFit as error:
            if not isinstance(spec.response, list):
                raise
            raise CannotFit(f"{str(error).removesuffix('.')} (for {quoted(name)}).") from None
    return fits


@np.errstate(all="ignore")
def describe_fits(responses: Sequence[Surface]) -> Estimate | Estimates:
    """Turn fitted responses into the answer that the user gets.

    That is `Estimates` if the request's `response` is a list, and otherwise one `Estimate`.
    """
    if not isinstance(responses[0].spec.response, list):
        return _describe(responses[0])
    return Estimates(
        responses={each.name: _describe(each) for each in responses},
        best=_compromise(responses, Selection(responses).best()),
    )


def _top(spec: AnalysisSpec, results: Results) -> int | None:
    """Return how many of the best arms to predict, or None for all of them."""
    pool = results.pool
    is_long = results.is_own_pool and pool.factorial and len(pool) > _MOST_OWN_ROWS
    return _BEST_OWN_ROWS if spec.top is None and is_long else spec.top


def _describe(response: Surface) -> Estimate:
    spec, results, pool = response.spec, response.results, response.pool
    selection, top = Selection([response]), _top(spec, results)
    best, shown = selection.best(), selection.ranking()[:top] if top else np.arange(len(pool))
    lacking = map(results.runs.place, np.flatnonzero(~response.is_measured).tolist())
    answer = Estimate(
        response=response.name,
        goal=response.goal,
        transform=response.scale.name,
        family=spec.family,
        method=response.method,
        best=_prediction(pool, best),
        r_squared=finite(response.explained.r_squared),
        adjusted_r_squared=finite(response.explained.adjusted),
        predicted_r_squared=finite(response.explained.predicted),
        sigma=response.sigma,
        delta=spec.delta,
        degrees_of_freedom=response.degrees_of_freedom,
        predictions=figures.predictions(response, shown, selection.count, selection.is_outside),
        fitted=figures.for_each_run(response.responses - response.residuals, response),
        residuals=figures.for_each_run(response.residuals, response),
        outliers=figures.outlying_runs(response),
        block_sigma=response.block_sigma,
        factors=figures.factor_codings(pool),
        left_out=[*results.left_out, *lacking],
        read_as=results.read_as,
        units=results.units or None,
        **(_model_fields(response) if isinstance(response, Regression) else {}),
    )
    if spec.profiles and best and best.values is not None:
        answer.profiles = figures.profiles(response, best.values)
    answer.notes, omitted = [*results.notes, *left_out_notes(answer.left_out)], []
    if isinstance(response, Regression):
        answer.notes = [
            *notes.chosen_model_notes(response),
            *answer.notes,
            *model_notes(pool, spec.intercept),
            *notes.fit_notes(response, answer),
        ]
        omitted = omitted_factors(response)
        remarks = _prediction_notes(pool, int(selection.is_outside.sum()), top != spec.top)
    else:
        remarks = notes.outlier_notes(answer)
    answer.notes += [*notes.best_notes(response, best, omitted), *remarks]
    return answer


def _model_fields(response: Regression) -> dict[str, Any]:
    """Return the part of an answer that only a model with coefficients has."""
    pool, fitted, misfit = response.pool, response.fitted, response.fitted.lack_of_fit
    others = len(fitted.fit.theta) - response.width
    return {
        "model": pool.factorial.model.text if pool.factorial else None,
        "terms": figures.term_tests(response),
        "coefficients": figures.coefficients(response),
        "pairs": figures.pairs(response),
        "lack_of_fit": misfit and LackOfFit.model_validate(misfit, from_attributes=True),
        "variance_components": fitted.components,
        "rank": fitted.fit.rank - others if fitted.fit.rank > others else fitted.fit.rank,
        "theta": fitted.fit.theta[: response.width].tolist(),
        "columns": figures.column_names(pool),
        "covariance": figures.covariance(response),
        "reason": notes.reason(response),
    }


def _prediction_notes(pool: Pool, outside: int, is_cut: bool) -> list[str]:
    found = []
    if pool.is_partial:
        found.append("The grid is too large to list, so only the runs are predicted.")
    if is_cut:
        found.append(f"Only the best {_BEST_OWN_ROWS} runs are predicted; for more, set top.")
    if outside:
        found.append(
            f"{outside:,} of the {len(pool):,} candidates lie outside what was run. They are "
            "marked as extrapolated, and ranked last."
        )
    return found


def _naming(pool: Pool, best: Best) -> tuple[str | None, int | None, dict[str, Level] | None]:
    """Return the best point's arm name, its row in a file, and its settings."""
    settings = None
    if pool.factorial and best.values is not None:
        (settings,) = settings_of(pool.factors, best.values)
    if best.arm == NOT_FOUND:
        return None, None, settings
    return pool.name(best.arm), pool.row(best.arm), settings


def _prediction(pool: Pool, best: Best | None) -> Prediction | None:
    if best is None:
        return None
    (arm, row, settings), (mean, lower, upper) = _naming(pool, best), map(finite, best.intervals[0])
    return Prediction(arm=arm, row=row, settings=settings, mean=mean, lower=lower, upper=upper)


def _compromise(responses: Sequence[Surface], best: Best | None) -> Compromise | None:
    if best is None:
        return None
    arm, row, settings = _naming(responses[0].pool, best)
    mean, lower, upper = (
        {response.name: finite(figure) for response, figure in zip(responses, column, strict=True)}
        for column in zip(*best.intervals, strict=True)
    )
    return Compromise(
        arm=arm,
        row=row,
        settings=settings,
        desirability=min(best.merit, 1) if len(responses) > 1 else None,
        mean=mean,
        lower=lower,
        upper=upper,
    )
