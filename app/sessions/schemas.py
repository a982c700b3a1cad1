"""Requests and answers of the session routes. The body of a new session is `bandit.spec`'s."""

from datetime import datetime
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, model_validator

from bandit.arms.attributes import Kind
from bandit.arms.inputs import Value
from bandit.experiment import LARGEST_BATCH
from bandit.fields import StrictModel
from bandit.report.schema import Advice, ArmReport, Effect, Report
from bandit.session.observation import Observation, ObservationStatus, Text
from bandit.session.session import Ask
from bandit.spec import MOST_ARMS_EVER, MOST_ATTRIBUTES, MOST_VECTORS, SessionSpec, Vector
from solvers.fields import optional
from solvers.tables.dataset import Level
from solvers.validation import WHOLE_NUMBER

_AGAINST_CONTROL = "Against the present control. Only some snapshots have them, the last always."


class NewSession(SessionSpec):
    """A session. Only `arms`, or `factors`, is required."""

    # The service asks for them, unless this is the first body of a session that had none.
    requires_goals: ClassVar[bool] = False


class Audience(StrictModel):
    context: Vector | None = Field(None, description="For a session with `context_size`.")
    eligible: list[Text] | None = Field(
        None, max_length=MOST_VECTORS, description="Serve only one of these arms."
    )


class Visit(Audience):
    attributes: dict[str, Any] | None = Field(
        None, max_length=MOST_ATTRIBUTES, description="Those of the session's that are known."
    )

    def ask(self, count: int = 1, unit: str | None = None) -> Ask:
        return Ask(count, unit, self.context, self.eligible, self.attributes)


class NextRequest(Visit):
    unit: Text | None = Field(
        None,
        description="A visitor's id. Unless `sticky` is false, it gets the same decision again.",
    )


class BatchRequest(Visit):
    count: Annotated[int, Field(strict=True, ge=1, le=LARGEST_BATCH), WHOLE_NUMBER] | None = None
    requests: (
        Annotated[list[NextRequest], Field(min_length=1, max_length=LARGEST_BATCH, fail_fast=True)]
        | None
    ) = Field(
        None, description="Instead of `count`. The fields beside it are for those that lack them."
    )

    @model_validator(mode="after")
    def _has_one_size(self) -> Self:
        if (self.count is None) == (self.requests is None):
            raise ValueError("count: give either count or requests")
        return self

    def asks(self) -> list[Ask]:
        return [
            Ask(
                1,
                each.unit,
                each.context or self.context,
                self.eligible if each.eligible is None else each.eligible,
                (self.attributes or {}) | (each.attributes or {}),
            )
            for each in self.requests or ()
        ] or [self.ask(self.count or 1)]


class DecisionAnswer(BaseModel):
    decision: str | None = Field(
        description="The id to send the reward to. null for a unit outside `traffic`."
    )
    arm: str
    probability: float | None = Field(None, description="The chance with which it was chosen.")
    value: Any = Field(None, description="In a session with `values`.")
    settings: dict[str, Level] | None = Field(None, description="In a session of `factors`.")


class BatchAnswer(BaseModel):
    decisions: list[DecisionAnswer]


Observations = Annotated[
    Annotated[Observation, Tag("one observation")]
    | Annotated[list[Observation], Field(max_length=LARGEST_BATCH, fail_fast=True), Tag("a list")],
    Discriminator(lambda body: "a list" if isinstance(body, list) else "one observation"),
]


class WaitingOn(BaseModel):
    """Nothing made after this decision is counted until it is answered, or its window ends."""

    decision: str
    until: datetime


class ObservationResult(BaseModel):
    status: ObservationStatus
    counted: bool = Field(description="Whether the policy and the report have this reward yet.")


class ObservationsAnswer(BaseModel):
    results: list[ObservationResult]
    waiting_on: WaitingOn | None


class NewArm(StrictModel):
    vector: Vector | None = Field(None, description="For a session whose arms are vectors.")
    share: Annotated[float, Field(strict=True, ge=1e-9, le=1 - 1e-9)] | None = Field(
        None, description="Its part of the traffic under a fixed split. An uneven one needs it."
    )
    value: Value = Field(None, description="For a session with `values`.")


class RewardSettings(BaseModel):
    type: str
    goal: str
    aggregate: str
    low: float | None
    high: float | None
    sigma: float | None
    cap: float | None
    window: float
    late: str
    default: float | None


class DatedAdvice(Advice):
    earliest: datetime | None = optional(  # type: ignore[assignment]
        "With `too_short`: when the test will have had its `duration`, if the traffic goes on."
    )


class SessionReport(Report):
    advice: DatedAdvice
    name: str
    decisions: int
    pending: int = Field(description="Decisions that are not counted yet.")
    late: int = Field(description="Rewards that came after their window.")
    left_out: int = Field(description="Decisions that were cancelled, or expired with no default.")
    waiting_on: WaitingOn | None
    counting: str | None = Field(description="Why the pending decisions are not counted yet.")
    reward: RewardSettings
    alpha: float
    sticky: bool
    context_size: int | None
    attributes: dict[str, Kind]
    vector_size: int | None = Field(description="The length of an arm's vector.")


class SessionSummary(BaseModel):
    name: str
    created: datetime
    policy: str
    decisions: int


class SessionPage(BaseModel):
    sessions: list[SessionSummary]
    next: str | None = Field(description="Pass it as `after` for the next page.")


class PageQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    after: str = Field(
        "", max_length=200, pattern=r"^[^\x00]*$", description="The last name of the page before."
    )
    limit: int = Field(100, ge=1, le=1000)


class ArmsQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    offset: int = Field(0, ge=0, le=MOST_ARMS_EVER, description="How many arms to skip.")
    limit: int = Field(1000, ge=1, le=1000)


class ArmsPage(BaseModel):
    arms: list[ArmReport]
    total: int


class Snapshot(BaseModel):
    """Totals so far, in the order of `arms`. An arm that was added later is missing."""

    time: datetime
    pulls: list[float]
    observed: list[float]
    means: list[float | None]
    differences: list[Effect | None] | None = optional(_AGAINST_CONTROL)
    lifts: list[Effect | None] | None = optional(_AGAINST_CONTROL)


class History(BaseModel):
    arms: list[str] = Field(description="All of them, or the active ones once there are over 50.")
    snapshots: list[Snapshot]
