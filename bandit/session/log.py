"""Decisions, and what the ledger needs from whoever keeps them."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Protocol

from bandit.arms.attributes import Traits
from bandit.arms.choice import Choice

FIRST_STEP = 2
_LONGEST_SEARCH = 50_000
_ID = re.compile(r"([1-9][0-9]{0,11})-[0-9a-f]{8}")


class Answer(IntEnum):
    """What the backend has said about a decision. The values are stored."""

    NONE = 0
    REWARD = 1
    CANCEL = 2
    LATE_REWARD = 3
    LATE_CANCEL = 4
    IGNORED = 5  # a reward that came late, where `reward.late` is `ignore`


@dataclass(slots=True)
class Decision:
    token: int
    time: float
    unit: str | None
    choice: Choice
    answer: Answer = Answer.NONE
    reward: float | None = None
    previous: int | None = None  # the number of the unit's decision before this one
    inherited: bool = False  # its reward was sent for one of the unit's later decisions
    reopened: float | None = None  # when it was served again, after it had been cancelled
    traits: Traits | None = None
    metrics: "dict[int, Decision] | None" = None  # the same decision, with each one's answer

    def for_metric(self, metric: int) -> "Decision":
        if self.metrics is None:
            self.metrics = {}
        if (view := self.metrics.get(metric)) is None:
            sibling = next(iter(self.metrics.values()), None)
            choice = sibling.choice if sibling else self.choice.without_visitor()
            view = self.metrics[metric] = Decision(self.token, self.time, None, choice)
            view.previous = self.previous
        return view

    @property
    def number(self) -> int:
        return self.choice.serial + 1

    @property
    def id(self) -> str:
        # Numbers start again when a session is made anew or a backup is restored. The random
        # token keeps an old id from answering a new decision.
        return f"{self.number}-{self.token:08x}"

    @property
    def cancelled(self) -> bool:
        return self.answer in (Answer.CANCEL, Answer.LATE_CANCEL)

    def value(self, default: float | None) -> float | None:
        """Its reward once it is counted. None is left out."""
        return default if self.answer in (Answer.NONE, Answer.IGNORED) else self.reward


class Bystander(NamedTuple):
    """Someone outside the session's `traffic`, of whom nothing is kept."""

    arm: int


def number_in(decision_id: str) -> int:
    """The decision's number, or 0, which no decision has, if this is no id of ours."""
    parts = _ID.fullmatch(decision_id)
    return int(parts[1]) if parts else 0


class Receipt(NamedTuple):
    """Remembers an observation that had an `id`, and the decision that holds its reward.

    `number` is 0 for a reward from outside, and −1 if no reward was taken.
    """

    fingerprint: bytes
    number: int


class Wanted(NamedTuple):
    """An arm's decisions that have one of these answers, for the reward or for a metric."""

    arm: int
    answers: Collection[Answer]
    metric: int | None = None

    def fits(self, decision: Decision) -> bool:
        view = decision if self.metric is None else decision.for_metric(self.metric)
        return decision.choice.arm == self.arm and view.answer in self.answers


class Log(Protocol):
    """One session's decisions, numbered from 1. Asking twice gives the same objects."""

    def mark_changed(self, decision: Decision) -> None: ...

    def by_number(self, numbers: Collection[int]) -> Mapping[int, Decision | None]: ...

    def search(self, numbers: range, wanted: Wanted) -> list[int]: ...

    def receipts(self, ids: Collection[str]) -> Mapping[str, Receipt | None]: ...

    def add_receipt(self, observation_id: str, receipt: Receipt) -> None: ...


class WholeLog(Log, Protocol):
    """Decisions are also made and forgotten in it."""

    def latest_by_unit(self, units: Collection[str]) -> Mapping[str, Decision | None]: ...

    def add(self, decisions: Collection[Decision]) -> None: ...

    def mark_forgotten(self, decision: Decision, unit: str) -> None: ...


def walk(log: Log, first: int, last: int) -> Iterator[Decision]:
    """Reads in growing steps, since most walks end at once and a few go on for long."""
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
    """Up to `count` of them. The log sifts, so that the rest are never made into decisions."""
    found, step = list[int](), count
    while numbers and len(found) < count:
        found += log.search(numbers[:step], wanted)
        numbers, step = numbers[step:], min(step * 8, _LONGEST_SEARCH)
    decisions = log.by_number(found := found[:count])
    return [decision for number in found if (decision := decisions[number])]


def history(log: Log, latest: Decision) -> Iterator[Decision]:
    """The decision, and its unit's earlier ones from the last to the first."""
    decision: Decision | None = latest
    while decision:
        yield decision
        number = decision.previous
        decision = None if number is None else log.by_number((number,))[number]
