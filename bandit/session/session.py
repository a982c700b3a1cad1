"""The one door to a session, for the server, the simulator and Python alike."""

import hashlib
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from bandit.arms.attributes import Traits
from bandit.arms.choice import Choice, Cohort
from bandit.arms.inputs import NO_VALUE, Numbers
from bandit.errors import BanditError, StateConflict
from bandit.experiment import Experiment, Solver
from bandit.models.plans import PlanRequest, PullPlan
from bandit.outcomes.outcome import REWARD
from bandit.records import Record, Recorded, Stored
from bandit.report.figures import segments_report
from bandit.report.schema import ArmReport, Report, SegmentsReport
from bandit.session import roster
from bandit.session.answers import MOST_EARLIER_DECISIONS
from bandit.session.changes import SessionChange, apply_change
from bandit.session.intake import ObservationResult, take_in
from bandit.session.ledger import Clock, Ledger
from bandit.session.log import Decision, Log, MemoryLog, NotEnrolled, history
from bandit.session.observation import Observation
from bandit.spec import SessionSpec

# A request counts only so many more decisions than its own, and leaves a backlog to `advance`.
_COUNTED_BY_ASK = 16
_COUNTED_BY_TELL = 1000
_MOST_PAGES = 10  # with different eligible arms, on each of which a unit keeps its arm


@dataclass(slots=True)
class Ask:
    """A request for decisions."""

    count: int = 1
    unit: str | None = None
    context: Sequence[float] | None = None
    eligible: Sequence[str] | None = None
    attributes: Mapping[str, object] | None = None
    has_others: bool = False  # whether `attributes` may hold some that the session does not know


