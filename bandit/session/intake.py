"""Matches a request's observations to decisions, so that each is counted at most once."""

from collections import Counter, deque
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from bandit.arms.inputs import as_context
from bandit.errors import InvalidInput
from bandit.rewards.totals import Totals
from bandit.session.answers import Answers
from bandit.session.ledger import Ledger
from bandit.session.log import Decision, Log, Receipt, number_in
from bandit.session.observation import Observation, ObservationStatus
from solvers.quoting import listed, quoted


class Mentions(NamedTuple):
    """What a request will look up, so that a store can fetch it all at once."""

    numbers: Sequence[int] = ()
    units: Sequence[str] = ()
    ids: Sequence[str] = ()

    @classmethod
    def of(cls, items: Sequence[Observation]) -> "Mentions":
        return cls(
            [number_in(item.decision) for item in items if item.decision is not None],
            [item.unit for item in items if item.unit is not None],
            [key for item in items if item.id and (key := item.receipt_key)],
        )


class ObservationResult(NamedTuple):
    status: ObservationStatus
    counted: bool  # whether the policy and the report have this reward yet


_OUTSIDE, _NOWHERE = 0, -1


class _Taken(NamedTuple):
    status: ObservationStatus
    holder: int = _NOWHERE  # the number of the decision that holds the reward


def take_in(
    log: Log, ledgers: Mapping[str | None, Ledger], items: Sequence[Observation], now: float
) -> list[_Taken]:
    """Take all of the items, or none if one is refused. `ledgers` are by their outcomes' names.

    No ledger may be behind, so that every decision past its window has been counted.
    """
    places: dict[str | None, list[int]] = {}
    for place, item in enumerate(items):
        places.setdefault(item.metric, []).append(place)
    named = _named(log, items)
    intakes = {
        metric: _Intake(
            ledgers[metric], log, [items[at] for at in own], [named[at] for at in own], now
        )
        for metric, own in places.items()
        if metric in ledgers
    }
    for place, item in enumerate(items):
        try:
            if item.metric not in intakes:
                known = listed([name for name in ledgers if name]) or "it has none"
                raise InvalidInput(
                    f"metric: {quoted(item.metric)} is not one of the session's ({known})."
                )
            intakes[item.metric].check(item)
        except InvalidInput as error:
            sentence = str(error)
            if item.metric is not None:
                sentence = sentence.replace("reward.type", f"metrics.{item.metric}.type")
            raise type(error)(
                f"body[{place}]: {sentence}" if len(items) > 1 else sentence
            ) from None
    # Before anything changes, since a log may refuse a long search.
    for intake in intakes.values():
        intake.find_oldest_open()
    taken: dict[int, _Taken] = {}
    for metric, intake in intakes.items():
        taken.update(zip(places[metric], intake.apply(), strict=True))
    for decision in intakes[None].cancelled if None in intakes else ():
        for ledger in (each for metric, each in ledgers.items() if metric is not None):
            Answers(ledger, log, now).give(decision, None)
    return [taken[place] for place in range(len(items))]


def _named(log: Log, items: Sequence[Observation]) -> list[Decision | None]:
    """The decision that each item names by its id or unit, if there is one."""
    mentions = Mentions.of(items)
    log.receipts(mentions.ids)  # all at once, for later
    by_number, by_unit = log.by_number(mentions.numbers), log.latest_by_unit(mentions.units)
    numbers, named = iter(mentions.numbers), []
    for item in items:
        decision = None if item.unit is None else by_unit[item.unit]
        if item.decision is not None:
            decision = by_number[next(numbers)]
            decision = decision if decision and decision.id == item.decision else None
        named.append(decision)
    return named


