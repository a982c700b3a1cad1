"""A study's analysis, under its own plan."""

from dataclasses import replace
from itertools import compress

import numpy as np

from solvers.answers.estimate import Estimate, Estimates
from solvers.errors import InvalidProblem
from solvers.estimate import describe_fits, fit_each
from solvers.fit.choice import fit_response
from solvers.numerics.arrays import Flags, Floats
from solvers.numerics.span import find_span
from solvers.quoting import listed
from solvers.requests.results import Results, analysis_pool, results_in
from solvers.requests.runs import runs_in_dataset
from solvers.requests.spec import AnalysisSpec
from solvers.space.pool import Pool
from solvers.space.runs import Runs
from solvers.studies.records import Study
from solvers.tables.results import Measured

_PREDICTIONS = 100


def analysis_request(study: Study, responses: list[str]) -> AnalysisSpec:
    """The plan's `sigma` was a guess, so the noise comes from the results."""
    fields = study.plan.fields
    more = {"delta": fields.get("delta", 0.05), "top": _PREDICTIONS, "profiles": True}
    if isinstance(fields.get("response"), list):
        more["response"] = responses
    if isinstance(fields.get("goal"), dict) and responses != study.responses:
        whole = analysis_request(study, study.responses)
        more["goal"] = {name: whole.goal_of(name) for name in responses}
    return study.request(AnalysisSpec, **more)


def planned_runs(study: Study) -> tuple[Pool, Runs]:
    """All of them, in the pool that an analysis would have."""
    pool = analysis_pool(analysis_request(study, study.responses))
    return pool, runs_in_dataset(study.dataset(study.runs, pool.factors), pool)


def analyse(study: Study) -> tuple[Estimate | Estimates | None, str | None]:
    """Of the responses that have enough results; and why any is lacking."""
    if not any(run.is_measured for run in study.runs):
        return None, "No run has a result yet."
    try:
        ready = _ready_responses(study)
        waiting = [name for name in study.responses if name not in ready]
        reason = (
            f"The results so far are too few to fit the model of {listed(waiting)}; enter more or, "
            "if runs have failed, add some."
        )
        analysis = _estimate(study, ready) if ready else None
    except InvalidProblem as error:
        return None, str(error)
    return analysis, reason if waiting else None


def results_of(study: Study, spec: AnalysisSpec, pool: Pool) -> Results:
    """Return the runs that have a result for any of the request's responses."""
    kept = np.any([_has_result(study, name) for name in spec.responses], axis=0)
    left_out = [f"run {run.run}" for run in compress(study.runs, ~kept)]
    runs = list(compress(study.runs, kept))
    measured = Measured(study.dataset(runs, pool.factors), kept, left_out)
    results = results_in(spec, measured, spec.responses, pool)
    return replace(results, rounds=np.array([run.round for run in runs]))


def _estimate(study: Study, responses: list[str]) -> Estimate | Estimates:
    spec = analysis_request(study, responses)
    return describe_fits(fit_each(spec, results_of(study, spec, analysis_pool(spec)), fit_response))


def _ready_responses(study: Study) -> list[str]:
    """Those whose runs tell apart all that the planned runs would."""
    pool, runs = planned_runs(study)
    rows = runs.vectors(pool)
    rank = _rank(rows)
    return [name for name in study.responses if _rank(rows[_has_result(study, name)]) == rank]


def _has_result(study: Study, response: str) -> Flags:
    return np.array([run.results.get(response) is not None for run in study.runs])


def _rank(rows: Floats) -> int:
    return find_span(rows).rank if rows.any() else 0
