"""The worker jobs for designs, evaluations and estimates.

Each parses a request, solves it within its time limit, and encodes the answer.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from app.designs.submissions import Submission, parse, peek_time_limit
from app.formats import xlsx
from app.formats.files import csv_bytes
from app.workers import TimeLimitExceeded, clock, save_checkpoint, send_progress
from solvers.answers.design import Design, Evaluation
from solvers.answers.estimate import Estimate, Estimates
from solvers.design.result import SolveProgress
from solvers.errors import SolverError
from solvers.plans.description import describe
from solvers.plans.methods import load_kernels, solve
from solvers.plans.plan import DesignRequest, Plan, need_size
from solvers.plans.sheets import record_of, sheet_of
from solvers.requests.analysis_spec import EstimateSpec
from solvers.requests.design_spec import DesignGoalSpec, DesignSpec, EvaluationSpec
from solvers.stopping import Deadline

View = Literal["json", "table", "csv", "xlsx"]
Goal = TypeVar("Goal", bound=DesignGoalSpec)
T = TypeVar("T")

LONGEST_JOB = 2 * 3600
ESTIMATE_TIME_LIMIT = 120
# The answer is due within twice the time limit, or 2 s. A solve that has not stopped by itself
# shortly before that is killed, and its last checkpoint is sent.
_KILL_FACTOR = 1.8
_SHORTEST_LIMIT = 1.0
_COMPILE_SECONDS = 300.0  # seconds


@dataclass(frozen=True)
class EncodedAnswer:
    """An answer encoded in the requested format, and its notes for the user."""

    content: bytes
    notes: list[str]


@dataclass(frozen=True)
class EncodedDesign(EncodedAnswer):
    """An encoded design, with its status, efficiency and size for HTTP headers and the terminal."""

    status: str
    efficiency: float | None
    runs: int | None
    least_distance: float | None
    power: dict[str, float | None]  # by term; empty unless the request gave an `effect`


def deadline_for(started: float, time_limit: float) -> tuple[Deadline, float]:
    """Return the solver's deadline, and the later time at which its worker will be killed.

    This also registers that kill time. If the worker is killed before it has saved a design, the
    caller gets `TimeLimitExceeded`.
    """
    kill = started + _KILL_FACTOR * max(time_limit, _SHORTEST_LIMIT)
    too_short = TimeLimitExceeded(
        f"time_limit: {time_limit:g} seconds were too few for a first answer; raise it."
    )
    save_checkpoint(too_short, kill)
    return Deadline(clock, started, time_limit), kill


def parse_in_time(submission: Submission, kind: type[Goal]) -> tuple[Goal, Deadline]:
    """Parse a request under its own time limit, and return it with the deadline for its solve."""
    started = time.monotonic()
    # A huge body may take longer to parse than its own limit.
    deadline_for(started, peek_time_limit(submission))
    spec = parse(submission, kind)
    return spec, deadline_for(started, spec.seconds_allowed)[0]


def design(submission: Submission, view: View = "json", needs_runs: bool = False) -> EncodedDesign:
    """Solve a design request, and return the answer encoded as `view`.

    As CSV or a workbook, the answer is the run sheet, or the weights if there is no budget. With
    `needs_runs`, a request that gives no number of runs is refused.
    """
    spec, deadline = parse_in_time(submission, DesignSpec)
    if needs_runs:
        need_size(spec)
    request = DesignRequest.read(spec)
    del spec  # it holds the pool as it was parsed
    if request.large is not None:
        blocks = request.large.blocks
        blocks.on_part = lambda done: send_progress({"pass": f"pass {blocks.passes}: {done:.0%}"})

    def encode(plan: Plan) -> EncodedDesign:
        found = describe(plan)
        if view == "csv":
            content = csv_bytes(sheet_of(plan).to_csv())
        elif view == "xlsx":
            record = record_of(plan.spec, plan.pool)
            content = xlsx.write_workbook(xlsx.RUNS, sheet_of(plan, with_earlier=True), *record)
        else:
            content = _as_text(found, view)
        runs = found.allocation.total if found.allocation else None
        figures = found.shown_status, found.shown_efficiency, runs, found.least_distance
        power = {each.term: each.power for each in found.power or ()}
        return EncodedDesign(content, found.notes, *figures, power)

    return solve_in_time(request, deadline, encode)


def solve_in_time(request: DesignRequest, deadline: Deadline, encode: Callable[[Plan], T]) -> T:
    """Solve a design by its deadline, and return `encode(plan)`.

    Now and then the best design so far is saved as a checkpoint, in case the worker is killed.
    """
    if request.is_exact:
        # Loading the compiled search, or compiling it, is no part of the time limit.
        deadline_for(before := time.monotonic(), _COMPILE_SECONDS)
        load_kernels(request)
        deadline = replace(deadline, started=deadline.started + time.monotonic() - before)
    _, kill = deadline_for(deadline.started, deadline.seconds)
    # Checkpoints cost passes over the pool, so quick solves take none.
    due = deadline.started + deadline.seconds / 10

    def on_progress(progress: SolveProgress[Plan]) -> None:
        nonlocal due
        if progress.blocking or time.monotonic() - deadline.started > 0.2:
            send_progress({"efficiency": f"efficiency at least {progress.efficiency:.6f}"})
        if progress.blocking or (time.monotonic() > due and not deadline()):
            with suppress(SolverError):  # a hasty search may find no exact design yet
                save_checkpoint(encode(progress.result()), kill)
            due = time.monotonic() + deadline.seconds / 4

    return encode(solve(request, deadline, on_progress))


def evaluate(submission: Submission, view: View = "json") -> bytes:
    """Score the design in a request, and return the answer as JSON or as readable text."""
    from solvers.evaluate import evaluate_runs  # a design need not wait for the analysis to load

    spec, deadline = parse_in_time(submission, EvaluationSpec)
    return _as_text(evaluate_runs(spec, deadline), view)


def estimate(submission: Submission, view: View = "json") -> EncodedAnswer:
    """Fit a model to the results in a request, and return the answer encoded as `view`.

    As CSV or a workbook, the answer is the table of predictions.
    """
    from solvers.estimate import estimate_model

    found = estimate_model(parse(submission, EstimateSpec))
    if view == "csv":
        return EncodedAnswer(csv_bytes(found.prediction_sheet().to_csv()), found.notes)
    if view == "xlsx":
        return EncodedAnswer(
            xlsx.write_workbook("predictions", found.prediction_sheet()), found.notes
        )
    return EncodedAnswer(_as_text(found, view), found.notes)


def _as_text(answer: Design | Evaluation | Estimate | Estimates, view: View) -> bytes:
    return (answer.model_dump_json() if view == "json" else f"{answer}\n").encode()
