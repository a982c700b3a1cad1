"""The requests and answers of a running session, which HTTP and Python share."""

from typing import Annotated, Any, Self

from pydantic import (
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    TypeAdapter,
    model_validator,
)

from bandit.arms.attributes import Kind
from bandit.arms.inputs import Value
from bandit.experiment import LARGEST_BATCH, Experiment
from bandit.fields import Name, StrictModel
from bandit.report.schema import Advice, Report
from bandit.session.history import CheckedHistory
from bandit.session.ledger import Ledger
from bandit.session.log import Decision, NotEnrolled
from bandit.session.observation import ArmTexts, Observation, ObservationStatus, SlotNumber, Text
from bandit.session.session import Ask, Session
from bandit.spec import MOST_ATTRIBUTES, Vector, not_too_many
from solvers.fields import optional, optional_list
from solvers.tables.dataset import Level
from solvers.validation import WHOLE_NUMBER

Json = dict[str, Any]

_dated = TypeAdapter(AwareDatetime).validator.validate_python  # from seconds since 1970


class Audience(StrictModel):
    """The fields of a request that give the visitor's context and the arms on offer."""

    context: Vector | None = Field(
        None, description="The visitor's features, for a session with `context_size`."
    )
    eligible: ArmTexts | None = Field(None, description="Serve only one of these arms.")
    candidates: Annotated[dict[Name, Vector], BeforeValidator(not_too_many)] | None = Field(
        None,
        description="For a session with `vector_size`: the arms on offer, from name to vector.",
    )


class NextRequest(Audience):
    """A request for one decision: which arm to serve to this visitor."""

    attributes: dict[str, Any] | None = Field(
        None,
        max_length=MOST_ATTRIBUTES,
        description="The visitor's values of the session's `attributes`, where known.",
    )
    unit: Text | None = Field(
        None,
        description="A visitor's id. Unless `sticky` is false, it gets the same decision again.",
    )

    def ask(self, count: int = 1, slots: int = 0) -> Ask:
        """Convert the validated request to the session's internal form of it, an `Ask`."""
        visitor = self.unit, self.context, self.eligible, self.attributes
        return Ask(count, *visitor, False, self.candidates, slots)


class BatchRequest(NextRequest):
    """A request for several decisions: a `count`, ranked `slots`, or a list of `requests`."""

    unit: Text | None = Field(None, description="With `slots`: the visitor's id.")
    count: Annotated[int, Field(strict=True, ge=1, le=LARGEST_BATCH), WHOLE_NUMBER] | None = None
    slots: SlotNumber | None = Field(
        None, description="Instead of `count`: this many different arms, ranked best first."
    )
    requests: (
        Annotated[list[NextRequest], Field(min_length=1, max_length=LARGEST_BATCH, fail_fast=True)]
        | None
    ) = Field(
        None,
        description="Instead of `count`: a list of requests. The batch's other fields are their "
        "defaults.",
    )

    @model_validator(mode="after")
    def _has_one_size(self) -> Self:
        if (self.count is None) == (self.requests is None and self.slots is None):
            raise ValueError("count: give either count or requests; or in place of count, slots")
        if self.unit is not None and (self.slots is None or self.requests):
            raise ValueError("unit: it goes with slots alone; for many units, give requests")
        if len(self.requests or ()) * (self.slots or 1) > LARGEST_BATCH:
            raise ValueError(f"slots: a batch may have {LARGEST_BATCH:,} decisions in all")
        return self

    def asks(self) -> list[Ask]:
        """Convert the batch to a list of the session's internal requests (`Ask`)."""
        return [
            Ask(
                1,
                each.unit,
                each.context or self.context,
                self.eligible if each.eligible is None else each.eligible,
                (self.attributes or {}) | (each.attributes or {}),
                candidates=self.candidates if each.candidates is None else each.candidates,
                slots=self.slots or 0,
            )
            for each in self.requests or ()
        ] or [self.ask(self.count or 1, self.slots or 0)]


class DecisionAnswer(BaseModel):
    """One decision: the arm to serve, and the id to send its reward to."""

    decision: str | None = Field(
        description="The id to send the reward to. null for a unit outside `traffic`."
    )
    arm: str
    probability: float | None = optional(
        "The chance with which it was chosen; in a slot, among the arms that were left."
    )
    slot: int | None = optional("Its place, from 1, if the request had `slots`.")
    value: Any = optional("The arm's payload, in a session with `values`.")
    settings: dict[str, Level] | None = optional(
        "The arm's level of each factor, in a session of `factors`."
    )


class BatchAnswer(BaseModel):
    """The decisions of a batch, in the order in which they were asked for."""

    decisions: list[DecisionAnswer]


