"""The requests for an estimate and for a study, shared by HTTP, the shell and Python."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, cast, get_args

from pydantic import Field, model_validator

from solvers.answers.estimate import Goal, Transform
from solvers.fields import (
    MAX_RESPONSES,
    AnyCells,
    Delta,
    FirstError,
    Headings,
    Name,
    SheetText,
    Sigma,
    Strict,
    one_error,
)
from solvers.quoting import listed, quoted
from solvers.requests.design_spec import DesignGoalSpec, DesignSpec
from solvers.requests.parts import (
    MeasuredRun,
    Response,
)
from solvers.requests.pool_spec import PoolSpec
from solvers.sizes import MAX_RUNS
from solvers.space.formulas import FormulaParts
from solvers.tables.headings import REWARD, loose
from solvers.tables.roles import MOST_GROUPINGS

MAX_PREDICTIONS = 250_000
AIM = (
    "`model` plans runs that show how each factor acts. `best` seeks the best settings in the "
    "fewest runs."
)

Aim = Literal["model", "best"]
_Goal = Annotated[
    Literal["max", "min"] | Response, one_error("a goal is max, min or a target number")
]
Goals = _Goal | Annotated[dict[Name, _Goal], Field(max_length=MAX_RESPONSES)]


class ResponseSpec(Strict):
    """The request fields that say which results are measured, and the goal for each."""

    response: Name | Annotated[list[Name], Field(min_length=1, max_length=MAX_RESPONSES)] | None = (
        Field(None, description="The column of results, or several. The default is `reward`.")
    )
    goal: Goals = Field(
        "max", description="`max`, `min` or a target number; for several responses, by name."
    )
    transform: Transform | None = Field(
        None,
        description="Fit this function of the response. With no `model`, the default chooses one.",
    )
    trials: Name | None = Field(
        None,
        description="With `binomial`: the column of trials. The response counts successes.",
    )
    fixed_blocks: bool | None = Field(
        None,
        description="Fit blocks as fixed effects, each with a level of its own, and not as random "
        "ones by REML. The default does so only if there are two, `block` is not "
        "given, and every term can be told from them.",
    )

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        names = [loose(name) for name in (*self.responses, *filter(None, [self.trials]))]
        if len(set(names)) < len(names):
            raise ValueError("response: a column is named twice")
        for name in self.goal if isinstance(self.goal, dict) else ():
            if loose(name) not in names[: len(self.responses)]:
                raise ValueError(
                    f"goal: {quoted(name)} is not one of the responses ({listed(self.responses)})"
                )
        if self.trials is not None and getattr(self, "family", None) != "binomial":
            raise ValueError("trials: it needs the family binomial")
        if self.stated_transform not in (None, "none"):
            field = "transform" if self.transform else "model"
            if getattr(self, "family", "gaussian") != "gaussian":
                raise ValueError(f"{field}: a family has a scale of its own, so give no transform")
            if getattr(self, "mean", None) is not None:
                raise ValueError("transform: a mean is in the response's own units, so give none")
        return self

    @property
    def stated_transform(self) -> Transform | None:
        """The response's transform, from `transform` or left of the formula's ~; else None."""
        written = FormulaParts.of(getattr(self, "model", None) or "").transform
        if written is None:
            return self.transform
        if written not in get_args(Transform):
            raise ValueError(f"model: left of the ~ there may be log, sqrt or logit, not {written}")
        if self.transform not in (None, written):
            raise ValueError(f"transform: it is {self.transform}, but the model says {written}")
        return cast(Transform, written)

    @property
    def responses(self) -> list[str]:
        """The names of the responses, always as a list."""
        return self.response if isinstance(self.response, list) else [self.response or REWARD]

    def goal_of(self, response: str) -> Goal:
        """Return the goal for one response: "max" (the default), "min" or a target number."""
        if not isinstance(self.goal, dict):
            return self.goal
        return next((g for name, g in self.goal.items() if loose(name) == loose(response)), "max")


class AnalysisSpec(PoolSpec, ResponseSpec):
    """The request fields that say how results are analysed, for an estimate or a study."""

    block: Name | Annotated[list[Name], Field(min_length=1, max_length=MOST_GROUPINGS)] | None = (
        Field(
            None,
            description="The column of blocks or plots, or several. `rep/plot` nests plots in "
            "reps, and `rep:gen` is each combination. The default is `block`.",
        )
    )
    sigma: Sigma | None = Field(
        None, description="The noise's standard deviation. By default it comes from the residuals."
    )
    delta: Delta = Field(0.05, description="The chance that any of the intervals misses.")
    top: Annotated[int, Field(ge=1, le=MAX_PREDICTIONS)] | None = Field(
        None, description="Predict only this many arms: those that meet the goal best."
    )
    profiles: bool = Field(False, description="Add the mean along each factor, for plots.")

    @property
    def stated_blocks(self) -> list[str]:
        """The block columns that the request names, in `block` or as the formula's random terms."""
        given = [self.block] if isinstance(self.block, str) else self.block or []
        return [*given, *FormulaParts.of(self.model or "").blocks]

    @model_validator(mode="after")
    def _counts_have_their_own_noise(self) -> Self:
        for name in ("sigma", "variances"):
            if self.family != "gaussian" and getattr(self, name) is not None:
                raise ValueError(
                    f"{name}: the noise of {self.family} counts follows from their mean"
                )
        return self


