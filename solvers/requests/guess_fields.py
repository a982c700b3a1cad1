"""The fields that state guesses at a model's parameters."""

from typing import Annotated, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from solvers.fields import FirstError, Formula, Moderate, Name, Strict
from solvers.sizes import MAX_GUESSES, MAX_RANK

MAX_MEANS = 50
WEIGHT = "weight"


class Prior(Strict):
    """A prior for an uncertain parameter: uniform from `low` to `high`, or normal by `mean`, `sd`."""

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
