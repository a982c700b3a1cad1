"""Statistics for comparing the arms within each segment of the visitors, such as a country."""

from collections.abc import Sequence

import numpy as np

from bandit.arms.arm_set import Arms
from bandit.arms.choice import Cohort, Propensities, Revision
from bandit.inference.baseline import Baseline, Effects
from bandit.inference.pair_slots import PairSlots
from bandit.inference.pair_sums import Increment, PairSums, Side
from bandit.records import Recorded, Stored
from bandit.rewards.families import RewardFamily
from bandit.rewards.totals import Tally
from solvers.numerics.arrays import Floats


class SegmentSums(Recorded):
    """The reward statistics of each segment of the visitors: per arm, and per pair of arms.

    The first axis of each array is the segment.
    """

    _baseline: Stored[Baseline]
    _tallies: Stored[Floats]
    _sums: Stored[Floats]
    _largest_steps: Stored[Floats]

    def __init__(self, arms: Arms, family: RewardFamily, sign: int, slots: PairSlots) -> None:
        self._family, self._slots = family, slots
        self._baseline = Baseline(family, sign, first=0, rows=0)
        self._tallies = np.zeros((0, len(Tally.stored), len(arms)))
        self._sums = np.zeros((0, 0, 0, len(Side._fields)))
        self._largest_steps = np.zeros((0, 0, 0))

    def __len__(self) -> int:
        """Return the number of segments, up to the last that has had a decision counted."""
        return len(self._tallies)

    def tally(self, segment: int) -> Tally:
        return Tally.over(self._tallies[segment])

    def pairs(self, segment: int) -> PairSums:
        return PairSums.over(self._sums[segment], self._largest_steps[segment])

    def grow(self) -> None:
        """Extend each segment's tally with an empty entry for a new arm."""
        self._tallies = np.pad(self._tallies, ((0, 0), (0, 0), (0, 1)))

    def clear(self, segment: int) -> None:
        """Erase a segment's statistics, so that another category can have its place."""
        if segment < len(self):
            self._baseline.clear(segment)
            self._tallies[segment] = self._sums[segment] = self._largest_steps[segment] = 0

    def open_slots(self, slots: list[int]) -> None:
        """Reset each segment's pairwise sums in these rows and columns, for new arms."""
        more = (0, max(max(slots) + 1 - self._sums.shape[1], 0))
        if more[1]:
            self._sums = np.pad(self._sums, ((0, 0), more, more, (0, 0)))
            self._largest_steps = np.pad(self._largest_steps, ((0, 0), more, more))
        for by_pair in (self._sums, self._largest_steps):
            by_pair[:, slots] = by_pair[:, :, slots] = 0

    def count(self, cohorts: Sequence[Cohort], effects: Effects | None) -> None:
        """Add a batch of rewards to the statistics of each segment that their visitors are in."""
        members: dict[int, list[Cohort]] = {}
        for cohort in cohorts:
            for segment in cohort.choice.segments:
                members.setdefault(segment, []).append(cohort)
        self._make_room(max(members, default=0) + 1)
        serial = cohorts[0].choice.serial
        for segment, own in members.items():
            tally = self.tally(segment)
            for choice, _, rewards in own:
                if rewards:
                    tally.add(choice.arm, rewards)
            for split, increments in self._baseline.increments(own, effects, segment).items():
                self._add(segment, split, serial, increments)

    def revise(self, revision: Revision, effects: Effects | None) -> None:
        """Apply a corrected reward to the statistics of its visitor's segments."""
        choice = revision.choice
        for segment in choice.segments:
            self.tally(segment).replace(choice.arm, revision.old, revision.new)
            increment = self._baseline.revising(revision, effects, segment)
            self._add(segment, choice.propensities, choice.serial, [increment])

    def _add(
        self, segment: int, split: Propensities | None, serial: int, increments: list[Increment]
    ) -> None:
        if split and self._slots.arms:
            is_open_ended = not self._family.is_bounded
            self._slots.add(self.pairs(segment), split, serial, increments, is_open_ended)

    def _make_room(self, count: int) -> None:
        if count > len(self):
            self._baseline.grow(count)
            self._tallies, self._sums, self._largest_steps = (
                np.concatenate([array, np.zeros((count - len(array), *array.shape[1:]))])
                for array in (self._tallies, self._sums, self._largest_steps)
            )
