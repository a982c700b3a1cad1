"""The requests for a design and for an evaluation, shared by HTTP, the shell and Python."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from solvers.criteria.registry import CRITERIA, SPREAD
from solvers.design.checks import MOST_CONSTRAINTS
from solvers.fields import (
    AnyArray,
    AnyCells,
    Count,
    Delta,
    FirstError,
    Levels,
    Moderate,
    Name,
    PositiveCount,
    SheetText,
    Sigma,
    Vector,
    VectorList,
    VectorsByName,
)
from solvers.problem import Robust, Rounding, SolverName
from solvers.requests.parts import (
    MAX_FACTORS,
    MAX_MEANS,
    MAX_SEARCHED_RUNS,
    Blocks,
    Mean,
    RepeatedRun,
    WeightLimit,
)
from solvers.requests.pool_spec import PoolSpec
from solvers.sizes import MAX_RANK
from solvers.space.large_pool import LargePool

MAX_TIME_LIMIT = 3600
MAX_SUBJECTS = 100_000

Pulls = Annotated[dict[str, Count], FirstError] | Annotated[list[RepeatedRun], FirstError]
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
        """The solve's time limit in seconds.

        If the request gives none and the pool is too large for memory, it is the maximum allowed.
        """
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
        """Whether the request needs an exact design (whole runs, not weights) by default.

        It does with blocks, a spend, subjects, a limit on a total, `prove` or space filling.
        """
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