class Session(Recorded):
    """Asks, tells, reports and configures. `now` is in seconds, on any one clock.

    A method that raises a BanditError has taken none of its input.
    """

    experiment: Stored[Experiment]
    clock: Stored[Clock]

    def __init__(
        self, spec: SessionSpec, solve: Solver = PlanRequest.solve, name: str = ""
    ) -> None:
        """Sessions of different names admit different units."""
        self.spec, self._salt = spec, name.encode() + b"\0"
        self.log: Log = MemoryLog()
        self.experiment = Experiment(spec, solve)
        self.clock = Clock()
        self.ledgers: list[Ledger] = []
        self._open_ledgers()
        self.ledger = self.ledgers[REWARD]
        self.rng = np.random.Generator(np.random.PCG64(spec.seed))
        self.changes = 0  # rises whenever there is something new to store

    def _open_ledgers(self) -> None:
        """Give a ledger to each outcome that has none."""
        places = range(len(self.ledgers), len(self.experiment.outcomes))
        self.ledgers += [Ledger(self.experiment, place, self.clock) for place in places]

    def record(self) -> Record:
        bits = self.rng.bit_generator.state
        # As bytes, since few formats have 128-bit integers.
        generator = {part: bits["state"][part].to_bytes(16) for part in ("state", "inc")}
        generator["spare"] = bits["uinteger"] if bits["has_uint32"] else None
        ledgers = {at: ledger.record() for at, ledger in enumerate(self.ledgers)}
        return {**super().record(), "pcg64": generator, "ledgers": ledgers}

    def restore(self, record: Record) -> None:
        super().restore(record)
        self._open_ledgers()
        for at, ledger in enumerate(self.ledgers):
            ledger.restore(record["ledgers"][at])
        generator = record["pcg64"]
        self.rng.bit_generator.state = {
            "bit_generator": "PCG64",
            "state": {part: int.from_bytes(generator[part]) for part in ("state", "inc")},
            "has_uint32": int(generator["spare"] is not None),
            "uinteger": generator["spare"] or 0,
        }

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
        """`count` new decisions, or the one that the unit has. `token` goes into their ids."""
        return self.serve(now, [Ask(count, unit, context, eligible, attributes)], token)

    def serve(
        self, now: float, asks: Sequence[Ask], token: int = 0
    ) -> list[Decision | NotEnrolled]:
        """All of them, or none if one is refused."""
        experiment, traits = self.experiment, []
        for place, ask in enumerate(asks):
            try:
                experiment.check_request(ask.context, ask.eligible)
                traits.append(experiment.attributes.read(ask.attributes or {}, ask.has_others))
            except BanditError as error:
                where = f"requests[{place}]: " if len(asks) > 1 else ""
                raise type(error)(f"{where}{error}") from None
        self.log.latest_by_unit([ask.unit for ask in asks if ask.unit is not None])
        is_ready, served = len(asks) > 1, list[Decision | NotEnrolled]()
        if is_ready:
            self._get_ready(now, len(asks))
        for ask, own in zip(asks, traits, strict=True):
            admitted = self._admitted(ask)
            made = self._standing(now, ask) if any(admitted) else []
            if made is None:
                if not is_ready:
                    self._get_ready(now, ask.count)
                made = self._decide(now, sum(admitted), ask, own, token)
            if not all(admitted):
                outside, inside = NotEnrolled(experiment.fallback_arm(ask.eligible)), iter(made)
                served += [next(inside) if is_in else outside for is_in in admitted]
            else:
                served += made
        return served

    def _admitted(self, ask: Ask) -> list[bool]:
        """A unit's hash never changes, so more `traffic` only adds units."""
        settings = self.experiment.settings
        if settings.traffic == 1 or settings.serving is not None:
            return [True] * ask.count
        if ask.unit is None:
            self.changes += 1  # to the generator
            return list((self.rng.random(ask.count) < settings.traffic).tolist())
        digest = hashlib.blake2b(self._salt + ask.unit.encode(), digest_size=8).digest()
        return [int.from_bytes(digest) < settings.traffic * 2**64]

    def _standing(self, now: float, ask: Ask) -> list[Decision] | None:
        """Return the unit's decision that may still be served, if it has one.

        A unit that goes to and fro between pages with different eligible arms keeps one on each.
        """
        latest = None if ask.unit is None else self.log.latest_by_unit((ask.unit,))[ask.unit]
        if latest is None or not self.spec.sticky:
            return None
        is_in_play = ask.eligible is not None and self.experiment.arms.active[latest.choice.arm]
        for decision in islice(history(self.log, latest), _MOST_PAGES if is_in_play else 1):
            if self._may_stand(decision, ask.eligible):
                if decision.answers[REWARD].cancelled:
                    self._reopen(decision, now)
                return [decision]
        return None

    def _may_stand(self, decision: Decision, eligible: Sequence[str] | None) -> bool:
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
        self.changes += 1

    def _get_ready(self, now: float, count: int) -> None:
        if self.ledger.head_id is None and self.ledger.counted < self.ledger.made:
            raise StateConflict("The cohorts that were asked for must be told first.")
        self.advance(now, count + _COUNTED_BY_ASK)
        self.plan()

    def _decide(
        self, now: float, count: int, ask: Ask, traits: Traits, token: int
    ) -> list[Decision]:
        unit, now = ask.unit, self.clock.stamp(now)
        choices = self.experiment.choose(self.rng, count, ask.context, ask.eligible, traits, now)
        decisions = [Decision(token, unit, each, traits or None) for each in choices]
        latest = None if unit is None else self.log.latest_by_unit((unit,))[unit]
        if latest:
            self._link(decisions[0], latest)
        for ledger in self.ledgers:
            ledger.enter(decisions)
        self.log.add(decisions)
        self.changes += 1
        return decisions

    def _link(self, decision: Decision, before: Decision) -> None:
        """Tie a unit's new decision to its one before, and note what the move means for that."""
        decision.previous = before.number
        if not self.spec.sticky or before.choice.concluded:
            return
        if decision.choice.concluded:
            self._exclude_pending(before)
        elif self.experiment.arms.active[before.choice.arm]:
            decision.by_eligible = True
            for outcome in self.experiment.outcomes:
                if before.number > outcome.first:
                    outcome.evidence.note_omission("moved", before.choice, 1.0)

    def _exclude_pending(self, latest: Decision) -> None:
        """Leave out a unit's uncounted decisions, whose windows the conclusion has cut short."""
        counted = min(ledger.counted for ledger in self.ledgers)
        for decision in islice(history(self.log, latest), MOST_EARLIER_DECISIONS):
            if decision.number <= counted or decision.choice.concluded:
                return
            for ledger in self.ledgers:
                ledger.exclude(decision)
            self.log.mark_changed(decision)

    def tell(self, now: float, observations: Sequence[Observation]) -> list[ObservationResult]:
        self.advance(now)
        ledgers = {ledger.outcome.name: ledger for ledger in self.ledgers}
        found = take_in(self.log, ledgers, observations, now)
        self.changes += any(each.changes_state for each in found)
        self.advance(now, len(observations) + _COUNTED_BY_TELL)
        return [
            ObservationResult(status, 0 <= holder <= ledgers[item.metric].counted)
            for item, (status, holder, _) in zip(observations, found, strict=True)
        ]

    def forget(self, unit: str) -> None:
        """Its name, attributes and context leave the log. Its decisions still count."""
        latest = self.log.latest_by_unit((unit,))[unit]
        for decision in list(history(self.log, latest)) if latest else ():
            is_pending = decision.number > self.ledger.counted
            decision.choice = self.experiment.forget(decision.choice, is_pending)
            decision.unit = decision.traits = None
            self.log.mark_forgotten(decision, unit)
            self.changes += 1

    def ask_cohorts(
        self,
        count: int,
        context: Numbers | None = None,
        eligible: Sequence[str] | None = None,
        traits: Traits | None = None,
        now: float = 0.0,
    ) -> list[tuple[Choice, int]]:
        """Decisions that are not logged, as a count for each choice: for simulations."""
        if self.ledger.head_id is not None:
            raise StateConflict("The logged decisions must be counted first.")
        self.plan()
        self.changes += 1
        return self.experiment.choose_cohorts(self.rng, count, context, eligible, traits, now)

    def tell_cohorts(self, cohorts: Sequence[Cohort], metric: str | None = None) -> None:
        """The rewards, or a metric's values, of the earliest `ask_cohorts` that lacks them."""
        names = [outcome.name for outcome in self.experiment.outcomes]
        self.experiment.count_cohorts(cohorts, names.index(metric))
        self.changes += 1

    @property
    def due(self) -> float | None:
        """When `advance` will next have work, with no further observation."""
        return min((due for each in self.ledgers if (due := each.due) is not None), default=None)

    def advance(self, now: float, limit: int = sys.maxsize) -> bool:
        """Count up to `limit` decisions that are due, for each ledger. Whether more are."""
        is_behind = False
        for ledger in self.ledgers:
            self.changes += ledger.outcome.evidence.note_time(now)
            if ledger.is_behind(now):
                ledger.advance(self.log, now, limit)
                self.changes += 1
                is_behind |= ledger.is_behind(now)
        return is_behind

    def segments(self, now: float) -> SegmentsReport:
        self.advance(now)
        experiment = self.experiment
        experiment.reward.catch_up()
        return segments_report(
            experiment.judge(), experiment.attributes, experiment.settings.control
        )

    def report(self, now: float) -> Report:
        self.advance(now)
        return self.experiment.report(_generator_for_reading(), now)

    def arm_reports(self, now: float, first: int, count: int) -> list[ArmReport]:
        """Arms in the order in which they were added, however long ago they were retired."""
        self.advance(now)
        among = np.arange(len(self.experiment.arms))[first : first + count]
        return self.experiment.reporter(_generator_for_reading()).rows(among)

    def configure(self, now: float, change: SessionChange) -> None:
        apply_change(self.experiment, change, now)
        self._open_ledgers()
        self.changes += 1

    def add_arm(
        self,
        name: str,
        vector: Numbers | None = None,
        share: float | None = None,
        value: Any = NO_VALUE,
    ) -> bool:
        """Add an arm or bring a retired one back. False if it was active already."""
        is_new = roster.add_arm(self.experiment, name, vector, share, value)
        self.changes += is_new
        return is_new

    def retire_arm(self, name: str) -> bool:
        """Stop serving an arm. False if it was retired already."""
        was_active = roster.retire_arm(self.experiment, name)
        self.changes += was_active
        return was_active

    def plan(self) -> None:
        """Solve the designs that the policy needs before it can choose."""
        self.changes += self.experiment.plan()

    def install_plan(self, plan: PullPlan) -> None:
        self.experiment.install_plan(plan)
        self.changes += 1


def _generator_for_reading() -> np.random.Generator:
    """Not the session's own: reading a report must not change what is served next."""
    return np.random.default_rng(0)
