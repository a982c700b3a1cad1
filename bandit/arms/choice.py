"""A chosen arm, the probabilities that it was drawn with, and batches of choices to count."""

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
    """The probability with which each offered arm is chosen, also called a traffic split."""

    def __init__(self, arms: Ints, shares: Floats) -> None:
        self.arms = arms
        self.shares = shares
        self.probabilities: dict[int, float] = dict(
            zip(arms.tolist(), shares.tolist(), strict=True)
        )
        self.even_share = 1 / len(arms) if all(self.probabilities.values()) else 0.0
        """An arm's probability under an even split, or 0 if some arm here has no chance."""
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
        """Return each arm's chance of being chosen: in proportion to `weights`, or else equal."""
        if weights is None:
            return cls(arms, np.full(len(arms), 1 / len(arms)))
        return cls(arms, weights / weights.sum())

    @classmethod
    def of_served(cls, served: list[int]) -> "Propensities":
        """Return the relative frequency of each arm in a list of served arms."""
        arms, pulls = np.unique(served, return_counts=True)
        return cls(arms, pulls / len(served))

    def sample(self, rng: np.random.Generator, count: int) -> list[int]:
        """Draw `count` arms independently."""
        edges = self._edges = self._edges or list(accumulate(self.probabilities.values()))
        # A draw that stays below the last edge never falls on an arm that has no share.
        if count == 1:
            return [self.arms.item(bisect_right(edges, edges[-1] * rng.random()))]
        places = np.searchsorted(edges, edges[-1] * rng.random(count), "right")
        arms: list[int] = self.arms[places].tolist()
        return arms

    def sample_pulls(self, rng: np.random.Generator, count: int) -> dict[int, int]:
        """Draw `count` decisions, and return how many each arm got. Arms with none are left out."""
        pulls = rng.multinomial(count, self.shares).tolist()
        return {arm: made for arm, made in zip(self.probabilities, pulls, strict=True) if made}


class Choice(NamedTuple):
    """The arm that one decision chose, with all that is needed to count its reward later."""

    arm: int
    probability: float
    # The arm's probability under an even split; 0 if the decision cannot help to estimate one.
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
    serial: int = 0  # its position among the session's decisions, from 0
    time: float = 0.0  # when it was made, in seconds

    def without_visitor(self) -> "Choice":
        """Return a copy without the visitor's context and attributes."""
        return self._replace(context=None, segments=(), numbers=(), mark=0)

    @property
    def features(self) -> Floats | None:
        """The visitor's feature vector, decoded from `context`, or None."""
        return None if self.context is None else np.frombuffer(self.context, "<f8")

    @property
    def setting(self) -> Setting:
        return Setting(self.features, self.slot, self.candidate)


Settled = tuple[Choice, float | None]
"""A decision with its final value, or with None if it is left out of the statistics."""
Cut = tuple[int, float]
"""Where a batch must end: the first serial, and the first time, that belong to the next batch."""


class Cohort(NamedTuple):
    """A group of decisions that chose one arm in the same circumstances, with their rewards.

    Decisions that have no reward are included in `size` but not in `rewards`.
    """

    choice: Choice  # the first of them
    size: int
    rewards: Totals | None

    @property
    def left_out(self) -> float:
        """The number of the group's decisions that have no reward."""
        return self.size - self.rewards.size if self.rewards else self.size


class Batch(NamedTuple):
    """Consecutive decisions with their rewards, which are added to the statistics in one step."""

    cohorts: Sequence[Cohort]
    until: float  # the time of the last of them
    settled: Sequence[Settled] = ()  # the same one by one, if they came so

    @classmethod
    def of(cls, cohorts: Sequence[Cohort]) -> "Batch":
        return cls(cohorts, cohorts[-1].choice.time)


def in_batches(settled: Sequence[Settled], next_cut: Callable[[Choice], Cut]) -> Iterator[Batch]:
    """Split decisions and their rewards into batches, grouping identical choices within each.

    `next_cut` is called with a batch's first decision, and returns the decision number and the time
    at which the next batch must begin.
    """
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
    """A correction of the value that was counted for a decision, as when a reward comes late.

    An `old` or `new` of None means that the decision is left out of the statistics.
    """

    choice: Choice
    old: float | None
    new: float | None
    late: bool  # the new reward came after its window
    weight: float  # the decision's remaining weight, if the policy discounts old rewards

    @property
    def change(self) -> tuple[int, float]:
        """The amounts that the correction adds to the arm's count and to its sum of rewards."""
        old, new = self.old, self.new
        return (new is not None) - (old is not None), (new or 0.0) - (old or 0.0)

    @property
    def late_amount(self) -> float:
        """The new reward minus the old one if this correction came late, and otherwise 0.

        It is also 0 if the decision had been left out of the statistics until now.
        """
        count, total = self.change
        return total if self.late and not count else 0.0
