"""The fields of a request to compare the arms of a finished test."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self, TypeVar

from pydantic import Field, InstanceOf, StrictBool, model_validator
from pydantic.json_schema import SkipJsonSchema

from bandit.arms.arm_set import MOST_COMPARED_ARMS
from bandit.errors import InvalidInput
from bandit.fields import Count, ErrorLevel, Margin, Number, StrictModel, refusal
from bandit.log_fields import Missing, Pieces
from bandit.policies.uniform import Shares
from bandit.rewards.spec import Goal, MetricSpec, RewardSpec, RewardType, Tolerance
from bandit.session.observation import Text, Total
from solvers.fields import MAX_RESPONSES, Headings, Name, SheetText
from solvers.quoting import listed, quoted
from solvers.tables.headings import REWARD, loose
from solvers.tables.table import Mark

T = TypeVar("T")

COLUMN_FIELDS = ("unit", "count", "period", "probability", "metric", "covariates", "ignore")
_FEW = Field(max_length=MAX_RESPONSES)


class ArmTotals(StrictModel):
    """One arm's totals in a finished test: its number of units, and their sum or mean."""

    arm: Text
    count: Count
    sum: Total | None = None
    sum_squares: Total | None = None
    """The sum of the squared results. Without it or `variance`, the results are taken to be 0 or
    1."""
    mean: Number | None = None
    """In place of `sum`."""
    variance: Annotated[Total, Field(ge=0)] | None = None
    """In place of `sum_squares`: that of one unit's result, with n − 1 as its divisor."""

    @model_validator(mode="after")
    def _each_once(self) -> Self:
        if (self.sum is None) == (self.mean is None):
            raise ValueError("give either sum or mean")
        if self.sum_squares is not None and self.variance is not None:
            raise ValueError("give sum_squares or variance, not both")
        return self


