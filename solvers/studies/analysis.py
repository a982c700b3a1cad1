"""Analyses a study's results so far, with the model and the goals of its plan."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from solvers.answers.estimate import Estimate, Estimates
from solvers.errors import InvalidProblem
from solvers.estimate import Kind, describe_fits, fit_each
from solvers.fit.model_choice import fit_response
from solvers.fit.regression import Regression
from solvers.fit.surface import Surface
from solvers.fit.surrogate import Surrogate
from solvers.numerics.arrays import Flags, Floats
from solvers.numerics.span import find_span
from solvers.quoting import listed
from solvers.requests.analysis_spec import AnalysisSpec
from solvers.requests.results import Results, analysis_pool, results_in
from solvers.requests.runs import runs_in_dataset
from solvers.seek.search_space import RunsSoFar
from solvers.space.pool import Pool
from solvers.space.runs import Runs
from solvers.studies.records import Study
from solvers.studies.search_summary import SearchSummary, summarise_search
from solvers.tables.results import Measured

_PREDICTIONS = 100
_MOST_SEARCHED_ARMS = 20_000  # of a grid


def analysis_request(study: Study, responses: list[str]) -> AnalysisSpec:
    """Return the request that analyses these responses of a study, built from its plan.

    The plan's `sigma` was a guess, so the noise is estimated from the results instead.
    """
    fields = study.plan.fields
    more = {"delta": fields.get("delta", 0.05), "top": _PREDICTIONS, "profiles": True}
    if isinstance(fields.get("response"), list):
        more["response"] = responses
    if isinstance(fields.get("goal"), dict) and responses != study.responses:
        whole = analysis_request(study, study.responses)
        more["goal"] = {name: whole.goal_of(name) for name in responses}
    return study.request(AnalysisSpec, **more)


def planned_runs(study: Study) -> tuple[Pool, Runs]:
    """Return the pool that a study's analysis uses, and all the study's runs, measured or not."""
    pool = pool_of_study(study, analysis_request(study, study.responses))
    if not study.runs:
        return pool, Runs(none := np.arange(0), pool.values(none))
    return pool, runs_in_dataset(study.dataset(study.runs, pool.factors), pool)


class Findings(NamedTuple):
    """A study's analysis: its fits, the reason for any missing fit, and any search's progress."""

    analysis: Estimate | Estimates | None  # of the responses that have enough results
    reason: str | None  # why any is lacking
    search: SearchSummary | None = None


def analyse(study: Study) -> Findings:
    """Fit each of a study's responses that has enough results, and say why any other is not."""
    if not any(run.is_measured for run in study.runs):
        has_failed = all(run.has_failed for run in study.runs)
        return Findings(None, "Every run has failed." if has_failed else "No run has a result yet.")
    fits: Sequence[Surface]
    try:
        if study.aim == "best":
            fits = surrogates = surrogates_of(study)
            spec = analysis_request(study, study.responses)
            pool, runs = planned_runs(study)
            search = summarise_search(study, spec, history_of(study, pool, runs), surrogates)
        else:
            fits, search = _fits(study, _ready_responses(study), fit_response), None
        analysis = describe_fits(fits) if fits else None
    except InvalidProblem as error:
        return Findings(None, str(error))
    waiting = [name for name in study.responses if name not in (fit.name for fit in fits)]
    reason = (
        f"The results so far are too few to fit the model of {listed(waiting)}; enter more or, if "
        "runs have failed, add some."
    )
    if study.aim == "best":
        reason = f"A fit of {listed(waiting)} needs three results that are not all the same."
    return Findings(analysis, reason if waiting else None, search)


def regression_of(study: Study) -> Regression | None:
    """Fit and return the regression of a study's single response.

    Return None if the plan gives a list of responses, or if the results cannot be fitted yet.
    """
    if isinstance(study.plan.fields.get("response"), list):
        return None
    try:
        return next(iter(_fits(study, _ready_responses(study), fit_response)), None)
    except InvalidProblem:
        return None


def surrogates_of(study: Study) -> list[Surrogate]:
    """Fit a Gaussian process to each response that has three results or more, not all the same."""
    measured = {
        name: [value for run in study.runs if (value := run.results.get(name)) is not None]
        for name in study.responses
    }
    ready = [name for name, own in measured.items() if len(own) > 2 and min(own) < max(own)]
    return _fits(study, ready, Surrogate)


def history_of(study: Study, pool: Pool, runs: Runs) -> RunsSoFar:
    """Return the settings of a study's runs, and which of them were measured or have failed."""
    return RunsSoFar(
        runs.points(pool),
        np.array([run.is_measured for run in study.runs], dtype=bool),
        np.array([run.has_failed for run in study.runs], dtype=bool),
    )


def pool_of_study(study: Study, spec: AnalysisSpec) -> Pool:
    """Return the pool of arms at which a study's analysis predicts the response.

    A search for the best settings lists fewer of them, since its Gaussian process is slower.
    """
    return analysis_pool(spec, _MOST_SEARCHED_ARMS if study.aim == "best" else math.inf)


def _results(study: Study, spec: AnalysisSpec, pool: Pool) -> Results:
    """Return the runs that have a result for any of the request's responses."""
    kept = np.any([_has_result(study, name) for name in spec.responses], axis=0)
    left_out = [f"run {run.run}" for run in compress(study.runs, ~kept)]
    runs = list(compress(study.runs, kept))
    measured = Measured(study.dataset(runs, pool.factors), kept, left_out)
    results = results_in(spec, measured, spec.responses, pool)
    return replace(results, rounds=np.array([run.round for run in runs]))


def _fits(
    study: Study, responses: list[str], fit: Callable[[AnalysisSpec, Results, str], Kind]
) -> list[Kind]:
    if not responses:
        return []
    spec = analysis_request(study, responses)
    return fit_each(spec, _results(study, spec, pool_of_study(study, spec)), fit)


def _ready_responses(study: Study) -> list[str]:
    """Return the names of the responses that have enough results to be analysed.

    A response has enough once the model matrix of its measured runs has the same rank as that of
    all the planned runs.
    """
    pool, runs = planned_runs(study)
    rows = runs.vectors(pool)
    rank = _rank(rows)
    return [name for name in study.responses if _rank(rows[_has_result(study, name)]) == rank]


def _has_result(study: Study, response: str) -> Flags:
    return np.array([run.results.get(response) is not None for run in study.runs])


def _rank(rows: Floats) -> int:
    return find_span(rows).rank if rows.any() else 0