class _Intake:
    """The items of a request that are for one outcome."""

    def __init__(
        self,
        ledger: Ledger,
        log: Log,
        items: Sequence[Observation],
        named: list[Decision | None],
        now: float,
    ) -> None:
        self._ledger, self._log, self._items, self._named = ledger, log, items, named
        self._experiment, self._answers = ledger.experiment, Answers(ledger, log, now)
        self.cancelled: list[Decision] = []
        self._by_arm: dict[int, int] = {}
        self._oldest_open: dict[int, deque[Decision]] = {}

    @cached_property
    def _named_per_arm(self) -> Counter[int]:
        return Counter(found.choice.arm for found in self._named if found)

    def check(self, item: Observation) -> None:
        ledger = self._ledger
        if item.reward is not None:
            ledger.family.check(item.reward)
            if ledger.family.adds_up and item.id is None:
                raise InvalidInput(
                    "id: revenue amounts add up, so each needs an id of its own, such as the "
                    "order number, lest a retry count twice."
                )
        if item.arm is None:
            return
        arm = self._experiment.arms.find(item.arm)
        if (key := item.receipt_key) and self._log.receipts((key,))[key]:
            return
        if item.count is not None and self._ledger.made and not item.outside:
            raise InvalidInput(
                "outside: this session has made decisions, so totals could count the same views "
                'twice; answer the decisions, or add "outside": true if these are other views.'
            )
        still_open = self._open_count(arm)
        if not item.is_outside:
            if still_open > 1 and ledger.default is not None:
                raise InvalidInput(
                    f"arm: {quoted(item.arm)} has {still_open} open decisions, and a guess at "
                    "which one this answers would bias its rate; send the `decision` or the `unit`."
                )
            self._by_arm[arm] = self._by_arm.get(arm, 0) + 1
        if item.is_outside or self._by_arm[arm] + self._named_per_arm[arm] > still_open:
            self._outside_totals(item)
            if item.metric is None or item.context is not None:
                as_context(
                    item.context, None if item.metric else self._experiment.spec.context_size
                )

    def apply(self) -> list[_Taken]:
        if returned := [each for each in self._named if each and each.previous]:
            self._answers.fetch_earlier(returned)
        results = []
        for item, decision in zip(self._items, self._named, strict=True):
            key = item.id and item.receipt_key
            if key and (receipt := self._log.receipts((key,))[key]):
                is_retry = receipt.fingerprint == item.fingerprint()
                results.append(
                    _Taken("duplicate", receipt.number) if is_retry else _Taken("conflict")
                )
                continue
            if item.arm is not None:
                result = self._answer_arm(item, self._experiment.arms.find(item.arm))
            else:
                result = self._answer(self._meant(item, decision), item.reward)
            if key and result.status not in ("conflict", "unknown"):
                self._log.add_receipt(key, Receipt(item.fingerprint(), result.holder))
            results.append(result)
        return results

    def _meant(self, item: Observation, named: Decision | None) -> Decision | None:
        is_reward_by_unit = item.unit is not None and item.reward is not None
        return self._answers.carried_out(named) if named and is_reward_by_unit else named

    def _open_count(self, arm: int) -> int:
        return self._ledger.open[arm][0] if arm in self._ledger.open else 0

    def find_oldest_open(self) -> None:
        """For each arm that items name, as many of its open decisions as they could use up."""
        for arm, count in self._by_arm.items():
            needed = count + self._named_per_arm[arm]
            self._oldest_open[arm] = deque(self._ledger.oldest_open(self._log, arm, needed))

    def _answer_arm(self, item: Observation, arm: int) -> _Taken:
        waiting = deque() if item.is_outside else self._oldest_open.get(arm, deque())
        while waiting and not self._ledger.is_open(waiting[0]):
            waiting.popleft()
        if waiting:
            return self._answer(waiting[0], item.reward)
        totals = self._outside_totals(item)
        self._experiment.add_outside(arm, totals, item.context, self._ledger.place)
        self._ledger.outside += item.count or 1
        return _Taken("accepted", _OUTSIDE)

    def _outside_totals(self, item: Observation) -> Totals:
        family = self._ledger.family
        if family.adds_up and (item.reward or 0) < 0:
            raise InvalidInput(
                "reward: a refund needs the `decision` or the `unit` that it is for."
            )
        if item.reward is not None:
            return Totals.of([family.counted(item.reward)])
        assert item.count is not None and item.sum is not None
        return family.totals(item.count, item.sum, item.sum_squares)

    def _answer(self, decision: Decision | None, reward: float | None) -> _Taken:
        if decision is None:
            return _Taken("unknown")
        status, is_held = self._answers.give(decision, reward)
        if reward is None and status in ("accepted", "late"):
            self.cancelled.append(decision)
        return _Taken(
            status, decision.number if is_held and not decision.choice.concluded else _NOWHERE
        )
