"""From runs and their responses to the analysis, and the best settings."""

import numpy as np

from solvers.answers.display import finite
from solvers.answers.estimate import Compromise, Estimate, Estimates, LackOfFit, Prediction
from solvers.errors import CannotFit, ProblemTooLarge
from solvers.findings import figures, notes
from solvers.findings.fitting import FittedResponse, fit_response, omitted_factors
from solvers.findings.profiles import profiles
from solvers.findings.selection import Best, Selection
from solvers.numerics.span import check_entries
from solvers.quoting import quoted
from solvers.requests.model_notes import model_notes
from solvers.requests.results import Results, results_in_request
from solvers.requests.runs import left_out_notes
from solvers.requests.spec import MAX_PREDICTIONS, AnalysisSpec, EstimateSpec
from solvers.space.candidates import NOT_FOUND
from solvers.space.factors import settings_of
from solvers.space.pool import Pool
from solvers.tables.dataset import Level

# A large table's own rows are no list of choices, so only the best of them are predicted.
_MOST_OWN_ROWS, _BEST_OWN_ROWS = 1000, 100


def estimate_model(spec: EstimateSpec) -> Estimate | Estimates:
    return analyse_results(spec, results_in_request(spec))


def analyse_results(spec: AnalysisSpec, results: Results) -> Estimate | Estimates:
    """Fit each response. The answer is `Estimates` if `response` is a list."""
    pool, top = results.pool, spec.top
    if top is None and results.is_own_pool and pool.factorial and len(pool) > _MOST_OWN_ROWS:
        top = _BEST_OWN_ROWS
    if (top or len(pool)) * len(results.responses) > MAX_PREDICTIONS:
        raise ProblemTooLarge(
            f"top: an answer holds at most {MAX_PREDICTIONS:,} predictions and the pool has "
            f"{len(pool):,} arms; set top to get the best few."
        )
    check_entries(pool.vectors)
    # What overflows, or is not determined, is answered as null.
    with np.errstate(all="ignore"):
        if not isinstance(spec.response, list):
            (name,) = results.responses
            return _describe(spec, results, fit_response(spec, results, name), top)
        responses = [_one_of_several(spec, results, name) for name in results.responses]
        return Estimates(
            responses={each.name: _describe(spec, results, each, top) for each in responses},
            best=_compromise(responses, Selection(responses, results).best()),
        )


def _one_of_several(spec: AnalysisSpec, results: Results, name: str) -> FittedResponse:
    try:
        return fit_response(spec, results, name)
    except CannotFit as error:
        raise CannotFit(f"{str(error).removesuffix('.')} (for {quoted(name)}).") from None


def _describe(
    spec: AnalysisSpec, results: Results, response: FittedResponse, top: int | None
) -> Estimate:
    pool, fitted, fixed = response.pool, response.fitted, response.other_columns
    selection, misfit = Selection([response], results), fitted.lack_of_fit
    best, shown = selection.best(), selection.ranking()[:top] if top else np.arange(len(pool))
    lacking = map(results.runs.place, np.flatnonzero(~response.is_measured).tolist())
    answer = Estimate(
        response=response.name,
        goal=response.goal,
        model=pool.factorial.model.text if pool.factorial else None,
        family=spec.family,
        method=fitted.method,
        best=_prediction(pool, best),
        terms=figures.term_tests(response),
        coefficients=figures.coefficients(response),
        r_squared=finite(fitted.r_squared),
        lack_of_fit=LackOfFit.model_validate(misfit, from_attributes=True) if misfit else None,
        sigma=fitted.sigma,
        block_sigma=fitted.block_sigma,
        delta=spec.delta,
        rank=fitted.fit.rank - fixed if fitted.fit.rank > fixed else fitted.fit.rank,
        degrees_of_freedom=fitted.fit.degrees_of_freedom,
        theta=fitted.fit.theta[: pool.vectors.shape[1]].tolist(),
        columns=figures.column_names(pool),
        covariance=figures.covariance(response),
        predictions=figures.predictions(response, shown, selection.count, selection.is_outside),
        fitted=figures.for_each_run(response.responses - fitted.residuals, response, results),
        residuals=figures.for_each_run(fitted.residuals, response, results),
        outliers=figures.outlying_runs(response, results, spec.delta),
        factors=figures.factor_codings(pool),
        reason=notes.reason(response),
        left_out=[*results.left_out, *lacking],
        read_as=results.read_as,
        units=results.units or None,
    )
    if spec.profiles and best and best.values is not None:
        answer.profiles = profiles(response, results, best.values)
    answer.notes = [
        *notes.chosen_model_notes(spec, results, response),
        *results.notes,
        *model_notes(pool, spec.intercept),
        *left_out_notes(answer.left_out),
        *notes.fit_notes(spec, response, answer),
        *notes.best_notes(response, best, omitted_factors(spec, results, response)),
        *_prediction_notes(pool, int(selection.is_outside.sum()), top != spec.top),
    ]
    return answer


def _prediction_notes(pool: Pool, outside: int, is_cut: bool) -> list[str]:
    found = ["The grid is too large to list, so only the runs are predicted."] * pool.is_partial
    found += [f"Only the best {_BEST_OWN_ROWS} runs are predicted; for more, set top."] * is_cut
    return found + [
        f"{outside:,} of the {len(pool):,} candidates lie outside what was run. "
        "They are marked as extrapolated, and ranked last."
    ] * bool(outside)


def _naming(pool: Pool, best: Best) -> tuple[str | None, int | None, dict[str, Level] | None]:
    """Its arm, its row in a file, and its settings."""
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


def _compromise(responses: list[FittedResponse], best: Best | None) -> Compromise | None:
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