class EstimateSpec(AnalysisSpec):
    """A request to fit a model to results, given as observations or as a table."""

    observations: (
        Annotated[list[MeasuredRun], Field(min_length=1, max_length=MAX_RUNS), FirstError] | None
    ) = Field(None, description="The runs, each with its measured `reward`.")
    run_sheet: SheetText | AnyCells | None = Field(
        None, description="Instead of `observations`: the text of a table with a row for each run."
    )
    covariates: Headings | None = Field(
        None, description="Columns that were measured beforehand: adjusted for, and never set."
    )
    order: Name | None = Field(
        None, description="The column of the runs' order. A steady drift along it is adjusted for."
    )

    @model_validator(mode="after")
    def _one_kind_of_data(self) -> Self:
        if (self.observations is None) == (self.run_sheet is None):
            raise ValueError("observations: give either observations or a run sheet")
        if self.observations is not None and isinstance(self.response, list):
            raise ValueError("response: several need a table; observations have one reward")
        for name in ("covariates", "order"):
            if self.observations is not None and getattr(self, name):
                raise ValueError(f"{name}: it names a table's columns, and observations have none")
        blocks = "/".join(self.stated_blocks)
        if self.observations is not None and ("/" in blocks or ":" in blocks):
            raise ValueError("block: nested or crossed blocks need a table, with their columns")
        return self


class StudySpec(DesignSpec, ResponseSpec):
    """A request to start a study: a design request, and what will be measured in its runs."""

    aim: Aim = Field("model", description=AIM)

    @model_validator(mode="after")
    def _can_be_analysed(self) -> Self:
        if self.means is not None:
            raise ValueError("means: a study fits one curve; plan a design, and fit each with mean")
        if self.subjects is not None:
            raise ValueError(
                "subjects: a study has none; plan a design, and estimate its run sheet"
            )
        return self


def applicable(plan: Mapping[str, Any], kind: type[PoolSpec]) -> dict[str, Any]:
    """Return those fields of a saved design request that a request of type `kind` can reuse.

    Fields that mean nothing to it, or something else, such as a design's `sigma`, are dropped.
    """
    parts = (DesignSpec, DesignGoalSpec, PoolSpec, ResponseSpec)
    shared = {name for part in parts if issubclass(kind, part) for name in part.model_fields}
    others = StudySpec.model_fields.keys() - shared
    fields = {name: value for name, value in plan.items() if name not in others}
    blocks = plan.get("blocks")
    if (
        issubclass(kind, AnalysisSpec)
        and isinstance(blocks, dict)
        and blocks.get("variance_ratio", 1) is None
    ):
        fields.setdefault("fixed_blocks", True)
    return fields
