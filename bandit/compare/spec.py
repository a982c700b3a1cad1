"""A comparison's request and its answer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, InstanceOf, StrictBool, model_validator
from pydantic.json_schema import SkipJsonSchema

from bandit.fields import Count, ErrorLevel, Margin, StrictModel, refusal
from bandit.inference.slots import MOST_COMPARED_ARMS
from bandit.policies.uniform import Shares
from bandit.report.schema import Advice, ArmFigures, Described, Effect
from bandit.rewards.spec import RewardSpec, RewardType
from bandit.session.observation import Text, Total
from solvers.answers.display import Rows, Section, Tabular
from solvers.fields import SheetText, optional, optional_list
from solvers.tables.cells import Cells
from solvers.tables.sheet import Sheet
from solvers.tables.table import Mark


@dataclass(frozen=True)
class Pieces:
    """A table that may be too large to hold. Each call reads it anew, from the top."""

    read: Callable[[], Iterator[Cells]]


class ArmTotals(StrictModel):
    arm: Text
    count: Count
    sum: Total
    sum_squares: Total | None = None
    """Without it, the rewards are binary."""


class ComparisonSpec(StrictModel):
    totals: (
        Annotated[list[ArmTotals], Field(min_length=2, max_length=MOST_COMPARED_ARMS)] | None
    ) = None
    """Each arm's units, and the sum of their rewards."""
    table: SheetText | SkipJsonSchema[InstanceOf[Pieces]] | None = None
    """Instead: the text of a table with a row for each unit, or of a session's log."""
    arm: Text = "arm"
    """The table's column of arms."""
    response: Text = "reward"
    """Its column of results."""
    missing: Literal["zero", "skip"] | None = None
    """What an empty result means. By default it is left out, if at most a fifth are empty."""
    control: Text | None = None
    """By default the arm named `control`, or else the first."""
    split: Shares | None = None
    """The intended shares, in order or by name. The sample ratio is checked only against this."""
    peeked: StrictBool = True
    """false, for one planned look, gives narrower intervals and p-values."""
    reward: RewardSpec | None = None
    """As for a session. By default its type is found from the results."""
    alpha: Annotated[ErrorLevel, Field(le=0.5)] = 0.05
    margin: Margin | None = None
    """As for a session."""
    decimal: Mark | None = None
    worksheet: Text | None = None

    @model_validator(mode="after")
    def _one_kind_of_data(self) -> Self:
        if (self.totals is None) == (self.table is None):
            raise refusal("totals: give either totals or a table.")
        return self

    @property
    def typed_reward(self) -> RewardSpec | None:
        """The reward, unless it gives no more than a goal, and leaves its type to the results."""
        reward = self.reward
        if reward is None or "type" in reward.model_fields_set:
            return reward
        return None if reward == RewardSpec(goal=reward.goal) else reward

    def reward_given(self, found: RewardType) -> RewardSpec:
        """Return the reward, of the type that was found in the results if none is stated."""
        goal = self.reward.goal if self.reward else "max"
        return self.typed_reward or RewardSpec(type=found, goal=goal)


class ComparedArm(ArmFigures):
    pulls: int
    """Its units, with those that have no result."""
    share: float
    p_value: float | None = optional("For one planned look: against the control, for it alone.")


class SampleRatio(Described):
    p_value: float
    """Of χ², for the arms' units against `split`."""
    mismatch: bool
    """Below 0.001, units were lost or misassigned, and no winner is named."""


class Comparison(Tabular, Described):
    verdict: str
    advice: Advice
    control: str
    leader: str | None
    winner: str | None
    arms: Rows[ComparedArm]
    reward_type: str
    peeked: bool
    sample_ratio: SampleRatio | None
    """`null` with no `split`."""
    notes: list[str] = optional_list("What to know about how it was read.")

    def to_sheet(self) -> Sheet:
        rows = [
            (
                arm.arm,
                arm.observed,
                arm.mean,
                *(arm.lift or _NO_EFFECT).model_dump().values(),
                arm.p_value,
            )
            for arm in self.arms
        ]
        headings = ["arm", "observed", "mean", "lift", "lower", "upper", "p_value"]
        width = len(headings) - self.peeked
        return Sheet(headings[:width], [row[:width] for row in rows])

    def sections(self) -> list[Section]:
        return ["\n".join([self.verdict, *self.notes]), self.to_sheet()]


_NO_EFFECT = Effect(estimate=None, lower=None, upper=None)
