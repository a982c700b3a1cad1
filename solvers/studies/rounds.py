"""A study's first runs, and further ones that build on them."""

import math
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from solvers.answers.estimate import Estimate
from solvers.errors import InvalidProblem, ProblemTooLarge
from solvers.fields import Count, Delta, PositiveCount, Sigma, Strict
from solvers.plans.description import FURTHER_RUNS, describe
from solvers.plans.plan import Plan
from solvers.plans.sheets import MOST_RECORDED_NUMBERS, record_of
from solvers.quoting import quoted
from solvers.requests.regions import read_region
from solvers.requests.results import check_response_in_model
from solvers.requests.run_checks import refuse_far_settings
from solvers.requests.spec import (
    MAX_TIME_LIMIT,
    Blocks,
    DesignSpec,
    Exclusions,
    FactorLevels,
    Formula,
    Goals,
    Guesses,
    RegionLimits,
    StudySpec,
    WeightLimits,
)
from solvers.requests.strata import earlier_blocks
from solvers.space.candidates import NOT_FOUND
from solvers.space.factors import settings_of
from solvers.space.run_sheet import arm_heading, pool_headings
from solvers.space.runs import Runs
from solvers.studies.analysis import analyse, planned_runs
from solvers.studies.records import MAX_STUDY_RUNS, PoolTable, Round, RunRecord, Study, StudyPlan
from solvers.tables.dataset import Level
from solvers.tables.headings import ARM, BLOCK, RUN, VARIANCE, loose

_OF_ONE_ROUND = ("budget", "precision", "power", "center_points", "blocks", "rounding", "seed")
_OUR_NAMES = (RUN, BLOCK, ARM, VARIANCE, "round", "settings", "failed", "replaced", "clear")


class StudyChange(Strict):
    """Each replaces the plan's."""

    model: Formula | None = None
    parameters: Guesses | None = None
    goal: Goals | None = None
    fixed_blocks: bool | None = None
    factors: FactorLevels | None = Field(None, description="New levels, for some of the factors.")

    @property
    def stated(self) -> dict[str, Any]:
        given = self.model_dump(exclude_unset=True)
        return {name: value for name, value in given.items() if value is not None}


class RoundSpec(StudyChange):
    """As for a design. What is not about this round's size replaces the plan's."""

    round: PositiveCount | None = Field(
        None, description="Its number, which makes the request safe to repeat. The first was 1."
    )
    budget: PositiveCount | None = Field(None, description="How many runs to add.")
    power: Delta | None = None
    blocks: Blocks | None = Field(None, description="By default, like the plan's, if it has any.")
    center_points: Count | None = None
    exclude: Exclusions | None = None
    region: RegionLimits | None = None
    constraints: WeightLimits | None = None
    criterion: Annotated[str, Field(max_length=40)] | None = None
    effect: Sigma | None = None
    sigma: Sigma | None = None
    time_limit: Annotated[float, Field(gt=0, le=MAX_TIME_LIMIT)] | None = None

    @model_validator(mode="after")
    def _has_a_size(self) -> Self:
        if not (self.budget or self.power or (self.blocks and self.blocks.sizes)):
            raise ValueError("budget: say how many runs to add")
        return self


def check_study(spec: StudySpec) -> None:
    """What can be refused before the solve."""
    if not spec.has_size:
        raise InvalidProblem("budget: a study needs a budget, blocks, a power or a precision.")
    if spec.response is not None:
        check_response_in_model(spec.model, spec.responses)
    _check_room(spec.size)


def first_round(spec: StudySpec, plan: Plan) -> Study:
    fields, pool = record_of(plan)
    if pool is None and arm_heading(plan.pool):
        raise ProblemTooLarge(
            f"arms: a study's pool may have at most {MOST_RECORDED_NUMBERS:,} numbers."
        )
    fields = {name: value for name, value in fields.items() if name != "budget" or spec.budget}
    fields |= {"power": spec.power} if spec.power else {}
    table = None if pool is None else PoolTable.model_validate(pool, from_attributes=True)
    study = Study(StudyPlan(fields=fields, rounds=[]), table, [])
    taken = {*_OUR_NAMES, *map(loose, pool_headings(plan.pool))}
    for name in study.result_columns:
        if loose(name) in taken:
            raise InvalidProblem(f"response: the run sheet has another column {quoted(name)}.")
    if plan.made is not None:
        study = replace(study, runs=_earlier_runs(study, plan, plan.made))
    return _with_round(study, plan, None, {})