class ComparisonSpec(StrictModel):
    """A request to analyse a finished A/B test, from each arm's `totals` or from a `table`."""

    totals: (
        Annotated[list[ArmTotals], Field(min_length=2, max_length=MOST_COMPARED_ARMS)] | None
    ) = None
    """Each arm's units, and the sum or the mean of their rewards."""
    table: SheetText | SkipJsonSchema[InstanceOf[Pieces]] | None = None
    """Instead: the text of a table of units or of totals, or of a session's log."""
    arm: Name = "arm"
    """The table's column of arms."""
    response: Name | Annotated[list[Name], Field(min_length=1, max_length=MAX_RESPONSES)] = REWARD
    """The column of results, or a list of them. The first decides, and the others may be
    guardrails."""
    goal: Goal | Annotated[dict[Name, Goal], _FEW] | None = None
    """`max` (the default) if higher results are better, or `min` if lower ones are; or an object
    with one for each response."""
    tolerance: Tolerance | Annotated[dict[Name, Tolerance], _FEW] | None = None
    """The harm that is acceptable, as a part of the control's mean. It makes a response a
    guardrail, and needs its `goal`. One number is for each response but the first."""
    per: Annotated[dict[Name, Name], _FEW] | None = None
    """By response: the column that it is divided by, as a ratio of sums."""
    unit: Name | None = None
    """The column that identifies what was randomised, such as a user. Give it if a unit can have
    several rows, since those are not independent."""
    count: Name | Literal[False] | None = None
    """The column of how many units a row stands for; false says that there is none."""
    variance: Name | Annotated[dict[Name, Name], _FEW] | None = None
    """With `count`: the response is then the row's mean, and this column its units' variance."""
    cumulative: StrictBool | None = None
    """Whether each row holds running totals, and not just its own period's."""
    period: Name | None = None
    """The column of days or stages, within each of which the split was constant."""
    probability: Name | None = None
    """The column of the chance that each row had of its arm."""
    metric: Name | None = None
    """In a long table, the column that says which metric a row is about."""
    covariates: Headings | None = None
    """Columns that were measured before the treatment. They narrow the intervals (CUPED)."""
    ignore: Headings | None = None
    """Columns that are not to be used."""
    missing: Missing | None = None
    """What an empty result means. By default it is left out, if at most a fifth are empty."""
    control: Text | None = None
    """By default the arm named `control`; or else the first of `totals`, or of a table's in sorted
    order, where a name that has the word control comes first."""
    split: Shares | None = None
    """The arms' intended shares, in order or by name. A sample ratio mismatch is checked for only
    if this is given."""
    peeked: StrictBool = True
    """Whether the results may have been looked at before the test ended. Set it to false for a
    single planned look, which gives narrower intervals and p-values."""
    reward: RewardSpec | None = None
    """The first response's type and range, as a session's `reward`. By default the type is inferred
    from the results."""
    alpha: Annotated[ErrorLevel, Field(le=0.5)] = Field(
        0.05, description="The chance of a wrong call."
    )
    margin: Margin | None = None
    """A difference in the first response that is too small to matter, as a session's `margin`."""
    decimal: Mark | None = Field(None, description="The decimal mark, for cells such as 1.250.")
    worksheet: Text | None = Field(None, description="Which of a workbook's sheets to read.")

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        if (self.totals is None) == (self.table is None):
            raise refusal("totals: give either totals or a table.")
        for name in (*COLUMN_FIELDS, "per", "variance", "cumulative"):
            if self.totals is not None and getattr(self, name):
                raise refusal(f"{name}: it is about a table's columns, and these are totals.")
        if self.totals is not None and len(self.responses) > 1:
            raise refusal("response: several need a table, as totals have one.")
        if len(set(map(loose, self.responses))) < len(self.responses):
            raise refusal("response: a column is named twice.")
        if self.typed_reward and _own(self.per or {}, self.responses[0]):
            raise refusal("per: a ratio has no reward type, so leave reward out.")
        if self.period and self.probability:
            raise refusal("period: probability says all about the split, so give only one of them.")
        return self

    @property
    def responses(self) -> list[str]:
        return [self.response] if isinstance(self.response, str) else self.response

    @property
    def typed_reward(self) -> RewardSpec | None:
        """The request's `reward` if it fixes the type, or None if the type is to be inferred."""
        reward = self.reward
        if reward is None or "type" in reward.model_fields_set:
            return reward
        return None if reward == RewardSpec(goal=reward.goal) else reward

    def check_names(self, responses: Sequence[str]) -> None:
        """Raise InvalidInput if a per-response field, such as `goal`, names an unknown response."""
        for field in ("goal", "tolerance", "per", "variance"):
            given = getattr(self, field)
            if isinstance(given, dict):
                for name in given:
                    if loose(name) not in map(loose, responses):
                        cause = f"is not one of the responses ({listed(responses)})"
                        raise InvalidInput(f"{field}: {quoted(name)} {cause}.")

    def outcome(self, name: str, responses: Sequence[str], found: RewardType) -> MetricSpec:
        """Return the type, goal and tolerance that the request gives the response `name`.

        `found` is the type that was inferred from its values.
        """
        is_first = name == responses[0]
        goal = _own(self.goal, name) if isinstance(self.goal, dict) else self.goal
        tolerance = self.tolerance
        if isinstance(tolerance, dict):
            tolerance = _own(tolerance, name)
        elif is_first and len(responses) > 1:
            tolerance = None
        if is_first and self.reward and "goal" in self.reward.model_fields_set:
            if goal not in (None, self.reward.goal):
                raise InvalidInput(f"goal: it is {goal}, but reward.goal is {self.reward.goal}.")
            goal = self.reward.goal
        if tolerance is not None and goal is None:
            raise InvalidInput(
                f"goal: {quoted(name)} has a tolerance, so say which way is good: min if less is "
                "better, or else max."
            )
        typed = self.typed_reward if is_first else None
        fields = typed.model_dump() if typed else {"type": found}
        outcome = MetricSpec.model_validate(
            fields | {"goal": goal or "max", "tolerance": tolerance}
        )
        if is_first and (self.margin or 0) > 1 and not outcome.family.is_signed:
            raise InvalidInput(
                f"margin is a part of the mean for {outcome.type} results, so it must be from 0 to "
                f"1, not {self.margin:g}: 0.05 is 5%."
            )
        return outcome


def _own(given: dict[str, T], response: str) -> T | None:
    return next((value for name, value in given.items() if loose(name) == loose(response)), None)
