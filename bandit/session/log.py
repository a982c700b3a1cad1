"""The decision log: each decision with the values that came for it, and a log in memory."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple, Protocol

from bandit.arms.attributes import AttributeValues
from bandit.arms.choice import Choice
from bandit.arms.offer import Offered

FIRST_STEP = 2
_LONGEST_SEARCH = 50_000
_ID = re.compile(r"([1-9][0-9]{0,11})-[0-9a-f]{8}")


class Reply(IntEnum):
    """What the caller has sent for one outcome of a decision: nothing, a value, or a cancel.

    The numbers are part of the stored format.
    """

    NONE = 0
    REWARD = 1
    CANCEL = 2
    LATE_REWARD = 3
    LATE_CANCEL = 4
    IGNORED = 5  # a reward that came late, where `reward.late` is `ignore`


@dataclass(slots=True)
class Answer:
    """The feedback received so far for one decision, on the reward or on one metric."""

    reply: Reply = Reply.NONE
    reward: float | None = None
    inherited: bool = False  # the value was sent for one of the unit's later decisions
    reopened: float | None = None  # when the decision was served again, after a cancel
    parts: int = 0  # the values that make up `reward`, where that is their mean
    excluded: bool = False  # it is left out, as the unit came back after the conclusion

    @property
    def cancelled(self) -> bool:
        return self.reply in (Reply.CANCEL, Reply.LATE_CANCEL)

    def value(self, default: float | None) -> float | None:
        """Return the value to count: the reward, `default` if none came, or None if cancelled."""
        return default if self.reply in (Reply.NONE, Reply.IGNORED) else self.reward


@dataclass(slots=True)
class Decision:
    """One logged decision: the arm that was chosen, for which unit, and the feedback so far."""

    token: int
    unit: str | None
    choice: Choice
    traits: AttributeValues | None = None
    previous: int | None = None  # the number of the unit's decision before this one
    by_eligible: bool = False  # the unit changed arm because its previous one was not eligible
    # What its request offered, where neither the choice's split nor the active arms say that: the
    # eligible arms, or the candidates' names. It is empty in all but the request's first decision.
    offered: Offered | None = None
    # By the outcome's place. Asking for one that is missing makes it, with no reply.
    answers: defaultdict[int, Answer] = field(default_factory=lambda: defaultdict(Answer))
    number: int = field(init=False)  # from 1

    def __post_init__(self) -> None:
        self.number = self.choice.serial + 1

    @property
    def time(self) -> float:
        return self.choice.time

    @property
    def id(self) -> str:
        """The id that callers send back with a reward: the number, and a random token."""
        # Numbers start again when a session is made anew or a backup is restored. The random
        # token keeps an old id from answering a new decision.
        return f"{self.number}-{self.token:08x}"


class NotEnrolled(NamedTuple):
    """The arm served to a visitor outside the session's `traffic`, of whom nothing is logged."""

    arm: int
    slot: int = 0
    candidate: str | None = None


def number_in(decision_id: str) -> int:
    """Extract the decision's number from its id. A malformed id gives 0, which no decision has."""
    parts = _ID.fullmatch(decision_id)
    return int(parts[1]) if parts else 0


class Receipt(NamedTuple):
    """The record of an observation that had an `id`, by which a retry is recognised.

    `number` identifies the decision that got the reward. It is 0 for a reward from outside the
    session, and −1 if no reward was taken.
    """

    fingerprint: bytes
    number: int


class Wanted(NamedTuple):
    """A filter for the log: one arm's decisions whose feedback is in one of the states `replies`.

    `outcome` is the index of the reward or metric. Decisions excluded from it never match.
    """

    arm: int
    replies: Collection[Reply]
    outcome: int

    def fits(self, decision: Decision) -> bool:
        """Return whether a decision matches the filter."""
        answer = decision.answers[self.outcome]
        return (
            decision.choice.arm == self.arm and answer.reply in self.replies and not answer.excluded
        )


class Log(Protocol):
    """The interface to the storage of one session's decisions, which are numbered from 1.

    Fetching a decision twice must give the same object.
    """

    def mark_changed(self, decision: Decision) -> None:
        """Note that a decision's answers were changed, so that it must be saved again."""

    def by_number(self, numbers: Collection[int]) -> Mapping[int, Decision | None]:
        """Fetch decisions by their numbers, with None for any that does not exist."""

    def search(self, numbers: range, wanted: Wanted) -> list[int]:
        """Return those of the decision numbers whose decisions match the filter, in order."""

    def receipts(self, ids: Collection[str]) -> Mapping[str, Receipt | None]:
        """Fetch the stored record of each of these observation ids, or None if the id is new."""

    def add_receipt(self, observation_id: str, receipt: Receipt) -> None:
        """Store the record that an observation id was seen, so that a retry can be recognised."""

    def latest_by_unit(self, units: Collection[str]) -> Mapping[str, Decision | None]:
        """Fetch each unit's most recent decision, with None for a unit that has had none."""

    def latest_of_arms(self, units: Collection[str]) -> Mapping[str, Mapping[int, int]]:
        """Return, for each unit, the number of its latest decision for each arm that it has had."""

    def expect(self, work: int) -> None:
        """Warn the log that a request will need extra `work`, measured in decisions processed.

        A log may raise an error to refuse long work, so call this before changing anything.
        """

    def add(self, decisions: Collection[Decision]) -> None:
        """Append new decisions to the log."""

    def mark_forgotten(self, decision: Decision, unit: str) -> None:
        """Note that a unit's data were erased from a decision, so that storage drops them too."""


