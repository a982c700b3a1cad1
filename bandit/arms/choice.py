"""A choice of an arm, the chances that it was drawn with, and how choices are counted."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from bandit.arms.offer import Candidate, Setting
from bandit.rewards.totals import Totals
from solvers.numerics.arrays import Floats, Ints


class Propensities:
    """Each offered arm's chance of being chosen, ready to be sampled and logged."""

    def __init__(self, arms: Ints, shares: Floats) -> None:
        self.arms = arms
        self.shares = shares
        self.probabilities: dict[int, float] = dict(
            zip(arms.tolist(), shares.tolist(), strict=True)
        )
        self.even_share = 1 / len(arms) if all(self.probabilities.values()) else 0.0
        """An arm's chance under an even split, or 0 if this split says nothing about one."""
        self._edges: list[float] = []  # the running sums of the shares, once it has been sampled

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Propensities) and self.probabilities == other.probabilities

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash(self.shares.tobytes())

    @classmethod
    def over(cls, arms: Ints, weights: Floats | None = None) -> "Propensities":
        """Shares in proportion to the `weights`, or even ones."""
        if weights is None:
            return cls(arms, np.full(len(arms), 1 / len(arms)))
        return cls(arms, weights / weights.sum())

    @classmethod
    def of_served(cls, served: list[int]) -> "Propensities":
        arms, pulls = np.unique(served, return_counts=True)
        return cls(arms, pulls / len(served))

    def sample(self, rng: np.random.Generator, count: int) -> list[int]:
        edges = self._edges = self._edges or list(accumulate(self.probabilities.values()))
        # A draw that stays below the last edge never falls on an arm that has no share.
        if count == 1:
            return [self.arms.item(bisect_right(edges, edges[-1] * rng.random()))]
        places = np.searchsorted(edges, edges[-1] * rng.random(count), "right")
        arms: list[int] = self.arms[places].tolist()
        return arms

    def sample_pulls(self, rng: np.random.Generator, count: int) -> dict[int, int]:
        """How many of `count` decisions each arm gets, if it gets any."""
        pulls = rng.multinomial(count, self.shares).tolist()
        return {arm: made for arm, made in zip(self.probabilities, pulls, strict=True) if made}


class Choice(NamedTuple):
    """One decision's arm, and all that is needed to count its reward later."""

    arm: int
    probability: float
    # The arm's chance under an even split, or 0 if the decision says nothing about one.
    even_share: float = 0.0
    # What it was sampled from. None if it was not sampled, or among too many arms to compare.
    propensities: Propensities | None = None
    context: bytes | None = None  # little-endian float64
    segments: tuple[int, ...] = ()  # the visitor's, one for each categorical attribute
    numbers: tuple[float | None, ...] = ()  # and one for each attribute that is a number
    slot: int = 0  # from 1, or 0 if the request had no slots
    candidate: Candidate | None = None  # in a session whose arms come with each request
    mark: int = 0  # tells the policy's model which of its plans the decision belongs to
    concluded: bool = False  # it was made after the conclusion, and so changes no estimate
    serial: int = 0  # the decisions that were made before it
    time: float = 0.0  # when it was made, in seconds

    def without_visitor(self) -> "Choice":
        return self._replace(context=None, segments=(), numbers=(), mark=0)

    @property
    def features(self) -> Floats | None:
        return None if self.context is None else np.frombuffer(self.context, "<f8")

    @property
    def setting(self) -> Setting:
        return Setting(self.features, self.slot, self.candidate)


Settled = tuple[Choice, float | None]
"""A decision and the value that it counts for. None is a decision that is left out."""
Cut = tuple[int, float]
"""The serial and the time from which decisions cannot be counted with an earlier one."""


class Cohort(NamedTuple):
    """Decisions that are alike but for their serials and times. Any with no reward are left out."""

    choice: Choice  # the first of them
    size: int
    rewards: Totals | None

    @property
    def left_out(self) -> float:
        return self.size - self.rewards.size if self.rewards else self.size


class Batch(NamedTuple):
    """Consecutive decisions that are counted together."""

    cohorts: Sequence[Cohort]
    until: float  # the time of the last of them
    settled: Sequence[Settled] = ()  # the same one by one, if they came so

    @classmethod
    def of(cls, cohorts: Sequence[Cohort]) -> "Batch":
        return cls(cohorts, cohorts[-1].choice.time)


def in_batches(settled: Sequence[Settled], next_cut: Callable[[Choice], Cut]) -> Iterator[Batch]:
    """Group decisions into batches, each of which ends at the `next_cut` after its first."""
    if len(settled) == 1:  # as when each reward comes by itself
        ((choice, reward),) = settled
        yield Batch([_cohort(choice, [reward])], choice.time, settled)
        return
    start = 0
    while start < len(settled):
        serial, time = next_cut(settled[start][0])
        alike: dict[tuple[object, ...], tuple[Choice, list[float | None]]] = {}
        stop = start
        while stop < len(settled):
            choice, reward = settled[stop]
            if alike and (choice.serial >= serial or choice.time >= time):
                break
            if (members := alike.get(key := choice[:-2])) is None:
                alike[key] = choice, [reward]
            else:
                members[1].append(reward)
            stop += 1
        cohorts = [_cohort(*members) for members in alike.values()]
        yield Batch(cohorts, settled[stop - 1][0].time, settled[start:stop])
        start = stop


def _cohort(choice: Choice, rewards: list[float | None]) -> Cohort:
    kept = [reward for reward in rewards if reward is not None]
    return Cohort(choice, len(rewards), Totals.of(kept) if kept else None)


class Revision(NamedTuple):
    """What was counted for a decision is replaced. None is a decision that is left out."""

    choice: Choice
    old: float | None
    new: float | None
    late: bool  # the new reward came after its window
    weight: float  # what is left of the decision in faded sums

    @property
    def change(self) -> tuple[int, float]:
        """What it adds to a count and to a sum."""
        old, new = self.old, self.new
        return (new is not None) - (old is not None), (new or 0.0) - (old or 0.0)

    @property
    def late_amount(self) -> float:
        """What the window hid. A reward that was missing altogether was left out instead."""
        count, total = self.change
        return total if self.late and not count else 0.0
