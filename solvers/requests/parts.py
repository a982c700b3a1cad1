"""The objects nested in a request: ranges, mixtures, blocks, runs, constraints and priors."""

from typing import Annotated, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from solvers.fields import (
    Count,
    FirstError,
    Formula,
    Level,
    Levels,
    Moderate,
    Name,
    PerArm,
    PositiveCount,
    Strict,
)
from solvers.sizes import MAX_GUESSES, MAX_RANK
from solvers.tables.columns import LARGEST_OUTCOME

MAX_FACTORS = 255
MAX_COMPONENTS = 50
MAX_SEARCHED_RUNS = 5000
MAX_LEVELS = 10_000
MAX_MEANS = 50
WEIGHT = "weight"  # the key, in a list of guesses, that says how likely each is

LevelList = Annotated[list[Level], Field(max_length=MAX_LEVELS), FirstError]
Response = Annotated[float, Field(ge=-LARGEST_OUTCOME, le=LARGEST_OUTCOME)]


class Range(Strict):
    """A numeric factor's range. It is continuous, unless it has `levels` or a `step`."""

    low: float
    high: float
    levels: int | None = Field(
        None, ge=2, le=MAX_LEVELS, description="Use only this many levels, evenly spaced."
    )
    step: float | None = Field(
        None,
        gt=0,
        description="Use only levels this far apart: the smallest change that can be set.",
    )
    scale: Literal["linear", "log"] = Field(
        "linear",
        description="With `log`, the factor is modelled and searched by its logarithm, and "
        "`levels` are in equal ratios.",
        exclude_if=lambda scale: scale == "linear",
    )

    @model_validator(mode="after")
    def _one_spacing(self) -> Self:
        if self.levels is not None and self.step is not None:
            raise ValueError("give levels or step, not both")
        return self


