"""A study's analysis, under its own plan."""

from dataclasses import replace
from itertools import compress

import numpy as np
from scipy.special import fdtrc

from solvers.answers.estimate import Estimate, Estimates
from solvers.errors import InvalidProblem
from solvers.estimate import analyse_results
from solvers.numerics.arrays import Flags, Floats
from solvers.numerics.span import find_span
from solvers.quoting import listed
from solvers.requests.results import analysis_pool, results_in
from solvers.requests.runs import runs_in_dataset
from solvers.requests.spec import AnalysisSpec
from solvers.space.pool import Pool
from solvers.space.runs import Runs
from solvers.studies.records import Study
from solvers.tables.results import Measured

_PREDICTIONS = 100
_TEST_LEVEL = 1e-3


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
        analysis = _across_rounds(study, ready) if ready else None
    except InvalidProblem as error:
        return None, str(error)
    return analysis, reason if waiting else None


def _across_rounds(study: Study, responses: list[str]) -> Estimate | Estimates:
    """Rounds become fixed blocks if some response plainly shifted between them."""
    plain = _estimate(study, responses)
    if study.has_blocks or len({run.round for run in study.runs if run.is_measured}) < 2:
        return plain
    runs = [run.model_copy(update={"block": run.round}) for run in study.runs]
    try:
        shifted = _estimate(replace(study, runs=runs).with_fields(fixed_blocks=True), responses)
    except InvalidProblem:
        return plain
    if not any(map(_is_plainly_better, _each(shifted), _each(plain))):
        return plain
    for each in _each(shifted):
        each.notes.insert(0, "The results shifted between the rounds, which are fitted as blocks.")
    return shifted


def _estimate(study: Study, responses: list[str]) -> Estimate | Estimates:
    spec = analysis_request(study, responses)
    kept = np.any([_has_result(study, name) for name in responses], axis=0)
    left_out = [f"run {run.run}" for run in compress(study.runs, ~kept)]
    pool = analysis_pool(spec)
    dataset = study.dataset(list(compress(study.runs, kept)), pool.factors)
    measured = Measured(dataset, kept, left_out)
    return analyse_results(spec, results_in(spec, measured, responses, pool))


def _each(analysis: Estimate | Estimates) -> list[Estimate]:
    return [analysis] if isinstance(analysis, Estimate) else list(analysis.responses.values())


def _is_plainly_better(larger: Estimate, smaller: Estimate) -> bool:
    left, spent = larger.degrees_of_freedom, smaller.degrees_of_freedom - larger.degrees_of_freedom
    if larger.reason or not (larger.sigma and smaller.sigma and spent):
        return False
    gain = (smaller.sigma / larger.sigma) ** 2 * (left + spent) - left
    return bool(fdtrc(spent, left, gain / spent) < _TEST_LEVEL)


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
