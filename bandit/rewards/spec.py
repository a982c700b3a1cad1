"""A reward as its user describes it."""

from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from bandit.errors import InvalidInput
from bandit.fields import (
    LARGEST_VALUE,
    SMALLEST_SCALE,
    Number,
    Positive,
    StrictModel,
    refusal,
)
from bandit.rewards.families import Binary, Bounded, CappedRevenue, Real, Revenue, RewardFamily

LONGEST_WINDOW = 366 * 24 * 3600
REWARD_TYPES = {
    "binary": "Clicks or conversions (0 or 1)",
    "revenue": "Revenue",
    "bounded": "A score within a range",
    "real": "Any measurement",
}

Window = Annotated[float, Field(strict=True, gt=0, le=LONGEST_WINDOW)]
Tolerance = Annotated[float, Field(strict=True, ge=0, le=LARGEST_VALUE)]


class RewardSpec(StrictModel):
    """What a reward is, and what happens when none comes."""

    type: Literal["binary", "revenue", "bounded", "real"] = "binary"
    """`binary`: 0 or 1. `revenue`: amounts that add up. `bounded`: from `low` to `high`.
    `real`: any measurement."""
    low: Number | None = None
    """The least `bounded` reward."""
    high: Number | None = None
    """The greatest `bounded` reward."""
    sigma: Positive | None = None
    """The noise's standard deviation, for `real` and `revenue`. Estimated if left out."""
    cap: Positive | None = None
    """For `revenue`: the most that one decision counts for. It makes the inference exact."""
    window: Window = 3600.0
    """Seconds for which a decision waits for its reward."""
    late: Literal["count", "ignore"] = "count"
    """What becomes of a reward after its window. `ignore` is for a window that defines the
    metric, as in "purchases within 30 days"."""
    default: Number | None = Field(default_factory=float)
    """Stands in for a reward that never comes; `null` leaves the decision out. It is 0 for
    `binary` and `revenue` and `null` for `real`, and `bounded` must give it."""

    @model_validator(mode="before")
    @classmethod
    def _resolve_default(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("type") == "real":
            return {"default": None, **given}
        return given

    @model_validator(mode="after")
    def _check_family(self) -> Self:
        if self.type == "bounded":
            self._check_bounded()
        elif self.low is not None or self.high is not None:
            raise refusal(f"reward.low and reward.high are for bounded rewards, not {self.type}.")
        if self.cap is not None and self.type != "revenue":
            raise refusal(f"reward.cap is for revenue, not {self.type} rewards.")
        if self.sigma is not None and self.cap is not None:
            raise refusal("reward.sigma cannot go with reward.cap, which already bounds the noise.")
        if self.sigma is not None and self.family.is_bounded:
            raise refusal(
                f"reward.sigma is for real and revenue rewards, as the range of {self.type} "
                "rewards already bounds their noise."
            )
        if self.family.adds_up and (self.default or 0) < 0:
            raise refusal(f"reward.default must be from 0 up for revenue, not {self.default}.")
        if self.default is not None:
            try:
                self.family.check(self.default, "reward.default")
            except InvalidInput as error:
                raise refusal(str(error)) from None
        return self

    def _check_bounded(self) -> None:
        if self.low is None or self.high is None:
            raise refusal("reward.low and reward.high are both required for bounded rewards.")
        if self.high - self.low < SMALLEST_SCALE:
            raise refusal(f"reward.high must exceed reward.low, by at least {SMALLEST_SCALE:g}.")
        if "default" not in self.model_fields_set:
            raise refusal(
                "reward.default is required for bounded rewards: give the value of a reward "
                "that never comes, or null to leave such decisions out."
            )

    @cached_property
    def family(self) -> RewardFamily:
        if self.low is not None and self.high is not None:
            return Bounded(self.low, self.high)
        if self.type == "revenue":
            return CappedRevenue(self.cap) if self.cap else Revenue(self.sigma)
        return Real(self.sigma) if self.type == "real" else Binary()


Goal = Literal["max", "min"]


class MetricSpec(RewardSpec):
    """A further outcome. With either tolerance it is a guardrail."""

    goal: Goal = "max"
    """Whether more of it is good."""
    tolerance: Tolerance | None = None
    """The harm that is acceptable, as a part of the control's mean: 0.1 is 10%."""
    absolute_tolerance: Tolerance | None = None
    """The same in the metric's own units, for rare events. With both, either will do."""

    @property
    def is_guardrail(self) -> bool:
        return self.tolerance is not None or self.absolute_tolerance is not None
