"""The requests that change a study's plan or add a round, and their checks."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from solvers.answers.estimate import Transform
from solvers.errors import InvalidProblem, ProblemTooLarge
from solvers.fields import (
    Count,
    Delta,
    FirstError,
    Formula,
    Levels,
    Name,
    PositiveCount,
    Sigma,
    Strict,
)
from solvers.quoting import quoted
from solvers.requests.analysis_spec import AIM, Aim, Goals, StudySpec
from solvers.requests.design_spec import MAX_TIME_LIMIT, Money, WeightLimits
from solvers.requests.parts import Blocks, Parameters
from solvers.requests.pool_spec import Exclusions, FactorLevels, RegionLimits
from solvers.requests.results import check_response_in_model
from solvers.requests.runs import refuse_far_settings
from solvers.studies.analysis import planned_runs
from solvers.studies.records import MAX_STUDY_RUNS, Study

MAX_SEARCH_RUNS, MAX_SEARCH_ROUND = 1000, 400  # with the aim `best`
OF_ONE_ROUND = (
    "budget",
    "spend",
    "precision",
    "power",
    "center_points",
    "blocks",
    "rounding",
    "seed",
)
_ONLY_FOR_A_MODEL = (
    *("power", "precision", "effect", "center_points", "criterion", "targets", "constraints"),
    *("mean", "ridge", "prove", "sigma", "solver", "tolerance", "prediction_variance"),
    *("costs", "spend", "robust", "sensitivity"),
)


class StudyChange(Strict):
    """A request to change a study's plan, such as its model or its goal.

    Each field that you give replaces the plan's value, and null changes nothing. `factors` changes
    only the factors that it names.
    """

    model: Formula | None = None
    parameters: Parameters | None = None
    goal: Goals | None = None
    transform: Transform | None = None
    fixed_blocks: bool | None = None
    aim: Aim | None = Field(None, description=AIM)
    factors: FactorLevels | None = Field(None, description="New levels, for some of the factors.")

    @property
    def stated(self) -> dict[str, Any]:
        """The fields that the request gave a value other than null."""
        given = self.model_dump(exclude_unset=True)
        return {name: value for name, value in given.items() if value is not None}


class RoundSpec(StudyChange):
    """A request to add a round of runs to a study.

    `budget`, `spend`, `power`, `center_points`, `blocks` and `settings` apply to this round only.
    Design fields such as `model` or `region` replace the value in the study's plan, for later
    rounds too. `factors` changes only the factors that it names, and null changes nothing.
    """

    round: PositiveCount | None = Field(
        None,
        description="The new round's number, which makes the request safe to repeat. The first "
        "was 1.",
    )
    budget: PositiveCount | None = Field(None, description="How many runs to add.")
    settings: (
        Annotated[list[Levels | Name], Field(min_length=1, max_length=MAX_STUDY_RUNS), FirstError]
        | None
    ) = Field(
        None,
        description="Instead of `budget`: runs of your own, each as its settings or an arm's name.",
    )
    spend: Money | None = Field(
        None, description="The most that the round's runs may cost, by the plan's `costs`."
    )
    power: Delta | None = None
    blocks: Blocks | None = Field(
        None, description="The round's blocks. By default they are like the plan's, if it has any."
    )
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
        sizes = self.blocks.sizes if self.blocks else None
        if self.settings is None:
            if not (self.budget or self.spend or self.power or sizes):
                raise ValueError("budget: say how many runs to add, or give their settings")
        elif self.budget or self.spend or self.power or self.center_points:
            raise ValueError("settings: they are the whole round, so give no other size")
        elif sizes and sum(sizes) != len(self.settings):
            raise ValueError(f"blocks.sizes: they must add up to the {len(self.settings)} settings")
        return self


def check_study(spec: StudySpec) -> None:
    """Validate a request for a new study, as far as is possible before its design is solved."""
    if spec.aim == "best":
        _refuse_in_a_search({name: getattr(spec, name) for name in spec.model_fields_set})
    elif not spec.has_size:
        raise InvalidProblem(
            "budget: a study needs a budget, a spend, blocks, a power or a precision."
        )
    if spec.response is not None:
        check_response_in_model(spec.model, spec.responses)
    check_room(spec.size, spec.aim, spec.size)


def changed(study: Study, change: StudyChange) -> Study:
    """Return a copy of the study whose plan has the requested changes.

    Raise `InvalidProblem` if the runs so far could not be analysed under the new plan.
    """
    passing = (*OF_ONE_ROUND, "round", "settings")
    fields = {name: value for name, value in change.stated.items() if name not in passing}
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
    check_room(len(study.runs), study.aim)
    if study.aim == "best":  # the plan's other fields were about its earlier rounds
        lasting = {name: study.plan.fields.get(name) for name in ("constraints", "mean")}
        _refuse_in_a_search(change.stated | lasting)
    pool, runs = planned_runs(study)
    try:
        refuse_far_settings(runs, pool)
    except InvalidProblem as error:
        hint = "Further runs can be kept to a part of a range (`region`)."
        raise InvalidProblem(f"{error} {hint}") from None
    # The analysis would take `Rye` for `rye`, but the runs that are stored keep their spelling.
    for factor in (factor for factor in pool.factors if factor.name in (change.factors or ())):
        for level in dict.fromkeys((run.settings or {})[factor.name] for run in study.runs):
            factor.value(level, f"factors.{factor.name}, in the runs so far")
    return study


def check_room(runs: int, aim: Aim, added: int = 0) -> None:
    """Raise `ProblemTooLarge` if a study would have too many `runs` in all.

    A search for the best settings has a lower limit, and another on the runs `added` in one round.
    """
    if runs > MAX_STUDY_RUNS:
        raise ProblemTooLarge(f"budget: a study may have at most {MAX_STUDY_RUNS:,} runs.")
    if aim == "best" and (runs > MAX_SEARCH_RUNS or added > MAX_SEARCH_ROUND):
        raise ProblemTooLarge(
            f"budget: with the aim best, a study may have at most {MAX_SEARCH_RUNS:,} runs, and a "
            f"round {MAX_SEARCH_ROUND}."
        )


def _refuse_in_a_search(fields: Mapping[str, Any]) -> None:
    for name in _ONLY_FOR_A_MODEL:
        value = fields.get(name)
        if value is not None and not (isinstance(value, int | list) and not value):
            raise InvalidProblem(f"{name}: it is for the aim model, and the aim is best.")
