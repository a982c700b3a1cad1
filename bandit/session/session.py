"""A running bandit or A/B test, as used by the server, the simulator and `nextarm.Session`."""

import hashlib
import json
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from bandit.arms.attributes import AttributeValues
from bandit.arms.choice import Choice, Cohort
from bandit.arms.inputs import NO_VALUE, Numbers
from bandit.arms.offer import Offer
from bandit.errors import BanditError, InvalidInput, StateConflict
from bandit.experiment import Experiment, Solver
from bandit.models.plans import PlanRequest, PullPlan
from bandit.outcomes.outcome import REWARD
from bandit.records import Record, Recorded, Stored
from bandit.report.figures import segment_reports
from bandit.report.schema import ArmReport, Report, Segment, SegmentsReport
from bandit.session import arm_changes
from bandit.session.answers import MOST_EARLIER_DECISIONS
from bandit.session.changes import SessionChange, apply_change
from bandit.session.history import CheckedHistory, take_history
from bandit.session.intake import IntakeResult, take_in
from bandit.session.journal import Change, Journal
from bandit.session.ledger import DecisionClock, Ledger
from bandit.session.log import Decision, Log, MemoryLog, NotEnrolled, fetch_earlier, history
from bandit.session.observation import Observation
from bandit.spec import SessionSpec

# A request counts at most this many decisions beyond its own, and leaves the rest to `advance`.
_COUNTED_BY_ASK = 16
_COUNTED_BY_TELL = 1000
_OWN_SPLIT_WORK = 10  # in plain decisions, for a request with a context or eligible arms
_CANDIDATES_PER_WORK = 20
_MOST_PAGES = 10  # with different eligible arms, on each of which a unit keeps its arm
# One request's decisions together. Fields that they share are stored and checked for each.
MOST_ATTRIBUTE_CHARACTERS = 10_000_000
MOST_ELIGIBLE_NAMES = 1_000_000


@dataclass(slots=True)
class Ask:
    """A request for one or more decisions, with what is known of the visitor."""

    count: int = 1
    unit: str | None = None
    context: Sequence[float] | None = None
    eligible: Sequence[str] | None = None
    attributes: Mapping[str, object] | None = None
    has_others: bool = False  # whether `attributes` may hold some that the session does not know
    candidates: Mapping[str, Numbers] | None = None
    slots: int = 0  # in place of `count`: this many different arms, ranked best first

    @property
    def size(self) -> int:
        """The number of decisions that the request asks for."""
        return self.slots or self.count


def is_in_ramp(session: str, unit: str, traffic: float) -> bool:
    """Return whether a unit takes part in a session that enrols this share of the units."""
    digest = hashlib.blake2b(f"{session}\0{unit}".encode(), digest_size=8).digest()
    return bool(int.from_bytes(digest) < traffic * 2**64)


