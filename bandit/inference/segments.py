"""The pair sums again, for each segment of the visitors."""

from collections.abc import Sequence

import numpy as np

from bandit.arms.arm_set import Arms
from bandit.arms.choice import Cohort, Propensities, Revision, Settled, in_cohorts
from bandit.inference.backlog import Backlog
from bandit.inference.baseline import Baseline
from bandit.inference.pair_sums import Increment, PairSums, Side
from bandit.inference.slots import Slots
from bandit.records import Recorded, Stored
from bandit.rewards.families import RewardFamily
from bandit.rewards.totals import Tally
from solvers.numerics.arrays import Floats


class Segments(Recorded):
    """Each segment's tally and pair sums, in arrays whose first axis is the segment.

    Call `catch_up` before reading them, and before the slots change.
    """

    _baseline: Stored[Baseline]
    _backlog: Stored[Backlog]
    _tallies: Stored[Floats]
    _sums: Stored[Floats]
    _largest_steps: Stored[Floats]

    def __init__(self, arms: Arms, family: RewardFamily, slots: Slots) -> None:
        self._family, self._slots = family, slots
        self._baseline = Baseline(family, rows=0)
        self._backlog = Backlog()
        self._tallies = np.zeros((0, len(Tally.stored), len(arms)))
        self._sums = np.zeros((0, 0, 0, len(Side._fields)))
        self._largest_steps = np.zeros((0, 0, 0))

    def __len__(self) -> int:
        """Up to the last one that has had a decision counted."""
        return len(self._tallies)

    def tally(self, segment: int) -> Tally:
        return Tally.over(self._tallies[segment])

    def pairs(self, segment: int) -> PairSums:
        return PairSums.over(self._sums[segment], self._largest_steps[segment])

    def grow(self) -> None:
        """Make room for an arm that was added."""
        self._tallies = np.pad(self._tallies, ((0, 0), (0, 0), (0, 1)))

    def open_slots(self, slots: list[int]) -> None:
        more = (0, max(max(slots) + 1 - self._sums.shape[1], 0))
        if more[1]:
            self._sums = np.pad(self._sums, ((0, 0), more, more, (0, 0)))
            self._largest_steps = np.pad(self._largest_steps, ((0, 0), more, more))
        for by_pair in (self._sums, self._largest_steps):
            by_pair[:, slots] = by_pair[:, :, slots] = 0

    def hold(self, settled: Sequence[Settled]) -> None:
        if self._backlog.add(settled):
            self.catch_up()

    def catch_up(self) -> None:
        for cohorts in in_cohorts(self._backlog.take(), self._next_cut):
            self.count(cohorts)

    def _next_cut(self, serial: int) -> int:
        return self._slots.next_cut(serial, self._baseline.next_cut(serial))

    def count(self, cohorts: Sequence[Cohort]) -> None:
        members: dict[int, list[Cohort]] = {}
        for cohort in cohorts:
            for segment in cohort.choice.segments:
                members.setdefault(segment, []).append(cohort)
        self._make_room(max(members, default=0) + 1)
        serial = cohorts[0].choice.serial
        for segment, own in members.items():
            tally, size, total = self.tally(segment), 0.0, 0.0
            by_split: dict[Propensities | None, list[Cohort]] = {}
            for cohort in own:
                by_split.setdefault(cohort.choice.propensities, []).append(cohort)
                if cohort.rewards:
                    tally.add(cohort.choice.arm, cohort.rewards)
                    size, total = size + cohort.rewards.size, total + cohort.rewards.total
            baseline = self._baseline.at(serial, size, total, segment) if size else 0.0
            for split, alike in by_split.items():
                self._add(segment, split, serial, [Increment.of(each, baseline) for each in alike])
            self._baseline.learn(size, total, segment)

    def revise(self, revision: Revision) -> None:
        self.catch_up()
        choice = revision.choice
        for segment in choice.segments:
            self.tally(segment).replace(choice.arm, revision.old, revision.new)
            baseline = self._baseline.at(choice.serial, 1, revision.new or 0.0, segment)
            self._add(
                segment,
                choice.propensities,
                choice.serial,
                [Increment.revising(revision, baseline)],
            )
            self._baseline.learn(*revision.change, segment)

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
