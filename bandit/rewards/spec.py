"""The request fields that describe a session's reward and its other metrics."""

from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from bandit.errors import InvalidInput
from bandit.fields import (
    LARGEST_VALUE,
    LONGEST_TIME,
    SMALLEST_SCALE,
    Number,
    Positive,
    StrictModel,
    refusal,
)
from bandit.rewards.families import Binary, Bounded, CappedRevenue, Real, Revenue, RewardFamily

REWARD_TYPES = {
    "binary": "Clicks or conversions (0 or 1)",
    "revenue": "Revenue",
    "bounded": "A score within a range",
    "real": "Any measurement",
}

Goal = Literal["max", "min"]
Aggregate = Literal["first", "mean", "max", "sum"]
RewardType = Literal["binary", "revenue", "bounded", "real"]
Late = Literal["count", "ignore"]
Window = Annotated[float, Field(strict=True, gt=0, le=LONGEST_TIME)]
Tolerance = Annotated[float, Field(strict=True, ge=0, le=LARGEST_VALUE)]


_AGGREGATES = {
    "binary": ["first"],
    "revenue": ["sum"],
    "bounded": ["first", "mean", "max"],
    "real": ["first", "mean", "max", "sum"],
}


class OutcomeSpec(StrictModel):
    """The description of a reward or metric: its type, its goal, and how long to wait for it."""

    type: RewardType = "binary"
    """`binary`: 0 or 1. `revenue`: amounts that add up. `bounded`: from `low` to `high`.
    `real`: any measurement."""
    goal: Goal | None = None
    """`max` if more of it is better, and `min` if less is. A guardrail must say which."""
    aggregate: Aggregate = "first"
    """How several values for one decision are combined. `first` keeps the first. `real` and
    `bounded` may use `mean` or `max`, `real` may use `sum`, and `revenue` always does. All but
    `first` need an `id` on each value, and are counted only when the window ends."""
    low: Number | None = None
    """The least `bounded` reward."""
    high: Number | None = None
    """The greatest `bounded` reward."""
    sigma: Positive | None = None
    """The noise's standard deviation, for `real` and `revenue`. Estimated if left out."""
    cap: Positive | None = None
    """For `revenue`: the most that one decision counts for. With a cap, the error level `alpha` is
    a proven bound and not an approximation."""
    window: Window = 3600.0
    """Seconds for which a decision waits for its reward."""
    late: Late = "count"
    """Whether a reward that arrives after its window is counted or ignored. Use `ignore` when the
    window defines the metric, as in "purchases within 30 days"."""
    default: Number | None = Field(default_factory=float)
    """The value that is counted if no reward arrives within the window; `null` leaves the decision
    out. It is 0 for `binary` and `revenue`, `null` for `real`, and required for `bounded`."""

    @model_validator(mode="before")
    @classmethod
    def _resolve_defaults(cls, given: Any) -> Any:
        kind = given.get("type") if isinstance(given, dict) else None
        if kind == "revenue":
            return {"aggregate": "sum", **given}
        return {"default": None, **given} if kind == "real" else given

    @model_validator(mode="after")
    def _check_family(self) -> Self:
        if self.type == "bounded":
            self._check_bounded()
        elif self.low is not None or self.high is not None:
            raise refusal(f"reward.low and reward.high are for bounded rewards, not {self.type}.")
        if self.aggregate not in (allowed := _AGGREGATES[self.type]):
            raise refusal(
                f"reward.aggregate must be {' or '.join(allowed)} for {self.type} values, "
                f"not {self.aggregate}."
            )
        if self.cap is not None and self.type != "revenue":
            raise refusal(f"reward.cap is for revenue, not {self.type} rewards.")
        if self.sigma is not None and self.cap is not None:
            raise refusal("reward.sigma cannot go with reward.cap, which already bounds the noise.")
        if self.sigma is not None and self.family.is_bounded:
            raise refusal(
                f"reward.sigma is for real and revenue rewards, as the range of {self.type} "
                "rewards already bounds their noise."
            )
        if self.family.is_amount and (self.default or 0) < 0:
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

    @property
    def sign(self) -> int:
        """The direction of the goal: 1 if higher values are better, and −1 if lower ones are."""
        return -1 if self.goal == "min" else 1

    @property
    def accumulates(self) -> bool:
        """Whether a decision can receive several values, and so is final only after its window."""
        return self.aggregate != "first"

    @cached_property
    def family(self) -> RewardFamily:
        """The `RewardFamily` that implements this type, with its range, cap or σ."""
        if self.low is not None and self.high is not None:
            return Bounded(self.low, self.high)
        if self.type == "revenue":
            return CappedRevenue(self.cap) if self.cap else Revenue(self.sigma)
        return Real(self.sigma) if self.type == "real" else Binary()


class RewardSpec(OutcomeSpec):
    """The description of the reward, which is the outcome that a session optimises."""

    goal: Goal = "max"
    """`max` if a higher reward is better, and `min` if a lower one is."""


class MetricSpec(OutcomeSpec):
    """The description of a metric: an outcome that is tracked beside the reward.

    Either tolerance makes it a guardrail, which an arm must not harm by more than that.
    """

    tolerance: Tolerance | None = None
    """The acceptable harm, as a fraction of the control's mean: 0.1 is 10%."""
    absolute_tolerance: Tolerance | None = None
    """The acceptable harm in the metric's own units, which suits rare events. If both tolerances
    are given, an arm need only keep within one."""

    @property
    def is_guardrail(self) -> bool:
        return self.tolerance is not None or self.absolute_tolerance is not None


def about_metric(sentence: str, name: str) -> str:
    """Rewrite an error message about `reward.FIELD` so that it names `metrics.NAME.FIELD`."""
    return sentence.replace("reward.", f"metrics.{name}.")


def goal_needed(name: str) -> str:
    """Return the error message for a guardrail that does not say which way is good."""
    return (
        f"metrics.{name}.goal: a metric with a tolerance must say which way is good; "
        "give min if less is better, or else max."
    )