class Session(Recorded):
    """A running bandit or A/B test: it serves arms, matches rewards to them, and reports.

    It wraps an `Experiment`, and adds a decision log, the same arm for returning visitors, and time
    limits for rewards. `now` is always in seconds, on any one clock. A method that raises a
    BanditError has applied none of its input.
    """

    experiment: Stored[Experiment]
    clock: Stored[DecisionClock]

    def __init__(
        self, spec: SessionSpec, solve: Solver = PlanRequest.solve, name: str = ""
    ) -> None:
        """Create a session with no decisions yet, and a log in memory.

        `solve` computes the optimal designs that some policies need. `name` is hashed with each
        visitor's id to decide who takes part when `traffic` is below 1.
        """
        self.spec, self.name, self.journal = spec, name, Journal()
        self.log: Log = MemoryLog()
        self.experiment = Experiment(spec, solve)
        self.clock = DecisionClock()
        self.ledgers: list[Ledger] = []
        self._open_ledgers()
        self.ledger = self.ledgers[REWARD]
        self.rng = np.random.Generator(np.random.PCG64(spec.seed))

    def _open_ledgers(self) -> None:
        """Create a tracker of pending decisions for the reward and each metric that lacks one."""
        places = range(len(self.ledgers), len(self.experiment.outcomes))
        self.ledgers += [Ledger(self.experiment, at, self.clock, self.journal) for at in places]

    def record(self) -> Record:
        position, spare = self._generator_position()
        increment = self.rng.bit_generator.state["state"]["inc"].to_bytes(16)
        generator = {"state": position, "inc": increment, "spare": spare}
        ledgers = {at: ledger.record() for at, ledger in enumerate(self.ledgers)}
        return {**super().record(), "pcg64": generator, "ledgers": ledgers}

    def restore(self, record: Record) -> None:
        super().restore(record)
        self._open_ledgers()
        for at, ledger in enumerate(self.ledgers):
            ledger.restore(record["ledgers"][at])
        generator = record["pcg64"]
        self.move_generator(generator["state"], generator["spare"], generator["inc"])

    def _generator_position(self) -> tuple[bytes, int | None]:
        """Return the random generator's 128-bit state as bytes, and any spare 32 bits."""
        bits = self.rng.bit_generator.state
        return bits["state"]["state"].to_bytes(16), bits["uinteger"] if bits["has_uint32"] else None

    def move_generator(self, position: bytes, spare: int | None, increment: bytes = b"") -> None:
        """Set the state of the session's random generator to one that was recorded."""
        bits = dict(self.rng.bit_generator.state)
        inc = int.from_bytes(increment) or bits["state"]["inc"]
        bits["state"] = {"state": int.from_bytes(position), "inc": inc}
        bits |= {"has_uint32": int(spare is not None), "uinteger": spare or 0}
        self.rng.bit_generator.state = bits

    def ask(
        self,
        now: float,
        count: int = 1,
        unit: str | None = None,
        context: Sequence[float] | None = None,
        eligible: Sequence[str] | None = None,
        token: int = 0,
        attributes: Mapping[str, object] | None = None,
    ) -> list[Decision | NotEnrolled]:
        """Make `count` decisions, or return the one that a returning `unit` already has.

        `token` is a random number that goes into the ids of new decisions.
        """
        return self.serve(now, [Ask(count, unit, context, eligible, attributes)], token)

    def serve(
        self, now: float, asks: Sequence[Ask], token: int = 0
    ) -> list[Decision | NotEnrolled]:
        """Make the decisions for several requests, and return them in order.

        If any request is invalid, no decision is made.
        """
        experiment, checked = self.experiment, self._checked(asks)
        self._prepare(asks)
        served: list[Decision | NotEnrolled] = []
        is_ready, made_before = len(asks) > 1, experiment.decisions
        if is_ready:
            self._get_ready(now, sum(ask.size for ask in asks))
        for ask, (offer, traits) in zip(asks, checked, strict=True):
            admitted = self._admitted(ask)
            made = self._standing(now, ask) if any(admitted) else []
            if made is None:
                if not is_ready:
                    self._get_ready(now, ask.size)
                if ask.slots:
                    made = self._fill_slots(now, ask, offer, traits, token)
                else:
                    made = self._decide(now, sum(admitted), ask, offer, traits, token)
            if all(admitted):
                served += made
            elif ask.slots:
                served += self._not_enrolled(offer, ask.slots)
            else:
                (outside,), inside = self._not_enrolled(offer, 0), iter(made)
                served += [next(inside) if is_in else outside for is_in in admitted]
        has_drawn = experiment.decisions > made_before or any(ask.unit is None for ask in asks)
        if has_drawn and self.journal.is_whole:
            self.journal.add(Change.DREW, 0, 0, 0, *self._generator_position())
        return served

    def _prepare(self, asks: Sequence[Ask]) -> None:
        """Prefetch the visitors' earlier decisions, and warn the log of the requests' cost."""
        units = [ask.unit for ask in asks if ask.unit is not None]
        latest, experiment = self.log.latest_by_unit(units) if units else {}, self.experiment
        if len(asks) > 1 or (asks and asks[0].slots):
            own = sum(
                ask.slots or experiment.has_context or ask.eligible is not None for ask in asks
            )
            self.log.expect(_OWN_SPLIT_WORK * own)
        if experiment.arms.are_candidates:
            offered = sum((ask.slots or 1) * len(ask.candidates or ()) for ask in asks)
            self.log.expect(offered // _CANDIDATES_PER_WORK)
        if self.spec.sticky and experiment.settings.serving is not None:
            back = [each for unit in set(units) if (each := latest[unit]) and self._is_cut(each)]
            for step in fetch_earlier(self.log, back, self._is_cut, MOST_EARLIER_DECISIONS):
                self.log.expect(len(step) * len(self.ledgers))

    def _checked(self, asks: Sequence[Ask]) -> list[tuple[Offer, AttributeValues]]:
        """Validate the requests, and return each one's available arms and visitor attributes."""
        experiment, checked, characters, names = self.experiment, [], 0, 0
        for place, ask in enumerate(asks):
            try:
                names += len(ask.eligible or ask.candidates or ())
                if names > MOST_ELIGIBLE_NAMES:
                    break
                offer = experiment.offer(ask.context, ask.eligible, ask.candidates)
                own = experiment.attributes.read(ask.attributes or {}, ask.has_others)
                if ask.slots:
                    self._check_slots(ask, offer)
            except BanditError as error:
                where = f"requests[{place}]: " if len(asks) > 1 else ""
                raise type(error)(f"{where}{error}") from None
            checked.append((offer, own))
            if own:
                characters += ask.size * len(str(own))
            if characters > MOST_ATTRIBUTE_CHARACTERS:
                raise InvalidInput(
                    "attributes: every decision stores them, and a batch may store "
                    f"{MOST_ATTRIBUTE_CHARACTERS:,} characters of them; ask for fewer at once."
                )
        if names > MOST_ELIGIBLE_NAMES:
            raise InvalidInput(
                f"{'candidates' if experiment.arms.are_candidates else 'eligible'}: a batch's "
                f"requests may name {MOST_ELIGIBLE_NAMES:,} arms in all; send fewer at once."
            )
        return checked

    def _check_slots(self, ask: Ask, offer: Offer) -> None:
        self.experiment.check_slots(ask.slots, offer)
        if ask.unit is not None and self.spec.sticky:
            raise InvalidInput(
                "slots: a unit keeps one arm in this session; for a feed, create it with "
                '"sticky": false.'
            )

    def _not_enrolled(self, offer: Offer, slots: int) -> list[NotEnrolled]:
        """Return the fallback arms to serve to a visitor who is not enrolled in the test.

        If the request brought its own candidates, the first ones are served, in the caller's order.
        """
        arms = self.experiment.fallback_arms(offer, slots or 1)
        return [
            NotEnrolled(arm, slots and slot, offer.candidates and offer.candidates.names[arm])
            for slot, arm in enumerate(arms, 1)
        ]

    def _admitted(self, ask: Ask) -> list[bool]:
        """Return, for each decision of a request, whether it is enrolled in the test.

        A visitor with an id is enrolled by its hash, so raising `traffic` never drops anyone.
        """
        settings = self.experiment.settings
        if settings.traffic == 1 or settings.serving is not None:
            return [True] * ask.count
        if ask.unit is None:
            return list((self.rng.random(ask.count) < settings.traffic).tolist())
        return [is_in_ramp(self.name, ask.unit, settings.traffic)]

    def _standing(self, now: float, ask: Ask) -> list[Decision] | None:
        """Return a returning visitor's earlier decision to serve again, as a list of one, or None.

        If the request lists eligible arms, it is the latest of the visitor's recent decisions whose
        arm is among them. A cancelled decision is reopened.
        """
        latest = None if ask.unit is None else self.log.latest_by_unit((ask.unit,))[ask.unit]
        if latest is None or not self.spec.sticky:
            return None
        eligible = ask.candidates or ask.eligible
        is_in_play = eligible is not None and self.experiment.arms.active[latest.choice.arm]
        for decision in islice(history(self.log, latest), _MOST_PAGES if is_in_play else 1):
            if self._may_stand(decision, eligible):
                if decision.answers[REWARD].cancelled:
                    self._reopen(decision, now)
                return [decision]
        return None

    def _may_stand(self, decision: Decision, eligible: Collection[str] | None) -> bool:
        if candidate := decision.choice.candidate:
            return candidate[0] in (eligible or ())
        arms, serving = self.experiment.arms, self.experiment.settings.serving

        def is_allowed(arm: int) -> bool:
            return (eligible is None or arms.names[arm] in eligible) and bool(arms.active[arm])

        arm = decision.choice.arm
        if serving is not None and is_allowed(serving):
            # Its own arm's units get a new decision too. Else only their rewards would go on
            # counting for the test, and that arm would look ever better.
            return arm == serving and decision.choice.concluded
        return is_allowed(arm)

    def _reopen(self, decision: Decision, now: float) -> None:
        for ledger in self.ledgers:
            if decision.answers[ledger.place].cancelled:
                ledger.reopen(decision, now)
        self.log.mark_changed(decision)

    def _get_ready(self, now: float, count: int) -> None:
        if self.ledger.head_id is None and self.ledger.counted < self.ledger.made:
            raise StateConflict("The cohorts that were asked for must be told first.")
        self.advance(now, count + _COUNTED_BY_ASK)
        self.plan()

    def _fill_slots(
        self, now: float, ask: Ask, offer: Offer, traits: AttributeValues, token: int
    ) -> list[Decision]:
        """Choose a ranked list of different arms, with one decision for each position in turn."""
        made: list[Decision] = []
        for slot in range(1, ask.slots + 1):
            made += self._decide(now, 1, ask, offer, traits, token, slot)
            choice, candidates = made[-1].choice, offer.candidates
            name = self.experiment.name_of(choice)
            offer = offer.without(candidates.names.index(name) if candidates else choice.arm)
        return made

    def _decide(
        self,
        now: float,
        count: int,
        ask: Ask,
        offer: Offer,
        traits: AttributeValues,
        token: int,
        slot: int = 0,
    ) -> list[Decision]:
        unit, now, experiment = ask.unit, self.clock.stamp(now), self.experiment
        arms = experiment.arms
        kinds = arms.have_slots, arms.were_narrowed
        choices = experiment.choose_from(self.rng, count, offer, traits, now, slot)
        if kinds != (arms.have_slots, arms.were_narrowed):
            self.journal.mark_incomplete()
        decisions = [Decision(token, unit, each, traits or None) for each in choices]
        is_narrowed = offer.allowed is not arms.live and slot < 2
        if is_narrowed and not (choices[0].propensities and choices[-1].propensities):
            for decision in decisions:
                decision.offered = []
            decisions[0].offered = offer.candidates.names if offer.candidates else offer.allowed
        self.enter(decisions)
        if kept := self.experiment.policy.take_new_split():
            self.journal.add(Change.SPLIT, 0, 0, 0, kept.split.arms, kept.split.shares, kept.until)
        if unit is not None and (latest := self.log.latest_by_unit((unit,))[unit]):
            self._link(decisions[0], latest)
        self.log.add(decisions)
        return decisions

    def enter(self, decisions: Sequence[Decision]) -> None:
        """Start waiting for the rewards and metrics of decisions that one request has just made."""
        for ledger in self.ledgers:
            ledger.enter(decisions)
        self.journal.add(Change.DECIDED, 0, decisions[0].number, len(decisions))

    def _link(self, decision: Decision, before: Decision) -> None:
        """Link a unit's new decision to its previous one, and record any change of arm."""
        decision.previous = before.number
        if not self.spec.sticky or before.choice.concluded:
            return
        if decision.choice.concluded:
            self._exclude_pending(before)
        elif self.experiment.arms.active[before.choice.arm]:
            decision.by_eligible = True
            for ledger in self.ledgers:
                ledger.note_move(before)

    def _exclude_pending(self, latest: Decision) -> None:
        """Exclude a visitor's uncounted decisions from the statistics, once the test is concluded.

        The visitor has now been served the final arm, so later rewards say nothing about them.
        """
        for decision in islice(history(self.log, latest), MOST_EARLIER_DECISIONS):
            if not self._is_cut(decision):
                return
            for ledger in self.ledgers:
                ledger.exclude(decision)
            self.log.mark_changed(decision)

    def _is_cut(self, decision: Decision) -> bool:
        """Return whether a decision predates the test's conclusion, and is still uncounted."""
        is_pending = any(decision.number > ledger.counted for ledger in self.ledgers)
        return is_pending and not decision.choice.concluded

    def tell(self, now: float, observations: Sequence[Observation]) -> list[IntakeResult]:
        """Record rewards and cancellations, and return what became of each.

        If any observation is invalid, none is recorded.
        """
        self.advance(now)
        ledgers = {ledger.outcome.name: ledger for ledger in self.ledgers}
        found = take_in(self.log, ledgers, observations, now)
        self.advance(now, len(observations) + _COUNTED_BY_TELL)
        return [
            IntakeResult(status, 0 <= holder <= ledgers[item.metric].counted)
            for item, (status, holder) in zip(observations, found, strict=True)
        ]

    def tell_history(self, now: float, table: CheckedHistory) -> IntakeResult:
        """Learn from a validated table of past rewards that were collected elsewhere."""
        self.advance(now)
        if (status := take_history(self.log, self.ledger, table)) == "accepted":
            self.journal.mark_incomplete()
        return IntakeResult(status, status != "conflict")

    def forget(self, unit: str, among: Iterable[Decision | None] | None = None) -> None:
        """Erase a visitor's id, attributes and context from the log. The rewards still count.

        With `among`, only those decisions are cleared, so that a long history can be done in parts.
        """
        if among is None:
            latest = self.log.latest_by_unit((unit,))[unit]
            among = list(history(self.log, latest)) if latest else ()
        for decision in among:
            if decision and decision.unit == unit:
                decision.choice = self.experiment.forget(decision.choice)
                decision.unit = decision.traits = None
                self.log.mark_forgotten(decision, unit)
                self.journal.mark_incomplete()  # its entries would need what the log has just lost

    def ask_cohorts(
        self,
        count: int,
        context: Numbers | None = None,
        eligible: Sequence[str] | None = None,
        traits: AttributeValues | None = None,
        now: float = 0.0,
    ) -> list[tuple[Choice, int]]:
        """Make `count` decisions without logging them, for simulations.

        Returns each distinct choice with how often it was made.
        """
        if self.ledger.head_id is not None:
            raise StateConflict("The logged decisions must be counted first.")
        self.plan()
        self.journal.mark_incomplete()
        return self.experiment.choose_cohorts(self.rng, count, context, eligible, traits, now)

    def tell_cohorts(self, cohorts: Sequence[Cohort], metric: str | None = None) -> None:
        """Count the rewards, or a metric's values, of simulated decisions from `ask_cohorts`.

        Batches must be given in the order in which they were made.
        """
        names = [outcome.name for outcome in self.experiment.outcomes]
        self.experiment.count_cohorts(cohorts, names.index(metric))
        self.journal.mark_incomplete()

    @property
    def due(self) -> float | None:
        """The time at which the next decision can be counted, or None if none is pending."""
        return min((due for each in self.ledgers if (due := each.due) is not None), default=None)

    def advance(self, now: float, limit: int = sys.maxsize) -> bool:
        """Add to the statistics the decisions that have their rewards or are past their window.

        At most `limit` are added for the reward, and as many for each metric. Returns whether more
        are ready.
        """
        if now != self.journal.now:
            self.note_time(now)
        is_behind = False
        for ledger in self.ledgers:
            if ledger.is_behind(now):
                ledger.advance(self.log, now, limit)
                is_behind |= ledger.is_behind(now)
        return is_behind

    def note_time(self, now: float) -> None:
        """Tell the journal and each outcome's statistics the present time."""
        self.journal.now = now
        for ledger in self.ledgers:
            if ledger.outcome.evidence.note_time(now):
                self.journal.mark_incomplete()

    def _get_ready_to_read(self, now: float) -> None:
        self.advance(now)
        self.journal.mark_incomplete()  # reading sums the backlogs early, which no entry records

    def segments(self, now: float) -> SegmentsReport:
        """Return the arms' results within each category of each visitor attribute."""
        control, found = self.segments_in_turn(now)
        return SegmentsReport(control=control, segments={at: dict(found[at]) for at in found})

    def segments_in_turn(
        self, now: float
    ) -> tuple[str | None, dict[str, Iterator[tuple[str, Segment]]]]:
        """Return the control's name, and per attribute an iterator of its categories' results."""
        self._get_ready_to_read(now)
        experiment, control = self.experiment, self.experiment.settings.control
        experiment.reward.catch_up()
        judge, attributes = experiment.judge(), experiment.attributes
        return None if experiment.arms.are_candidates else experiment.names[control], {
            name: segment_reports(judge, attributes, name, control)
            for name in attributes.categorical
        }

    def report(self, now: float) -> Report:
        """Count the decisions that are due, and return the findings so far."""
        self._get_ready_to_read(now)
        return self.experiment.report(_generator_for_reading(), now)

    def arm_reports(self, now: float, first: int, count: int) -> list[ArmReport]:
        """Return the report's rows for `count` arms from position `first`, retired or not.

        The arms are in the order in which they were added.
        """
        self._get_ready_to_read(now)
        arms = self.experiment.arms
        among = np.arange(arms.first_listed, len(arms))[first : first + count]
        return self.experiment.reporter(_generator_for_reading()).rows(among)

    def configure(self, now: float, change: SessionChange) -> None:
        """Change the session's settings. If any part of the change is invalid, none is made."""
        apply_change(self.experiment, change, now)
        self._open_ledgers()
        self.journal.mark_incomplete()

    def add_arm(
        self,
        name: str,
        vector: Numbers | None = None,
        share: float | None = None,
        value: Any = NO_VALUE,
    ) -> bool:
        """Add an arm, or bring a retired one back. Return False if it was already active."""
        is_new = arm_changes.add_arm(self.experiment, name, vector, share, value)
        if is_new:
            payload = None if value is NO_VALUE else json.dumps(value)
            self._note_arm_change(Change.ARM_ADDED, name, vector, share, payload)
        return is_new

    def retire_arm(self, name: str) -> bool:
        """Stop serving an arm, and keep its history. Return False if it was already retired."""
        was_active = arm_changes.retire_arm(self.experiment, name)
        if was_active:
            self._note_arm_change(Change.ARM_RETIRED, name)
        return was_active

    def _note_arm_change(self, change: Change, *values: object) -> None:
        self.journal.add(change, 0, 0, 0, *values)
        # Every array of sums is copied, which costs as much as many decisions.
        self.journal.work += len(self.ledgers) * (80 + len(self.experiment.arms) // 300)

    def plan(self) -> None:
        """Solve any optimal designs that the policy needs before it can choose."""
        if self.experiment.plan():
            self.journal.mark_incomplete()

    def install_plan(self, plan: PullPlan) -> None:
        """Give the policy a design that was solved elsewhere, such as in a worker process."""
        self.experiment.install_plan(plan)
        self.journal.mark_incomplete()


def _generator_for_reading() -> np.random.Generator:
    """Return a separate random generator, so that a report cannot change what is served next."""
    return np.random.default_rng(0)
