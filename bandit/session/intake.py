"""Matches a request's observations to decisions, so that each is counted at most once."""

from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from bandit.arms.arm_set import Arms
from bandit.arms.inputs import as_context, as_features, check_name
from bandit.errors import InvalidInput
from bandit.experiment import Experiment
from bandit.rewards.spec import about_metric
from bandit.rewards.totals import Totals
from bandit.session.answers import MOST_EARLIER_DECISIONS, Answers
from bandit.session.ledger import Ledger
from bandit.session.log import Decision, Log, Receipt, history, number_in
from bandit.session.observation import ArmNumber, Observation, ObservationStatus, hashed_key
from solvers.quoting import listed, quoted

MOST_REACHED_DECISIONS = 200_000  # earlier ones, by one request's values together


class Mentions(NamedTuple):
    """The decisions, units and observation ids that a request names, for a store to prefetch."""

    numbers: Sequence[int] = ()
    units: Sequence[str] = ()
    ids: Sequence[str] = ()

    @classmethod
    def of(cls, items: Sequence[Observation]) -> "Mentions":
        numbers, units, ids = [], [], []
        for item in items:
            if item.decision is not None:
                numbers.append(number_in(item.decision))
            if item.unit is not None:
                units.append(item.unit)
            if item.id and (key := item.receipt_key):
                ids.append(key)
        return cls(numbers, units, ids)


class IntakeResult(NamedTuple):
    """What became of one observation: its status, and whether it has been counted yet."""

    status: ObservationStatus
    counted: bool  # whether the policy and the report have this reward yet


_OUTSIDE, _NOWHERE = 0, -1
_NO_ARM = -1


class _Taken(NamedTuple):
    status: ObservationStatus
    holder: int = _NOWHERE  # the number of the decision that holds the reward


_UNKNOWN = _Taken("unknown")


def take_in(
    log: Log, ledgers: Mapping[str | None, Ledger], items: Sequence[Observation], now: float
) -> list[_Taken]:
    """Match observations to their decisions, record them, and return each one's status.

    If any is invalid, none is recorded. `ledgers` has each metric's tracker of waiting decisions by
    name, and the reward's under None. Every decision past its window must already be counted.
    """
    named = _named(log, ledgers[None].experiment, items)
    intakes: dict[str | None, _Intake] = {}
    for place, item in enumerate(items):
        if item.metric in ledgers:
            if item.metric not in intakes:
                intakes[item.metric] = _Intake(ledgers[item.metric], log, now)
            intakes[item.metric].entries.append((place, item, named[place]))
    for place, item in enumerate(items):
        try:
            if item.metric not in intakes:
                known = listed([name for name in ledgers if name]) or "it has none"
                raise InvalidInput(
                    f"metric: {quoted(item.metric)} is not one of the session's ({known})."
                )
            intakes[item.metric].check(item, named[place])
        except InvalidInput as error:
            sentence = str(error)
            if item.metric is not None:
                sentence = about_metric(sentence, item.metric)
            raise type(error)(
                f"body[{place}]: {sentence}" if len(items) > 1 else sentence
            ) from None
    # Before anything changes, since a log may refuse long work.
    reached = 0
    for intake in intakes.values():
        for count in intake.prepare():
            if (reached := reached + count) > MOST_REACHED_DECISIONS:
                raise InvalidInput(
                    "body: a value also counts for its unit's earlier decisions, and a list may "
                    f"reach {MOST_REACHED_DECISIONS:,} of those; send fewer at once."
                )
    taken = [_UNKNOWN] * len(items)
    for intake in intakes.values():
        for place, item, decision in intake.entries:
            taken[place] = intake.apply(item, decision)
    if None in intakes:
        for decision in intakes[None].cancelled:
            for ledger in (each for metric, each in ledgers.items() if metric is not None):
                Answers(ledger, log, now).give(decision, None)
    return taken


def _named(log: Log, experiment: Experiment, items: Sequence[Observation]) -> list[Decision | None]:
    """Return the logged decision that each observation names by its id or visitor, or None."""
    mentions = Mentions.of(items)
    if mentions.ids:
        log.receipts(mentions.ids)  # all at once, for later
    by_number = log.by_number(mentions.numbers)
    by_unit = log.latest_by_unit(mentions.units) if mentions.units else {}
    numbers, named = iter(mentions.numbers), []
    of_other_arm: dict[int, tuple[str, int]] = {}
    for place, item in enumerate(items):
        decision = None if item.unit is None else by_unit[item.unit]
        if item.decision is not None:
            decision = by_number[next(numbers)]
            decision = decision if decision and decision.id == item.decision else None
        elif decision and item.unit is not None and item.arm is not None:
            arm = _index_of(experiment.arms, item.arm)
            if arm is None and experiment.arms.are_candidates:
                decision = _latest_of_candidate(log, decision, item.arm)
            elif arm is not None and arm != decision.choice.arm:
                of_other_arm[place] = item.unit, arm
        named.append(decision)
    if of_other_arm:
        latest = log.latest_of_arms({unit for unit, _ in of_other_arm.values()})
        wanted = {place: latest[unit].get(arm, 0) for place, (unit, arm) in of_other_arm.items()}
        found = log.by_number(set(wanted.values()))
        for place, number in wanted.items():
            named[place] = found[number]
    return named


