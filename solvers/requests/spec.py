"""The design, evaluation, estimate and study requests, shared by HTTP, the shell and Python."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, cast, get_args

import numpy as np
from pydantic import Discriminator, Field, Tag, model_validator

from solvers.answers.estimate import Goal, Transform
from solvers.criteria.registry import CRITERIA, SPREAD
from solvers.design.checks import MOST_CONSTRAINTS
from solvers.fields import (
    MAX_RESPONSES,
    AnyArray,
    AnyCells,
    AnyDataset,
    AnyLargePool,
    AnyVectors,
    Count,
    Delta,
    FirstError,
    Formula,
    Headings,
    Levels,
    Moderate,
    Name,
    PerArm,
    PositiveCount,
    RowsOfArms,
    SheetText,
    Sigma,
    Strict,
    Vector,
    VectorList,
    VectorsByName,
    one_error,
)
from solvers.problem import Robust, Rounding, SolverName
from solvers.quoting import listed, quoted
from solvers.requests.parts import (
    MAX_FACTORS,
    MAX_MEANS,
    MAX_SEARCHED_RUNS,
    Blocks,
    Categories,
    LevelList,
    Mean,
    MeasuredRun,
    Mixture,
    Parameters,
    Range,
    RegionLimit,
    RepeatedRun,
    Response,
    WeightLimit,
)
from solvers.sizes import MAX_ARMS, MAX_RANK, MAX_RUNS
from solvers.space.formulas import FormulaParts
from solvers.space.large_pool import LargePool
from solvers.space.nonlinear import Family
from solvers.tables.cells import Cells
from solvers.tables.dataset import Dataset
from solvers.tables.headings import REWARD, loose
from solvers.tables.roles import MOST_GROUPINGS
from solvers.tables.table import Mark

MAX_TIME_LIMIT = 3600
MAX_INEQUALITIES = 100
MAX_PARAMETERS = 50
MAX_SUBJECTS = 100_000
MAX_PREDICTIONS = 250_000
POOL_FIELDS = ("arms", "factors", "candidates")
_TABLES = Cells, Dataset, np.ndarray
_NEED_FACTORS = ("model", "categories", "region", "mixture", "mean", "means")

AIM = (
    "`model` plans runs that show how each factor acts. `best` seeks the best settings in the "
    "fewest runs."
)

Aim = Literal["model", "best"]
Pulls = Annotated[dict[str, Count], FirstError] | Annotated[list[RepeatedRun], FirstError]


def _form_of_levels(levels: object) -> str:
    if isinstance(levels, Categories) or (isinstance(levels, dict) and "categories" in levels):
        return "labels"
    return "ends" if isinstance(levels, dict | Range) else "list"


_AnyLevels = Annotated[
    Annotated[LevelList, Tag("list")]
    | Annotated[Range, Tag("ends")]
    | Annotated[Categories, Tag("labels")],
    Discriminator(_form_of_levels),
]
FactorLevels = Annotated[dict[Name, _AnyLevels], Field(min_length=1, max_length=MAX_FACTORS)]
Exclusions = Annotated[list[Levels], Field(max_length=10_000), FirstError]
RegionLimits = Annotated[list[RegionLimit], Field(max_length=MAX_INEQUALITIES)]


class PoolSpec(Strict):
    """The request fields that say what can be run (arms, factors or candidates), and the model."""

    arms: (
        VectorList
        | VectorsByName
        | RowsOfArms
        | AnyVectors
        | AnyLargePool
        | AnyArray
        | AnyCells
        | AnyDataset
        | None
    ) = Field(
        None,
        description="A list of vectors, or an object from name to vector. "
        "An unnamed arm's name is its index as text. An arm may be a list of rows, all of "
        "which one pull observes.",
    )
    factors: FactorLevels | None = Field(
        None, description="Instead of `arms`: each factor's levels, a range, or its categories."
    )
    candidates: (
        Annotated[list[Levels], Field(min_length=1, max_length=MAX_ARMS), FirstError]
        | AnyArray
        | AnyCells
        | AnyDataset
        | None
    ) = Field(
        None,
        description="Instead of `arms` or `factors`: a list of settings, the only runs allowed.",
    )
    model: Formula | None = Field(
        None,
        description="`linear` (the default), `interactions`, `quadratic`, or a formula such as "
        "`temp * flour + I(temp^2)`. It makes a pool in a file a table of `candidates`.",
    )
    categories: Headings | None = Field(
        None, description="Factors or columns whose numbers are only labels."
    )
    numbers: Headings | None = Field(None, description="Columns to read as numeric factors.")
    ignore: Headings | None = Field(None, description="Columns that are not to be used.")
    exclude: Exclusions | None = Field(
        None, description="Combinations of levels that cannot be run."
    )
    region: RegionLimits | None = Field(
        None,
        description="Linear limits on the settings of a run, such as a greatest sum of two "
        "factors.",
    )
    mixture: Mixture | None = Field(
        None,
        description="Factors that are the ingredients of a blend, and add up to a total. The "
        "named models become Scheffé's mixture models.",
    )
    mean: Formula | None = Field(
        None,
        description="Instead of `model`: a nonlinear mean in the factors' own units, such as "
        "`e0 + emax*dose/(ed50 + dose)`.",
    )
    parameters: Parameters | None = Field(
        None,
        description="Guesses at the `mean`'s parameters, or with a `family` at the columns' "
        "coefficients. A value may be a range or a prior, and the whole a list of guesses.",
    )
    family: Family = Field(
        "gaussian",
        description="The kind of response: a measurement (`gaussian`), successes (`binomial`) or "
        "counts (`poisson`). With `model`, the link is the canonical one.",
    )
    intercept: bool | None = Field(
        None,
        description="With `arms`: true adds a column of ones, and false says that there is none "
        "on purpose.",
    )
    variances: PerArm | None = Field(
        None, description="Each arm's relative noise variance: a list, or by name with default 1."
    )
    ridge: Annotated[float, Field(ge=1e-6, le=1e12)] | None = Field(
        None,
        description="A prior precision for every coefficient but the intercept, which allows "
        "fewer runs than terms.",
    )
    header: bool | None = Field(
        None, description="Whether a pool in a file has a header. Needed only if that is unclear."
    )
    names: bool | None = Field(
        None,
        description="Whether the first column of a pool in a file holds the arms' names; false "
        "says that no column does.",
    )
    decimal: Mark | None = Field(
        None, description="The files' decimal mark. Needed only for cells such as 1.250."
    )
    worksheet: Name | None = Field(None, description="Which of a workbook's sheets to read.")

    @model_validator(mode="before")
    @classmethod
    def _a_table_with_a_model_is_candidates(cls, fields: Any) -> Any:
        if not isinstance(fields, dict) or not isinstance(fields.get("arms"), _TABLES):
            return fields
        for other in ("factors", "candidates"):
            if fields.get(other) is not None:
                raise ValueError(f"{other}: the table is the pool already; give one or the other")
        is_sought = fields.get("aim") == "best" and isinstance(fields["arms"], Cells)
        if not is_sought and all(fields.get(name) is None for name in _NEED_FACTORS):
            return fields
        return {**fields, "arms": None, "candidates": fields["arms"]}

    @model_validator(mode="after")
    def _one_kind_of_pool(self) -> Self:
        given = [name for name in POOL_FIELDS if getattr(self, name) is not None]
        if len(given) > 1:
            raise ValueError(f"{given[1]}: give {given[0]} or {given[1]}, not both")
        for name in (*_NEED_FACTORS, "exclude"):
            if self.arms is not None and getattr(self, name, None) is not None:
                raise ValueError(f"{name}: it needs factors or candidates, and arms are vectors")
        if self.intercept is not None and (self.model is not None or set(given) - {"arms"}):
            raise ValueError("intercept: it is for arms; a model has one unless it says `- 1`")
        if self.mean is not None and self.model is not None:
            raise ValueError("mean: give mean or model, not both")
        if self.parameters is not None and self.mean is None and self.family == "gaussian":
            raise ValueError("parameters: a linear model's design does not depend on them")
        for name in ("header", "names"):
            if getattr(self, name) is not None and self.table is None:
                raise ValueError(f"{name}: it applies only to a pool in a table")
        return self

    @property
    def table(self) -> object:
        """The pool as given, if it is a table with columns to read; otherwise None."""
        return self.arms if isinstance(self.arms, Cells) else self.candidates

    @property
    def has_pool(self) -> bool:
        """Whether the request gives `arms`, `factors` or `candidates`."""
        return not self.omits(*POOL_FIELDS)

    def omits(self, *fields: str) -> bool:
        """Whether all the named fields are None."""
        return all(getattr(self, name) is None for name in fields)


Costs = (
    Vector | Annotated[dict[str, Moderate | Annotated[dict[str, Moderate], FirstError]], FirstError]
)
Money = Annotated[float, Field(gt=0, le=1e50)]
WeightLimits = Annotated[list[WeightLimit], Field(max_length=MOST_CONSTRAINTS), FirstError]


class DesignGoalSpec(PoolSpec):
    """The fields shared by design and evaluation requests: a pool, and what makes a design good."""

    means: Annotated[list[Mean], Field(min_length=1, max_length=MAX_MEANS), FirstError] | None = (
        Field(None, description="Instead of `mean`: curves, any of which may be the true one.")
    )
    robust: Robust = Field(
        "average",
        description="With several guesses at the `parameters`: whether the design should do well "
        "on average, or for the worst guess.",
    )
    costs: Costs | None = Field(
        None,
        description="The cost of one pull of each arm: a list, or by name with default 1. For "
        'factors, what each adds: `{"run": 10, "flour": {"rye": 5}, "minutes": 0.2}`.',
    )
    subjects: (
        Annotated[list[Levels], Field(min_length=2, max_length=MAX_SUBJECTS), FirstError]
        | AnyCells
        | None
    ) = Field(
        None,
        description="A table of units with known covariates. Each gets one run, and `factors` are "
        "what is assigned.",
    )
    targets: (
        VectorList
        | Annotated[list[Name], Field(max_length=MAX_RANK), FirstError]
        | VectorsByName
        | Annotated[list[Levels], FirstError]
        | AnyArray
        | AnyCells
        | None
    ) = Field(
        None,
        description="The vectors whose predictions matter, for G, I and c (exactly one). "
        "With a model they may be settings. Or, for D too, the names of the coefficients that "
        "matter.",
    )
    constraints: WeightLimits | None = Field(
        None, description="Linear limits on the design, such as the most runs at some level."
    )
    blocks: Blocks | None = Field(
        None,
        description="Groups of runs that share a day, a batch or a plot. Their sizes add up to "
        "the budget.",
    )
    hard_to_change: Annotated[list[Name], Field(max_length=MAX_FACTORS)] | None = Field(
        None, description="Factors that are set once for each block: a split plot."
    )
    sigma: Sigma = Field(1.0, description="The noise's standard deviation, as you expect it.")
    delta: Delta = Field(
        0.05, description="The chance that `error_bound` fails, and the level of `power`'s tests."
    )
    effect: Sigma | None = Field(
        None,
        description="The smallest change in the response worth detecting, for each term's "
        "`power`: from a factor's low level to its high one, or for a square, from "
        "the middle to the ends.",
    )
    time_limit: float = Field(
        60.0, gt=0, le=MAX_TIME_LIMIT, description="Seconds until the best answer so far is sent."
    )

    @property
    def seconds_allowed(self) -> float:
        """The time limit in seconds. For a pool read in passes, the default is the maximum."""
        is_large = isinstance(self.arms, LargePool) and not self.arms.fits_in_memory
        is_default = "time_limit" not in self.model_fields_set
        return MAX_TIME_LIMIT if is_large and is_default else self.time_limit

    @property
    def names_targets(self) -> bool:
        """Whether `targets` lists the names of coefficients, and not points to predict."""
        return isinstance(self.targets, list) and any(isinstance(t, str) for t in self.targets[:1])

    @property
    def is_per_arm(self) -> bool:
        """Whether some field has a number for each arm, so that runs must come from the pool."""
        return any(
            getattr(self, name, None) is not None
            for name in ("constraints", "variances", "max_pulls", "costs")
        )

    @model_validator(mode="after")
    def _guesses_and_subjects_fit(self) -> Self:
        for name in ("mean", "model", "parameters") if self.means else ():
            if getattr(self, name) is not None:
                raise ValueError(f"{name}: each of the means has its own, so give none beside them")
        if self.subjects is not None and self.factors is None:
            raise ValueError("subjects: they need factors, which say what is to be assigned")
        for name in ("blocks", "mixture", "variances", "max_pulls", "precision", "power"):
            if self.subjects is not None and getattr(self, name, None) is not None:
                hint = "; make the block a column of theirs" if name == "blocks" else ""
                raise ValueError(f"{name}: it cannot be combined with subjects{hint}")
        return self

    @model_validator(mode="after")
    def _blocks_make_sense(self) -> Self:
        if self.hard_to_change and self.blocks is None:
            raise ValueError(
                "hard_to_change: it needs blocks, with the number of runs in each plot"
            )
        if self.hard_to_change and self.blocks and self.blocks.variance_ratio is None:
            raise ValueError(
                "blocks.variance_ratio: fixed blocks would swallow the effects of the hard "
                "factors; give a ratio"
            )
        if self.blocks and self.family != "gaussian":
            if not self.omits("mean", "means", "arms"):
                raise ValueError("blocks: with a family they need a model, on whose link they act")
            if self.blocks.variance_ratio is None:
                raise ValueError(
                    "blocks.variance_ratio: with a family, give the blocks' variance on the link's "
                    "scale; a large one is like fixed blocks"
                )
        if self.effect is not None and (
            not self.omits("mean", "means") or self.family != "gaussian"
        ):
            raise ValueError("effect: power is for linear models with Gaussian noise")
        return self


class DesignSpec(DesignGoalSpec):
    """A request for an optimal design: what can be run, the criterion, and how many runs."""

    criterion: str = Field(
        "D",
        max_length=40,
        description="What the design should achieve, in either letter case. "
        + "; ".join(f"`{name}`: {kind.summary}" for name, kind in CRITERIA.items())
        + f"; `{SPREAD}`: runs that lie far apart, for a space-filling design with no model",
        examples=[*CRITERIA, SPREAD],
    )
    budget: PositiveCount | None = Field(
        None, description="How many runs (pulls) to share out among the arms."
    )
    spend: Money | None = Field(
        None, description="With `costs`: the most that the pulls may cost. It needs no `budget`."
    )
    precision: Annotated[float, Field(gt=0)] | None = Field(
        None, description="Instead of `budget`: find one at which `error_bound` is at most this."
    )
    power: Delta | None = Field(
        None,
        description="Instead of `budget`, with `effect`: find the fewest runs at which every "
        "term's test has this chance of detecting the effect. The sizes of `blocks` "
        "are repeated as often as it takes.",
    )
    rounding: Rounding | None = Field(
        None,
        description="`exact` spends exactly the budget, and is the default for factors and "
        "candidates. `ceil`, the default for arms, rounds each arm's share up.",
    )
    max_pulls: PositiveCount | None = Field(
        None, description="With `exact`: the most pulls of any one arm. 1 picks a subset."
    )
    prove: bool = Field(
        False,
        description="Spend the `time_limit` on proving that no design of this size is better.",
    )
    center_points: Count | None = Field(
        None,
        description="How many of the budget's runs to put at the middle of the factors' ranges.",
    )
    existing: Pulls | SheetText | AnyCells | None = Field(
        None, description="Pulls already made: by arm name, as runs, or as a run sheet's text."
    )
    solver: SolverName = Field("auto", description="The algorithm that finds the weights.")
    tolerance: float = Field(1e-6, gt=0, lt=1, description="Stop at efficiency ≥ 1 − tolerance.")
    seed: Annotated[int, Field(ge=0, le=2**63 - 1)] | None = Field(
        None, description="Fixes the order of the runs, and a spread design. The default is 0."
    )
    run_sheet: bool = Field(False, description="Add the run sheet to a JSON answer.")
    sensitivity: bool = Field(
        False,
        description="Add each arm's variance, and the bound that proves the weights optimal.",
    )
    prediction_variance: bool = Field(
        False, description="Add percentiles of the prediction variance over the pool."
    )

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        if self.spend is not None and self.costs is None:
            raise ValueError("spend: it needs costs, which say what each run takes of it")
        if self.spend is not None and not self.omits("precision", "power"):
            raise ValueError("spend: it sets the number of runs, so give no precision or power")
        if self.rounding == "ceil" and (self.subjects is not None or (self.spend and self.size)):
            raise ValueError("rounding: with subjects, or both budget and spend, it must be exact")
        if self.power is not None:
            if self.effect is None:
                raise ValueError("power: it needs effect, the change in the response that matters")
            if self.budget is not None or self.precision is not None:
                raise ValueError("power: it finds the budget, so give no budget or precision")
            if self.rounding == "ceil":
                raise ValueError("rounding: a design for a power is always exact")
        if self.prove and (not self.size or self.power is not None):
            raise ValueError("prove: it needs a budget, since the proof is for one number of runs")
        if self.rounding == "ceil" and any(limit.counts_runs for limit in self.constraints or ()):
            raise ValueError("rounding: rounding up cannot keep to at_most or at_least; use exact")
        if self.effect is not None and not self.has_size:
            raise ValueError("effect: it needs a budget, or a power to reach")
        if self.blocks and self.blocks.sizes:
            if self.budget not in (None, self.size):
                raise ValueError(
                    f"budget: the blocks' sizes add up to {self.size}, not {self.budget}"
                )
            if self.size > MAX_SEARCHED_RUNS:
                raise ValueError(f"blocks.sizes: they may add up to at most {MAX_SEARCHED_RUNS:,}")
            if self.rounding == "ceil":
                raise ValueError("rounding: a design in blocks is always exact")
        if (self.center_points or 0) > self.size and self.power is None:
            raise ValueError("center_points: they are inside the budget, so give a larger one")
        if self.ridge is not None and not self.has_size:
            raise ValueError(
                "ridge: it needs a budget, as its weight depends on the number of runs"
            )
        return self

    @property
    def size(self) -> int:
        """The number of runs that `budget` or `blocks` states, or 0 if neither does."""
        return sum(self.blocks.sizes) if self.blocks and self.blocks.sizes else self.budget or 0

    @property
    def counts_runs(self) -> bool:
        """Whether some field is about whole runs, so that the design is exact by default."""
        has_totals = any(limit.counts_runs for limit in self.constraints or ())
        return (
            has_totals
            or self.prove
            or not self.omits("blocks", "spend", "subjects")
            or self.is_spread
        )

    @property
    def is_spread(self) -> bool:
        """Whether the request is for a space-filling design."""
        return self.criterion.lower() == SPREAD

    @property
    def has_size(self) -> bool:
        """Whether the request states a number of runs, or something that determines one."""
        return self.size > 0 or not self.omits("precision", "power", "spend", "subjects")


class EvaluationSpec(DesignGoalSpec):
    """A request to score an existing design against the best one on the same pool."""

    pulls: Pulls | None = Field(
        None, description="The design to score: a count for each arm by name, or a list of runs."
    )
    run_sheet: SheetText | AnyCells | None = Field(
        None, description="Instead of `pulls`: the text of a run sheet."
    )

    @model_validator(mode="after")
    def _one_design(self) -> Self:
        if (self.pulls is None) == (self.run_sheet is None):
            raise ValueError("pulls: give either pulls or a run sheet")
        return self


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