class RegionLimit(Strict):
    """A linear limit on a run's settings, in their units: min ≤ Σ coefficient × setting ≤ max."""

    coefficients: Annotated[dict[str, Moderate], Field(min_length=1, max_length=MAX_FACTORS)]
    min: Moderate | None = None
    max: Moderate | None = None

    @model_validator(mode="after")
    def _has_a_side(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give a min, a max or both")
        return self


class Mixture(Strict):
    """Factors that are the ingredients of a blend, and add up to a total in every run.

    A component that is not in `factors` may be anything from 0 to the total.
    """

    components: Annotated[list[Name], Field(min_length=2, max_length=MAX_COMPONENTS)]
    total: float = Field(1.0, ge=1e-50, le=1e50)
    at_most: PositiveCount | None = Field(None, description="The most components in one run.")


class Blocks(Strict):
    """Groups of runs that share a day, a batch or a plot, which may shift all their results."""

    sizes: (
        Annotated[
            list[PositiveCount], Field(min_length=1, max_length=MAX_SEARCHED_RUNS), FirstError
        ]
        | None
    ) = Field(
        None,
        description="The number of runs in each block. An evaluation may take them from the sheet.",
    )
    variance_ratio: Annotated[float, Field(ge=0, le=1e6)] | None = Field(
        1.0,
        description="The variance between blocks, divided by that between runs in a block. null "
        "means fixed blocks.",
    )


class Categories(Strict):
    """A categorical factor's levels. They are treated as labels, even if they are numbers."""

    categories: LevelList


class MadeRun(Strict):
    """A run that was made, given by its arm or its settings, as in a design's `runs`."""

    arm: str | None = Field(None, description="The arm's name, or its index as text.")
    settings: Levels | None = Field(None, description="The levels used; they may be off the grid.")
    run: Count | None = Field(None, description="The run's number. It is accepted and not used.")
    subject: Level | None = Field(
        None, description="The run's subject. It is accepted and not used."
    )
    block: Level | None = Field(None, description="The day or batch that the run belongs to.")

    @model_validator(mode="after")
    def _says_what_was_run(self) -> Self:
        if self.arm is None and self.settings is None:
            raise ValueError("give either arm or settings")
        return self


class RepeatedRun(MadeRun):
    """A run of an existing design, and how many times it was made."""

    pulls: Count = 1
    reward: Response | None = Field(
        None,
        description="The run's result, which does not affect a design. If some runs have one, "
        "those without are left out as failed.",
    )


class MeasuredRun(MadeRun):
    """A run and its measured result."""

    reward: Response | None = Field(
        description="The measured result. With null, the run is left out."
    )
    trials: PositiveCount = Field(
        1,
        description="With the family `binomial`: the number of trials, whose successes the reward "
        "counts.",
    )


class WeightLimit(Strict):
    """A linear constraint on a design, such as a cap on the runs at some level.

    Each arm has a coefficient, and the limit is on their mean over the runs, or on their total.
    """

    coefficients: PerArm | None = Field(
        None, description="A number for each arm: a list, or by name with default 0."
    )
    where: Levels | None = Field(
        None, description="Instead of `coefficients`: limit the runs that have these levels."
    )
    min: float | None = Field(
        None, description="The least mean over the runs; with `where`, the least share of the runs."
    )
    max: float | None = Field(None, description="The greatest mean, or share.")
    at_least: Moderate | None = Field(
        None, description="The least total over the runs; with `where`, the fewest runs."
    )
    at_most: Moderate | None = Field(None, description="The greatest total, or the most runs.")

    @property
    def counts_runs(self) -> bool:
        """Whether the constraint limits a total, which depends on the number of runs."""
        return self.at_least is not None or self.at_most is not None

    @model_validator(mode="after")
    def _one_kind_of_sum(self) -> Self:
        if (self.coefficients is None) == (self.where is None):
            raise ValueError("give either coefficients or where")
        return self


class Prior(Strict):
    """A parameter's prior: uniform from `low` to `high`, or normal with a `mean` and an `sd`."""

    low: Moderate | None = None
    high: Moderate | None = None
    mean: Moderate | None = None
    sd: Annotated[float, Field(gt=0, le=1e50)] | None = None
    scale: Literal["linear", "log"] = Field(
        "linear",
        description="With `log`, the parameter's logarithm is what is uniform or normal. The "
        "numbers stay in the parameter's own units.",
    )

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        given = [name for name in ("low", "high", "mean", "sd") if getattr(self, name) is not None]
        if given not in (["low", "high"], ["mean", "sd"]):
            raise ValueError("give low and high, or mean and sd")
        if self.low is not None and self.high is not None and self.low >= self.high:
            raise ValueError("high must be above low; for a value that is known, give the number")
        if self.scale == "log" and (self.low or self.mean or 0) <= 0:
            raise ValueError(f"on a log scale, {given[0]} must be above 0")
        return self


def _form_of_value(value: object) -> str:
    return "prior" if isinstance(value, dict | Prior) else "number"


def _form_of_parameters(given: object) -> str:
    if not isinstance(given, list):
        return "one"
    first = given[0] if given else None
    return "several" if isinstance(first, dict) else "rows" if isinstance(first, list) else "row"


_Value = Annotated[
    Annotated[Moderate, Tag("number")] | Annotated[Prior, Tag("prior")],
    Discriminator(_form_of_value),
]
Guess = Annotated[dict[Name, _Value], Field(max_length=MAX_RANK)]
_Row = Annotated[list[Moderate], Field(min_length=1, max_length=MAX_RANK), FirstError]
Parameters = Annotated[
    Annotated[Guess, Tag("one")]
    | Annotated[list[Guess], Field(max_length=MAX_GUESSES), FirstError, Tag("several")]
    | Annotated[_Row, Tag("row")]
    | Annotated[list[_Row], Field(max_length=MAX_GUESSES), FirstError, Tag("rows")],
    Discriminator(_form_of_parameters),
]


class Mean(Strict):
    """One candidate for the true nonlinear curve: its formula and guesses at its parameters."""

    mean: Formula
    parameters: Parameters
    weight: float = Field(
        1.0, gt=0, le=1e50, description="How likely this curve is, relative to the others."
    )