def _latest_of_candidate(log: Log, latest: Decision, name: str) -> Decision | None:
    """Return a visitor's most recent decision that served the named candidate, or None.

    This is for names beyond the limit on arms, which have no arm index to look up.
    """
    for decision in islice(history(log, latest), MOST_EARLIER_DECISIONS):
        log.expect(1)
        if decision.choice.candidate and decision.choice.candidate[0] == name:
            return decision
    return None


def _index_of(arms: Arms, arm: str) -> int | None:
    is_index = isinstance(arm, ArmNumber) and 0 <= int(arm) < len(arms) and not arms.are_candidates
    return arms.index.get(arm, int(arm) if is_index else None)


def _is_reward_by_unit(item: Observation) -> bool:
    return item.unit is not None and item.arm is None and item.reward is not None


class _Intake:
    """Validates and records those of a request's observations that are for one reward or metric."""

    def __init__(self, ledger: Ledger, log: Log, now: float) -> None:
        self._ledger, self._log = ledger, log
        self.entries: list[tuple[int, Observation, Decision | None]] = []
        """Each item's place in the request, the item, and the decision that it names."""
        self._experiment, self._answers = ledger.experiment, Answers(ledger, log, now)
        self.cancelled: list[Decision] = []
        self._by_arm: dict[int, int] = {}
        self._oldest_open: dict[int, deque[Decision]] = {}

    @cached_property
    def _named_per_arm(self) -> Counter[int]:
        return Counter(found.choice.arm for _, _, found in self.entries if found)

    def check(self, item: Observation, named: Decision | None) -> None:
        """Raise InvalidInput if the observation cannot be taken. The session does not change."""
        ledger = self._ledger
        if item.reward is not None:
            ledger.family.check(item.reward)
            if ledger.outcome.spec.accumulates and item.id is None:
                example = ", such as the order number" if ledger.family.is_amount else ""
                raise InvalidInput(
                    f"id: a decision may have several of these values, so each needs an id of its "
                    f"own{example}, lest a retry count twice."
                )
        if item.arm is None:
            if named and named.choice.slot > 1 and item.unit is not None:
                raise InvalidInput(
                    "arm: this unit's latest request had several slots, so say which arm this is "
                    "for, or send its `decision`."
                )
            return
        if item.unit is not None and self._experiment.spec.sticky:
            raise InvalidInput(
                "arm: name exactly one of `decision`, `unit` and `arm`; `unit` and `arm` go "
                "together only in a session whose sticky is false."
            )
        arm = self._arm(item.arm)
        if not item.is_by_arm:
            return
        if (key := item.receipt_key) and self._log.receipts((key,))[key]:
            return
        if item.count is not None and self._ledger.made and not item.outside:
            raise InvalidInput(
                "outside: this session has made decisions, so totals could count the same views "
                'twice; answer the decisions, or add "outside": true if these are other views.'
            )
        still_open = self._open_count(arm)
        if not item.is_outside:
            if still_open > 1 and (ledger.default is not None or ledger.outcome.spec.accumulates):
                raise InvalidInput(
                    f"arm: {quoted(item.arm)} has {still_open} open decisions, and a guess at "
                    "which one this answers would bias its rate; send the `decision` or the `unit`."
                )
            self._by_arm[arm] = self._by_arm.get(arm, 0) + 1
        if item.is_outside or self._by_arm[arm] + self._named_per_arm[arm] > still_open:
            self._outside_totals(item)
            self._check_setting(item, arm)

    def _check_setting(self, item: Observation, arm: int) -> None:
        """Validate the context, attributes and vector of a pull made outside the session."""
        experiment, arms = self._experiment, self._experiment.arms
        if item.metric is None or item.context is not None:
            as_context(item.context, None if item.metric else experiment.spec.context_size)
        experiment.attributes.read(item.attributes or {})
        if item.vector is not None or (arms.are_candidates and item.metric is None):
            size = arms.vector_size or None
            vector = as_features(item.vector, size, "vector", "the session's arms are names")
            if not arms.are_candidates and (vector != arms.vectors[arm]).any():
                raise InvalidInput(f"vector differs from the one that {quoted(item.arm)} has.")

    def _arm(self, arm: str) -> int:
        """Return the named arm's index, or `_NO_ARM` for a candidate that is not yet an arm."""
        arms = self._experiment.arms
        if (index := _index_of(arms, arm)) is not None:
            return index
        if not arms.are_candidates:
            return arms.find(arm)
        check_name(arm)
        return _NO_ARM

    def prepare(self) -> Iterator[int]:
        """Prefetch the logged decisions that the observations may change.

        It goes back through the visitors' histories, and yields how many decisions each step finds.
        """
        self._find_oldest_open()
        named, passed_back, by_unit = [], [], []
        for _, item, decision in self.entries:
            if decision:
                named.append(decision)
                if item.reward is not None and (item.unit is not None or not decision.by_eligible):
                    passed_back.append(decision)
                if _is_reward_by_unit(item):
                    by_unit.append(decision)
        self._answers.expect_revisions(named)
        for waiting in self._oldest_open.values():
            passed_back += (each for each in waiting if not each.by_eligible)
        return self._answers.prepare(passed_back, by_unit)

    def apply(self, item: Observation, named: Decision | None) -> _Taken:
        """Record one checked observation, unless its `id` shows that it is a retry."""
        key = item.id and item.receipt_key
        if key and (receipt := self._log.receipts((key,))[key]):
            is_retry = receipt.fingerprint == item.fingerprint()
            return _Taken("duplicate", receipt.number) if is_retry else _Taken("conflict")
        if item.arm is not None and item.is_by_arm:
            result = self._answer_arm(item, self._arm(item.arm))
        else:
            result = self._answer(self._meant(item, named), item)
        if key and result.status not in ("conflict", "unknown"):
            self._log.add_receipt(key, Receipt(item.fingerprint(), result.holder))
        return result

    def _meant(self, item: Observation, named: Decision | None) -> Decision | None:
        return self._answers.carried_out(named) if named and _is_reward_by_unit(item) else named

    def _open_count(self, arm: int) -> int:
        return self._ledger.open[arm][0] if arm in self._ledger.open else 0

    def _find_oldest_open(self) -> None:
        """Fetch the oldest decisions awaiting rewards, for observations that name only an arm."""
        for arm, count in self._by_arm.items():
            needed = count + self._named_per_arm[arm]
            self._oldest_open[arm] = deque(self._ledger.oldest_open(self._log, arm, needed))

    def _answer_arm(self, item: Observation, arm: int) -> _Taken:
        waiting = deque() if item.is_outside else self._oldest_open.get(arm, deque())
        while waiting and not self._ledger.is_open(waiting[0]):
            waiting.popleft()
        if waiting:
            return self._answer(waiting[0], item)
        arms, given = self._experiment.arms, item.attributes
        name, vector = (
            (str(item.arm), item.vector) if arms.are_candidates else (arms.names[arm], None)
        )
        traits = None if given is None else self._experiment.attributes.read(given)
        setting = item.context, traits, item.slot or 0, vector
        self._ledger.add_outside(name, self._outside_totals(item), *setting)
        return _Taken("accepted", _OUTSIDE)

    def _outside_totals(self, item: Observation) -> Totals:
        family = self._ledger.family
        if family.is_amount and (item.reward or 0) < 0:
            raise InvalidInput(
                "reward: a refund needs the `decision` or the `unit` that it is for."
            )
        if item.reward is not None:
            return Totals.of([family.counted(item.reward)])
        assert item.count is not None and item.sum is not None
        return family.totals(item.count, item.sum, item.sum_squares)

    def _answer(self, decision: Decision | None, item: Observation) -> _Taken:
        if decision is None:
            return _UNKNOWN
        status, is_held = self._answers.give(decision, item.reward, item.unit is not None)
        if item.reward is None and status in ("accepted", "late"):
            self.cancelled.append(decision)
        if status == "conflict":
            self._note_conflict(decision, item)
            return _Taken(status)
        is_evidence = is_held and self._ledger.is_evidence(decision)
        return _Taken(status, decision.number if is_evidence else _NOWHERE)

    def _note_conflict(self, decision: Decision, item: Observation) -> None:
        """Record that a value was refused as its decision already had one; retries count once."""
        held = self._ledger.value(decision)
        if item.reward is None or held is None:
            return
        if item.receipt_key:
            # Its own id stays free, for a corrected observation.
            key = hashed_key(f"{item.receipt_key}\0{item.fingerprint().hex()}")
            if self._log.receipts((key,))[key]:
                return
            self._log.add_receipt(key, Receipt(b"", _NOWHERE))
        self._ledger.note_conflict(decision, held, item.reward)