def served(experiment: Experiment, made: Decision | NotEnrolled, as_text: bool) -> Json:
    """Return a decision as a dict with the fields of `DecisionAnswer`.

    With `as_text`, its `value` is left as bytes of JSON.
    """
    answer: Json
    if isinstance(made, NotEnrolled):
        arm, slot, candidate = made
        answer = {"decision": None, "arm": candidate or experiment.names[arm]}
    else:
        choice = made.choice
        arm, slot, name = choice.arm, choice.slot, experiment.name_of(choice)
        answer = {"decision": made.id, "arm": name, "probability": choice.probability}
    if slot:
        answer["slot"] = slot
    if payloads := experiment.payloads:
        answer["value"] = payloads.text(arm) if as_text else payloads.values[arm]
    if combinations := experiment.spec.combinations:
        answer["settings"] = combinations.settings[arm]
    return answer


Observations = Annotated[
    Annotated[Observation, Tag("one observation")]
    | Annotated[list[Observation], Field(max_length=LARGEST_BATCH, fail_fast=True), Tag("a list")],
    Discriminator(lambda body: "a list" if isinstance(body, list) else "one observation"),
]


class WaitingOn(BaseModel):
    """The oldest decision that still waits for its reward, and when its window ends.

    No later decision is counted until this one is answered or its window ends.
    """

    decision: str
    until: AwareDatetime


class ObservationResult(BaseModel):
    """What became of one observation: its status, and whether it has been counted yet."""

    status: ObservationStatus
    counted: bool = Field(description="Whether the policy and the report have this reward yet.")


class TableReading(BaseModel):
    """How a table of past rewards was read: the rows used, and each column's role."""

    rows: int = Field(description="The number of rows that were used.")
    read_as: dict[str, str] = Field(description="Each column's role.")
    notes: list[str] = optional_list("What was left out, or assumed.")


class ObservationsAnswer(BaseModel):
    """The answer to sending rewards: each one's status, and the oldest decision still waiting."""

    results: list[ObservationResult] = Field(
        description="One for each observation, in order; or one for a whole table."
    )
    waiting_on: WaitingOn | None
    table: TableReading | None = optional("How a table was read.")


def observe(session: Session, now: float, items: list[Observation] | CheckedHistory) -> Json:
    """Send rewards to a session, and return a dict with the fields of `ObservationsAnswer`."""
    answer: Json = {}
    if isinstance(items, CheckedHistory):
        results = [session.tell_history(now, items)]
        reading = TableReading(rows=len(items.rows), read_as=items.log.read_as, notes=items.notes)
        answer = {"table": reading.model_dump()}
    else:
        results = session.tell(now, items)
    return {
        "results": [{"status": status, "counted": counted} for status, counted in results],
        "waiting_on": _waiting_on(session.ledger),
        **answer,
    }


def _waiting_on(ledger: Ledger) -> Json | None:
    if ledger.head_time is None:
        return None
    return {"decision": ledger.head_id, "until": _dated(ledger.head_time + ledger.window)}


class NewArm(StrictModel):
    """The details of an arm that is added to a running session."""

    vector: Vector | None = Field(None, description="For a session whose arms are vectors.")
    share: Annotated[float, Field(strict=True, ge=1e-9, le=1 - 1e-9)] | None = Field(
        None,
        description="The arm's fraction of the traffic under a fixed split. It is required if the "
        "split is uneven.",
    )
    value: Value = Field(None, description="The arm's payload, for a session with `values`.")


class RewardSettings(BaseModel):
    """The present settings of a session's reward, with the defaults filled in."""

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
    """Whether the test can be stopped, with which arm, and if it is too soon, from what date."""

    earliest: AwareDatetime | None = optional(  # type: ignore[assignment]
        "With `too_short`: when the test will have had its `duration`, if the traffic goes on."
    )


class SessionReport(Report):
    """A session's report: its findings, how many decisions are still pending, and its settings."""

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


def session_report(session: Session, now: float) -> SessionReport:
    """Return a session's full report: its findings, its counting status and its settings."""
    findings, ledger = dict(session.report(now)), session.ledger
    findings["advice"] = dict(findings["advice"])
    spec, experiment = session.spec, session.experiment
    return SessionReport(
        **findings,
        name=session.name,
        decisions=ledger.made,
        pending=ledger.made - ledger.counted,
        late=experiment.reward.late,
        left_out=experiment.reward.left_out,
        waiting_on=_waiting_on(ledger),
        counting=_why_pending(ledger),
        reward=RewardSettings(**experiment.reward.spec.model_dump()),
        alpha=spec.alpha,
        sticky=spec.sticky,
        context_size=spec.context_size,
        attributes=spec.attributes,
        vector_size=experiment.arms.vector_size or None,
    )


def _why_pending(ledger: Ledger) -> str | None:
    head = _waiting_on(ledger)
    if head is None:
        return None
    until = f"{head['until']:%Y-%m-%d %H:%M:%S} UTC"
    if ledger.outcome.spec.accumulates:
        what = "Revenue adds up" if ledger.family.is_amount else "Values are aggregated"
        return (
            f"{what} until a decision's window ends, so counting waits for decision "
            f"{head['decision']} until {until}; lower reward.window to wait less."
        )
    fate = "is left out" if ledger.default is None else f"counts as {ledger.default:g}"
    return (
        f"Rewards are counted in the order of their decisions, so counting waits until decision "
        f"{head['decision']} is answered, or until {until}, when it {fate}."
    )
