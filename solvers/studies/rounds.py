"""Starts a study, and adds rounds of runs that build on the earlier ones."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from solvers.errors import InvalidProblem, ProblemTooLarge
from solvers.plans.description import FURTHER_RUNS, describe
from solvers.plans.plan import Plan
from solvers.plans.sheets import MOST_RECORDED_NUMBERS, record_of
from solvers.quoting import quoted
from solvers.requests.analysis_spec import StudySpec
from solvers.requests.blocking import earlier_blocks
from solvers.requests.design_spec import DesignSpec
from solvers.requests.parts import MadeRun
from solvers.requests.regions import read_region
from solvers.requests.results import analysis_pool
from solvers.requests.runs import refuse_far_settings, refuse_other_totals, runs_in_list
from solvers.space.candidates import NOT_FOUND
from solvers.space.factors import settings_of
from solvers.space.pool import Pool
from solvers.space.run_sheet import arm_heading, pool_headings
from solvers.space.runs import Runs
from solvers.studies.analysis import analysis_request
from solvers.studies.records import MAX_STUDY_RUNS, PoolTable, Round, RunRecord, Study, StudyPlan
from solvers.studies.requests import OF_ONE_ROUND, RoundSpec, check_room
from solvers.tables.headings import ARM, BLOCK, RUN, VARIANCE, loose

_OUR_NAMES = (RUN, BLOCK, ARM, VARIANCE, "round", "settings", "failed", "replaced", "clear")


def new_study(spec: StudySpec, pool: Pool, made: Runs | None) -> Study:
    """Return a new study with no round yet, holding any runs that were made before it."""
    fields, recorded = record_of(spec, pool)
    if recorded is None and arm_heading(pool):
        raise ProblemTooLarge(
            f"arms: a study's pool may have at most {MOST_RECORDED_NUMBERS:,} numbers."
        )
    fields = {name: value for name, value in fields.items() if name != "budget" or spec.budget}
    fields |= {"power": spec.power} if spec.power else {}
    table = None if recorded is None else PoolTable.model_validate(recorded, from_attributes=True)
    study = Study(StudyPlan(fields=fields, rounds=[]), table, [])
    taken = {*_OUR_NAMES, *map(loose, pool_headings(pool))}
    for name in study.result_columns:
        if loose(name) in taken:
            raise InvalidProblem(f"response: the run sheet has another column {quoted(name)}.")
    return study if made is None else replace(study, runs=_earlier_runs(study, spec, pool, made))


def first_round(spec: StudySpec, plan: Plan) -> Study:
    """Return a new study whose first round is the runs of a solved design."""
    return with_design(new_study(spec, plan.pool, plan.made), plan, None)


def further_request(study: Study, request: RoundSpec) -> DesignSpec:
    """Return the design request for a study's next round, with its runs so far as `existing`.

    `existing` includes the runs that have no result yet, and leaves out those that failed.
    """
    fields = {name: value for name, value in request.stated.items() if name in OF_ONE_ROUND}
    planned = study.plan.fields.get("blocks")
    if planned is not None:
        fields["blocks"] = planned | _blocks_like(planned, request) | fields.get("blocks", {})
    has_blocks = study.has_blocks
    existing = [
        {
            "arm": None if run.settings else run.arm,
            "settings": run.settings,
            "block": (run.block or 0) if has_blocks else None,
        }
        for run in study.runs
        if not run.has_failed
    ]
    seed = (study.plan.fields.get("seed", 0) + len(study.plan.rounds)) % 2**63
    spec = study.request(
        DesignSpec, OF_ONE_ROUND, **fields, existing=existing or None, rounding="exact", seed=seed
    )
    check_room(len(study.runs) + spec.size, study.aim, spec.size)
    return spec


def own_round(study: Study, request: RoundSpec) -> Study:
    """Add a round of the runs that the user lists. In a study with blocks, they get new blocks."""
    spec, given = analysis_request(study, study.responses), request.settings or []
    check_room(len(study.runs) + len(given), study.aim)
    made = [MadeRun(arm=run) if isinstance(run, str) else MadeRun(settings=run) for run in given]
    runs = runs_in_list(made, "settings", pool := analysis_pool(spec))
    refuse_far_settings(runs, pool)
    if spec.mixture:
        refuse_other_totals(runs, pool, spec.mixture.total)
    if len(runs.elsewhere) and spec.variances is not None:
        place = runs.place(int(runs.elsewhere[0]))
        raise InvalidProblem(f"{place}: variances has none for settings outside the pool.")
    if study.has_blocks or request.blocks:
        sizes = (request.blocks and request.blocks.sizes) or [len(runs)]
        runs = replace(runs, blocks=np.repeat(np.arange(len(sizes)), sizes))
    return with_round(study, pool, runs, request)


def with_round(
    study: Study, pool: Pool, runs: Runs, request: RoundSpec | None, **summary: Any
) -> Study:
    """Return the study with these runs added as its next round.

    `summary` has the `Round` fields that say how good they are, such as `efficiency`.
    """
    check_room(len(study.runs) + len(runs), study.aim)
    if request and request.blocks and request.blocks.sizes and "blocks" not in study.plan.fields:
        study = study.with_fields(blocks=request.blocks.model_dump(exclude_unset=True))
    if runs.blocks is not None:
        last = max((run.block or 0 for run in study.runs), default=0)
        runs = replace(runs, blocks=runs.blocks - runs.blocks.min() + last)
    number = len(study.plan.rounds) + 1
    records = _records(pool, runs, len(study.runs) + 1, number)
    stated = request.stated if request else None
    unproven = {"status": "best_found", "efficiency": None}
    own = Round(round=number, request=stated, runs=len(records), **unproven | summary)
    plan = study.plan.model_copy(update={"rounds": [*study.plan.rounds, own]})
    return Study(plan, study.pool, study.runs + records)


def with_idle_factors_held(spec: DesignSpec, pool: Pool, runs: Runs) -> Runs:
    """Return the runs with each factor that the model does not use set to its middle.

    A factor that a limit ties to others is left as it is.
    """
    region = read_region(spec)
    if region is None or runs.settings is None or spec.constraints or spec.variances:
        return runs
    used = pool.need_factors("factors").model.used
    idle = sorted(set(range(len(region.factors))) - {*used, *region.tied})
    settings = runs.settings.copy()
    settings[:, idle] = region.snapped(region.middles[None], idle)[0, idle]
    return replace(runs, settings=settings)


def with_design(study: Study, plan: Plan, request: RoundSpec | None) -> Study:
    """Return the study with a solved design added as its next round.

    `request` is None for the first round.
    """
    design = describe(plan)
    assert design.allocation is not None
    check_room(len(study.runs) + design.allocation.total, "model")
    return with_round(
        study,
        plan.pool,
        with_idle_factors_held(plan.spec, plan.pool, plan.runs) if request else plan.runs,
        request,
        status=design.shown_status,
        efficiency=design.shown_efficiency,
        power=design.power,
        notes=[note for note in design.notes if note != FURTHER_RUNS],
    )


def _earlier_runs(study: Study, spec: StudySpec, pool: Pool, made: Runs) -> list[RunRecord]:
    check_room(int(made.counts.sum()), spec.aim)
    refuse_far_settings(made, pool)
    which, blocks = made.each_repeat(), None
    if spec.blocks is not None or made.blocks is not None:
        blocks = earlier_blocks(spec, made, which)
    runs = Runs(made.arms[which], None if made.settings is None else made.settings[which], blocks)
    records = _records(pool, runs, 1, 0)
    if made.responses is not None:
        if len(which) > len(made):
            raise InvalidProblem("existing: a reward is of one run, so list each with its own.")
        for record, reward in zip(records, made.responses[which].tolist(), strict=True):
            record.results = {study.responses[0]: reward}
    return records


def _records(pool: Pool, runs: Runs, first: int, number: int) -> list[RunRecord]:
    is_named = arm_heading(pool) is not None
    settings = pool.settings(np.maximum(runs.arms, 0))
    if pool.factorial and runs.settings is not None:
        settings = settings_of(pool.factors, runs.settings)
    return [
        RunRecord(
            run=first + at,
            round=number,
            block=None if runs.blocks is None else int(runs.blocks[at]) + 1,
            arm=pool.name(arm) if is_named and arm != NOT_FOUND else None,
            settings=settings[at],
        )
        for at, arm in enumerate(runs.arms.tolist())
    ]


def _blocks_like(planned: dict[str, Any], request: RoundSpec) -> dict[str, Any]:
    """Split a round's budget into blocks as even as can be, and none larger than the plan's."""
    size = max(planned["sizes"])
    budget = min(request.budget or size, MAX_STUDY_RUNS)
    count = math.ceil(budget / size)
    return {"sizes": [(budget + at) // count for at in reversed(range(count))]}
