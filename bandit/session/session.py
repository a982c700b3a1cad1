"""The one door to a session, for the server, the simulator and Python alike."""

import hashlib
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bandit.arms.attributes import Traits
from bandit.arms.choice import Choice, Cohort
from bandit.arms.inputs import Numbers
from bandit.arms.payloads import NO_VALUE
from bandit.errors import BanditError, InvalidInput, StateConflict
from bandit.experiment import Experiment
from bandit.policies.common.plans import Plan, PlanRequest
from bandit.records import Record, Recorded
from bandit.report.segments import segments_report
from bandit.report.shape import ArmReport, Report, SegmentsReport
from bandit.session.changes import SessionChange
from bandit.session.intake import LedgerView, ObservationResult, take_in
from bandit.session.ledger import Ledger
from bandit.session.log import Bystander, Decision, WholeLog, history
from bandit.session.memory_log import MemoryLog
from bandit.session.metric_log import MetricLog
from bandit.session.observation import Observation
from bandit.spec import SessionSpec
from solvers.quoting import quoted

Solver = Callable[[PlanRequest], Plan]

# A request counts only so many more decisions than its own, and leaves a backlog to `advance`.
_COUNTED_BY_ASK = 16
_COUNTED_BY_TELL = 1000


@dataclass(slots=True)
class Ask:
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

    stored: ClassVar[Mapping[str, str]] = {"experiment": "experiment", "ledger": "ledger"}

    def __init__(
        self, spec: SessionSpec, solve: Solver = PlanRequest.solve, name: str = ""
    ) -> None:
        """Sessions of different names admit different units."""
        self.spec, self._salt = spec, name.encode() + b"\0"
        self.log: WholeLog = MemoryLog()
        self.experiment = Experiment(spec)
        self.ledger = Ledger(self.experiment)
        self.metric_ledgers = [Ledger(self.experiment, m) for m in self.experiment.metrics.values()]
        self.ledgers = [self.ledger, *self.metric_ledgers]
        self.rng = np.random.Generator(np.random.PCG64(spec.seed))
        self.changes = 0  # rises whenever there is something new to store
        self._solve = solve

    def record(self) -> Record:
        bits = self.rng.bit_generator.state
        # As bytes, since few formats have 128-bit integers.
        generator = {part: bits["state"][part].to_bytes(16) for part in ("state", "inc")}
        generator["spare"] = bits["uinteger"] if bits["has_uint32"] else None
        ledgers = {at: ledger.record() for at, ledger in enumerate(self.metric_ledgers)}
        return {**super().record(), "pcg64": generator, "metric_ledgers": ledgers}

    def restore(self, record: Record) -> None:
        super().restore(record)
        for at, ledger in enumerate(self.metric_ledgers):
            ledger.restore(record["metric_ledgers"][at])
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
    ) -> list[Decision | Bystander]:
        """`count` new decisions, or the one that the unit has. `token` goes into their ids."""
        return self.serve(now, [Ask(count, unit, context, eligible, attributes)], token)

    def serve(self, now: float, asks: Sequence[Ask], token: int = 0) -> list[Decision | Bystander]:
        """All of them, or none if one is refused."""
        experiment, traits = self.experiment, []
        for place, ask in enumerate(asks):
            try:
                experiment.check_request(ask.context, ask.eligible)
                traits.append(experiment.attributes.read(ask.attributes or {}, ask.has_others))
            except BanditError as error:
                raise type(error)(f"requests[{place}]: " * (len(asks) > 1) + str(error)) from None
        self.log.latest_by_unit([ask.unit for ask in asks if ask.unit is not None])
        is_ready, served = len(asks) > 1, list[Decision | Bystander]()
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
                outside, inside = Bystander(experiment.default_arm(ask.eligible)), iter(made)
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
        latest = None if ask.unit is None else self.log.latest_by_unit((ask.unit,))[ask.unit]
        standing = latest and self.ledger.standing(self.log, latest, ask.eligible)
        if standing and standing.cancelled:
            self.ledger.reopen(standing, now)
            for at, ledger in enumerate(self.metric_ledgers):
                if (view := standing.for_metric(at)).cancelled:
                    ledger.reopen(view, now)
            self.log.mark_changed(standing)
            self.changes += 1
        return [standing] if standing else None

    def _get_ready(self, now: float, count: int) -> None:
        if self.ledger.head_id is None and self.ledger.counted < self.ledger.made:
            raise StateConflict("The cohorts that were asked for must be told first.")
        self.advance(now, count + _COUNTED_BY_ASK)
        self.plan()

    def _decide(
        self, now: float, count: int, ask: Ask, traits: Traits, token: int
    ) -> list[Decision]:
        choices = self.experiment.choose(self.rng, count, ask.context, ask.eligible, traits)
        made_at, unit = max(ledger.stamp(now) for ledger in self.ledgers), ask.unit
        decisions = [
            Decision(token, made_at, unit, each, traits=traits or None) for each in choices
        ]
        latest = None if unit is None else self.log.latest_by_unit((unit,))[unit]
        decisions[0].previous = latest.number if latest else None
        for ledger in self.ledgers:
            ledger.enter(decisions)
        self.log.add(decisions)
        self.changes += 1
        return decisions

    def tell(self, now: float, observations: Sequence[Observation]) -> list[ObservationResult]:
        self.advance(now)
        views = self._ledger_views()
        found = take_in(self.log, views, observations, now)
        self.changes += any(status in ("accepted", "late") for status, _ in found)
        self.advance(now, len(observations) + _COUNTED_BY_TELL)
        return [
            ObservationResult(status, 0 <= holder <= views[item.metric].ledger.counted)
            for item, (status, holder) in zip(observations, found, strict=True)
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

    def _ledger_views(self) -> dict[str | None, LedgerView]:
        views: dict[str | None, LedgerView] = {
            None: LedgerView(self.ledger, self.log, lambda same: same)
        }
        for at, name in enumerate(self.experiment.metrics):
            log = MetricLog(self.log, at)
            views[name] = LedgerView(self.metric_ledgers[at], log, log.view)
        return views

    def ask_cohorts(
        self,
        count: int,
        context: Numbers | None = None,
        eligible: Sequence[str] | None = None,
        traits: Traits | None = None,
    ) -> list[tuple[Choice, int]]:
        """Decisions that are not logged, as a count for each choice: for simulations."""
        if self.ledger.head_id is not None:
            raise StateConflict("The logged decisions must be counted first.")
        self.plan()
        self.changes += 1
        return self.experiment.choose_cohorts(self.rng, count, context, eligible, traits)

    def tell_cohorts(self, cohorts: Sequence[Cohort], metric: str | None = None) -> None:
        """The rewards, or a metric's values, of the earliest `ask_cohorts` that lacks them."""
        experiment = self.experiment
        (experiment if metric is None else experiment.metrics[metric]).count_cohorts(cohorts)
        self.changes += 1

    @property
    def due(self) -> float | None:
        """When `advance` will next have work, with no further observation."""
        return min((due for each in self.ledgers if (due := each.due) is not None), default=None)

    def advance(self, now: float, limit: int = sys.maxsize) -> bool:
        """Count up to `limit` decisions that are due, for each ledger. Whether more are."""
        is_behind = False
        for at, ledger in enumerate(self.ledgers):
            arrivals = ledger.sums.comparison.arrivals
            arrivals.now = now
            if trial := arrivals.trial:
                if arrivals.is_cured():
                    ledger.sums.comparison.forget_late()
                self.changes += arrivals.trial is not trial
            if ledger.is_behind(now):
                ledger.advance(MetricLog(self.log, at - 1) if at else self.log, now, limit)
                self.changes += 1
                is_behind |= ledger.is_behind(now)
        return is_behind

    def segments(self, now: float) -> SegmentsReport:
        self.advance(now)
        experiment = self.experiment
        return segments_report(
            experiment.judge(), experiment.attributes, experiment.settings.control
        )

    def report(self, now: float) -> Report:
        self.advance(now)
        return self.experiment.report(_generator_for_reading())

    def arm_reports(self, now: float, first: int, count: int) -> list[ArmReport]:
        """Arms in the order in which they were added, however long ago they were retired."""
        self.advance(now)
        among = np.arange(len(self.experiment.arms))[first : first + count]
        return self.experiment.reporter(_generator_for_reading()).rows(among)

    def configure(self, now: float, change: SessionChange) -> None:
        experiment = self.experiment
        arms, settings = experiment.arms, experiment.settings
        control, serving = settings.control, settings.serving
        if change.control is not None:
            control = arms.find(change.control, "control")
        if "serve" in change.model_fields_set:
            serving = None if change.serve is None else arms.find(change.serve, "serve")
        if serving is not None and not arms.active[serving]:
            raise StateConflict(
                f"serve names {quoted(change.serve)}, which is retired: add it again first."
            )
        self.spec.check_margin(change.margin)
        for name in change.metrics.keys() - experiment.metrics.keys():
            raise InvalidInput(f"metrics: {quoted(name)} is not one of the session's.")
        if change.policy:
            experiment.roster.tune(change.policy.model_dump(exclude_none=True))
        if serving is None or settings.serving is None:
            settings.winner_at_conclusion = None if serving is None else experiment.judge().winner
        settings.control, settings.serving = control, serving
        if "margin" in change.model_fields_set:
            settings.margin = self.spec.margin_or_default(change.margin)
        if change.reward and change.reward.window != settings.window:
            settings.window = change.reward.window
            experiment.comparison.arrivals.note_window(settings.window, now)
        for name, changed in change.metrics.items():
            experiment.metrics[name].configure(now, **changed.model_dump(exclude_none=True))
        settings.traffic = settings.traffic if change.traffic is None else change.traffic
        experiment.watch.expire()
        self.changes += 1

    def add_arm(
        self,
        name: str,
        vector: Numbers | None = None,
        share: float | None = None,
        value: Any = NO_VALUE,
    ) -> bool:
        """Add an arm or bring a retired one back. False if it was active already."""
        is_new = self.experiment.roster.add_arm(name, vector, share, value)
        self.changes += is_new
        return is_new

    def retire_arm(self, name: str) -> None:
        self.changes += self.experiment.roster.retire_arm(name)

    def plan(self) -> None:
        """Solve the designs that the policy needs before it can choose."""
        while request := self.experiment.plan_request():
            self.install_plan(self._solve(request))

    def install_plan(self, plan: Plan) -> None:
        self.experiment.install_plan(plan)
        self.changes += 1


def _generator_for_reading() -> np.random.Generator:
    """Not the session's own: reading a report must not change what is served next."""
    return np.random.default_rng(0)
