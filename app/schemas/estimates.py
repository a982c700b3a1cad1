"""`POST /v1/estimates`."""

from typing import Annotated, Self

from pydantic import BaseModel, Field, model_validator

from app.schemas.designs import SheetText, optional
from app.schemas.pools import Delta, FirstError, PoolRequest, Settings, Sigma, Strict
from app.tables.run_sheet import MAX_RUNS

MAX_PREDICTIONS = 250_000
LARGEST_REWARD = 1e100


class Measurement(Strict):
    arm: str | None = Field(None, description="The arm's name, or its index as text.")
    settings: Settings | None = Field(
        None, description="With `factors`, instead: the levels used, which may be off the grid."
    )
    reward: float = Field(ge=-LARGEST_REWARD, le=LARGEST_REWARD)

    @model_validator(mode="after")
    def _one_arm(self) -> Self:
        if (self.arm is None) == (self.settings is None):
            raise ValueError("give either arm or settings")
        return self


class EstimateRequest(PoolRequest):
    observations: (
        Annotated[list[Measurement], Field(min_length=1, max_length=MAX_RUNS), FirstError] | None
    ) = None
    run_sheet: SheetText | None = Field(
        None, description="Instead of `observations`: the text of a filled-in run sheet."
    )
    sigma: Sigma | None = Field(
        None, description="The noise's standard deviation. By default it comes from the residuals."
    )
    delta: Delta = Field(0.05, description="The chance that any of the intervals misses.")
    top: Annotated[int, Field(ge=1, le=MAX_PREDICTIONS)] | None = Field(
        None, description="Predict only this many arms: those of the highest means, best first."
    )

    @model_validator(mode="after")
    def _one_kind_of_data(self) -> Self:
        if (self.observations is None) == (self.run_sheet is None):
            raise ValueError("observations: give either observations or a run sheet")
        return self


class Coefficient(BaseModel):
    """All null if the observations cannot tell it from the other coefficients."""

    name: str
    estimate: float | None
    standard_error: float | None
    lower: float | None
    upper: float | None


class Prediction(BaseModel):
    """All null for an arm outside the span of the observed ones."""

    arm: str
    settings: dict[str, int | float | str] | None = optional("With factors: each one's level.")
    mean: float | None
    lower: float | None
    upper: float | None


class Estimate(BaseModel):
    theta: list[float] = Field(description="The least-squares solution; the shortest, if many.")
    covariance: list[list[float | None]] | None
    coefficients: list[Coefficient] = Field(description="The intervals hold all at once.")
    predictions: list[Prediction] = Field(description="The intervals hold for all arms at once.")
    sigma: float | None = Field(description="As given, or from the residuals.")
    delta: float
    rank: int = Field(description="Of the observed arms.")
    degrees_of_freedom: int
    reason: str | None = optional("Why there are no intervals, or no value for a coefficient.")