def walk(log: Log, first: int, last: int) -> Iterator[Decision]:
    """Yield the decisions numbered `first` to `last`, in order.

    They are fetched in growing chunks, since most walks end at once and a few go on for long.
    """
    step = FIRST_STEP
    while first <= last:
        numbers = range(first, min(first + step, last + 1))
        found = log.by_number(numbers)
        for number in numbers:
            decision = found[number]
            assert decision is not None
            yield decision
        first, step = first + step, min(step * 8, 1000)


def first_wanted(log: Log, numbers: range, wanted: Wanted, count: int) -> list[Decision]:
    """Return the first `count` decisions among `numbers` that match the filter.

    The log does the filtering, so that the rest are never loaded.
    """
    found, step = list[int](), count
    while numbers and len(found) < count:
        found += log.search(numbers[:step], wanted)
        numbers, step = numbers[step:], min(step * 8, _LONGEST_SEARCH)
    decisions = log.by_number(found := found[:count])
    return [decision for number in found if (decision := decisions[number])]


def history(log: Log, latest: Decision) -> Iterator[Decision]:
    """Yield a decision, and then its unit's earlier ones, newest first."""
    decision: Decision | None = latest
    while decision:
        yield decision
        number = decision.previous
        decision = None if number is None else log.by_number((number,))[number]


def fetch_earlier(
    log: Log, decisions: Sequence[Decision], leads_on: Callable[[Decision], bool], steps: int
) -> Iterator[list[Decision]]:
    """Yield the previous decisions of these decisions' visitors, one step back at a time.

    Each of up to `steps` steps is one read of the log. Only decisions for which `leads_on` is true
    are yielded and followed further. A decision appears once for each walk that reaches it.
    """
    for _ in range(steps):
        if not (numbers := [each.previous for each in decisions if each.previous]):
            return
        log.expect(len(numbers))
        found = log.by_number(set(numbers))
        yield (decisions := [each for at in numbers if (each := found[at]) and leads_on(each)])


class MemoryLog:
    """A decision log that is held in memory, for a session that has no database."""

    def __init__(self) -> None:
        self._numbered: dict[int, Decision] = {}
        self._latest: dict[str, Decision] = {}
        self._receipts: dict[str, Receipt] = {}
        self.cleared = 0  # the decisions up to this one may be gone

    def clear_up_to(self, number: int, keeps_units: bool) -> None:
        """Free memory by dropping the decisions up to `number`, and their observations' ids.

        They must already be counted. With `keeps_units`, decisions that name a visitor are kept, so
        that the visitor keeps the same arm.
        """
        for old in range(self.cleared + 1, number + 1):
            if (decision := self._numbered.get(old)) and not (keeps_units and decision.unit):
                del self._numbered[old]
                if decision.unit is not None and self._latest.get(decision.unit) is decision:
                    del self._latest[decision.unit]
        if number > self.cleared:
            self.cleared, held = number, self._receipts.items()
            self._receipts = {k: r for k, r in held if r.number <= 0 or r.number in self._numbered}

    def contents(self) -> tuple[Collection[Decision], Mapping[str, Receipt]]:
        """Return all the log's decisions, and its records of the observation ids already seen."""
        return self._numbered.values(), self._receipts

    def add(self, decisions: Collection[Decision]) -> None:
        for decision in decisions:
            self._numbered[decision.number] = decision
            if decision.unit is not None:
                self._latest[decision.unit] = decision

    def mark_changed(self, decision: Decision) -> None:
        """Do nothing: an in-memory log holds the decision itself, so changes need no saving."""

    def mark_forgotten(self, decision: Decision, unit: str) -> None:
        self._latest.pop(unit, None)

    def by_number(self, numbers: Collection[int]) -> Mapping[int, Decision | None]:
        return {number: self._numbered.get(number) for number in numbers}

    def latest_by_unit(self, units: Collection[str]) -> Mapping[str, Decision | None]:
        return {unit: self._latest.get(unit) for unit in units}

    def latest_of_arms(self, units: Collection[str]) -> Mapping[str, Mapping[int, int]]:
        found: dict[str, dict[int, int]] = {unit: {} for unit in units}
        for unit in found.keys() & self._latest.keys():
            for decision in history(self, self._latest[unit]):
                found[unit].setdefault(decision.choice.arm, decision.number)
        return found

    def expect(self, work: int) -> None:
        """Ignore a warning of extra work: an in-memory log never refuses a long request."""

    def search(self, numbers: range, wanted: Wanted) -> list[int]:
        return [number for number in numbers if wanted.fits(self._numbered[number])]

    def receipts(self, ids: Collection[str]) -> Mapping[str, Receipt | None]:
        return {name: self._receipts.get(name) for name in ids}

    def add_receipt(self, observation_id: str, receipt: Receipt) -> None:
        self._receipts[observation_id] = receipt