def changed(study: Study, change: StudyChange) -> Study:
    """Refuses a change under which the runs could not be analysed."""
    fields = {name: value for name, value in change.stated.items() if name not in _OF_ONE_ROUND}
    fields.pop("round", None)
    if "model" in fields and study.runs[0].settings is None:
        raise InvalidProblem("model: it needs factors or candidates, and this study has vectors.")
    if "factors" in fields:
        for name in fields["factors"]:
            if study.pool is not None or name not in (study.runs[0].settings or ()):
                raise InvalidProblem(f"factors: {quoted(name)} is not one of the plan's factors.")
        known = study.plan.fields.get("factors", {})
        fields["factors"] = known | fields["factors"]
    if "response" in study.plan.fields:
        check_response_in_model(change.model, study.responses)
    study = study.with_fields(**fields)
    try:
        pool, runs = planned_runs(study)
        refuse_far_settings(runs, pool)
    except InvalidProblem as error:
        hint = " To keep further runs to a part of a range, use region." * (
            "far outside" in str(error)
        )
        raise type(error)(f"{error}{hint}") from None
    # The analysis would take `Rye` for `rye`, but the runs that are stored keep their spelling.
    for factor in (factor for factor in pool.factors if factor.name in (change.factors or ())):
        for level in dict.fromkeys((run.settings or {})[factor.name] for run in study.runs):
            factor.value(level, f"factors.{factor.name}, in the runs so far")
    return study


def with_fitted_guesses(study: Study, request: RoundSpec) -> Study:
    """A curve's best runs depend on its parameters, which the results now know better."""
    fields = study.plan.fields
    is_curved = "mean" in fields or fields.get("family", "gaussian") != "gaussian"
    if not is_curved or request.stated.keys() & {"parameters", "model", "factors"}:
        return study
    analysis, _ = analyse(study)
    if not isinstance(analysis, Estimate):
        return study
    return study.with_fields(parameters=dict(zip(analysis.columns, analysis.theta, strict=True)))


def further_request(study: Study, request: RoundSpec) -> DesignSpec:
    """Runs that are still to be made count as made. Those that failed do not."""
    fields = {name: value for name, value in request.stated.items() if name in _OF_ONE_ROUND}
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
        DesignSpec, _OF_ONE_ROUND, **fields, existing=existing or None, rounding="exact", seed=seed
    )
    _check_room(len(study.runs) + spec.size)
    return spec


def further_round(study: Study, request: RoundSpec, plan: Plan) -> Study:
    if plan.spec.blocks is not None and "blocks" not in study.plan.fields:
        study = study.with_fields(blocks=plan.spec.blocks.model_dump(exclude_unset=True))
    held = _idle_settings(plan)
    return _with_round(study, plan, request.stated, held)


def _with_round(
    study: Study, plan: Plan, request: dict[str, Any] | None, held: dict[str, Level]
) -> Study:
    design = describe(plan)
    assert design.allocation is not None
    _check_room(len(study.runs) + design.allocation.total)
    runs, number = plan.runs, len(study.plan.rounds) + 1
    if runs.blocks is not None:
        last = max((run.block or 0 for run in study.runs), default=0)
        runs = replace(runs, blocks=runs.blocks - runs.blocks.min() + last)
    records = _records(plan, runs, len(study.runs) + 1, number)
    for record in records if held else ():
        record.settings = (record.settings or {}) | held
    summary = Round(
        round=number,
        request=request,
        runs=len(records),
        status=design.shown_status,
        efficiency=design.shown_efficiency,
        power=design.power,
        notes=[note for note in design.notes if note != FURTHER_RUNS],
    )
    rounds = [*study.plan.rounds, summary]
    return Study(study.plan.model_copy(update={"rounds": rounds}), study.pool, study.runs + records)


def _earlier_runs(study: Study, plan: Plan, made: Runs) -> list[RunRecord]:
    _check_room(int(made.counts.sum()))
    refuse_far_settings(made, plan.pool)
    which, blocks = made.each_repeat(), None
    if plan.spec.blocks is not None or made.blocks is not None:
        blocks = earlier_blocks(plan.spec, made, which)
    runs = Runs(made.arms[which], None if made.settings is None else made.settings[which], blocks)
    records = _records(plan, runs, 1, 0)
    if made.responses is not None:
        if len(which) > len(made):
            raise InvalidProblem("existing: a reward is of one run, so list each with its own.")
        for record, reward in zip(records, made.responses[which].tolist(), strict=True):
            record.results = {study.responses[0]: reward}
    return records


def _records(plan: Plan, runs: Runs, first: int, number: int) -> list[RunRecord]:
    pool, is_named = plan.pool, arm_heading(plan.pool) is not None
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
    """As even as can be, and none larger than the plan's."""
    size = max(planned["sizes"])
    budget = min(request.budget or size, MAX_STUDY_RUNS)
    count = math.ceil(budget / size)
    return {"sizes": [(budget + at) // count for at in reversed(range(count))]}


def _idle_settings(plan: Plan) -> dict[str, Level]:
    """A factor that the model has dropped is held at its middle, unless others depend on it."""
    region = read_region(plan.spec)
    if region is None or plan.pool.factorial is None or plan.pool.factorial.candidates.is_table:
        return {}
    idle = sorted(set(range(len(region.factors))) - {*plan.pool.factorial.model.used, *region.tied})
    middles = region.snapped(np.array([(region.lows + region.highs) / 2]), idle)[0].tolist()
    held = () if plan.spec.constraints or plan.spec.variances else idle
    return {region.factors[at].name: region.factors[at].level(middles[at]) for at in held}


def _check_room(runs: int) -> None:
    if runs > MAX_STUDY_RUNS:
        raise ProblemTooLarge(f"budget: a study may have at most {MAX_STUDY_RUNS:,} runs.")
