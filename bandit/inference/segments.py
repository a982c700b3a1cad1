"""The pair sums again, for each segment of the visitors."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from bandit.arms.arm_set import Arms
from bandit.arms.choice import Cohort, Outcome, Revision, in_cohorts
from bandit.arms.held import Held
from bandit.arms.split import Split
from bandit.arms.tally import Tally
from bandit.inference.baseline import Baseline
from bandit.inference.increments import Increment, add_increments
from bandit.inference.pair_sums import PairSums, Side
from bandit.inference.slots import Slots
from bandit.records import Recorded
from solvers.numerics.arrays import Floats


class Segments(Recorded):
    """All are in a few arrays, whose first axis is the segment, so that a record stays cheap.

    Call `catch_up` before reading them, and before the slots change.
    """

    stored: ClassVar[Mapping[str, str]] = {
        "baseline": "_baseline",
        "held": "_held",
        "tallies": "_tallies",
        "sums": "_sums",
        "largest_steps": "_steps",
    }

    def __init__(self, arms: Arms, slots: Slots) -> None:
        self._arms, self._slots = arms, slots
        self._baseline = Baseline(arms.family, rows=0)
        self._held = Held()
        self._tallies: Floats = np.zeros((0, len(Tally.stored), len(arms)))
        self._sums: Floats = np.zeros((0, 0, 0, len(Side._fields)))
        self._steps: Floats = np.zeros((0, 0, 0))

    def __len__(self) -> int:
        """Up to the last one that has had a decision counted."""
        return len(self._tallies)

    def tally(self, segment: int) -> Tally:
        return Tally.over(self._tallies[segment])

    def pairs(self, segment: int) -> PairSums:
        return PairSums.over(self._sums[segment], self._steps[segment])

    def grow(self) -> None:
        """Make room for an arm that was added."""
        self._tallies = np.pad(self._tallies, ((0, 0), (0, 0), (0, 1)))

    def open_slots(self, slots: list[int]) -> None:
        more = (0, max(max(slots) + 1 - self._sums.shape[1], 0))
        if more[1]:
            self._sums = np.pad(self._sums, ((0, 0), more, more, (0, 0)))
            self._steps = np.pad(self._steps, ((0, 0), more, more))
        for by_pair in (self._sums, self._steps):
            by_pair[:, slots] = by_pair[:, :, slots] = 0

    def hold(self, outcomes: Sequence[Outcome]) -> None:
        if self._held.add(outcomes):
            self.catch_up()

    def catch_up(self) -> None:
        for cohorts in in_cohorts(self._held.take(), self._next_cut):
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
            by_split: dict[Split | None, list[Cohort]] = {}
            for cohort in own:
                by_split.setdefault(cohort.choice.split, []).append(cohort)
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
                segment, choice.split, choice.serial, [Increment.revising(revision, baseline)]
            )
            self._baseline.learn(*revision.change, segment)

    def _add(
        self, segment: int, split: Split | None, serial: int, increments: list[Increment]
    ) -> None:
        if split and self._slots.arms:
            factors, is_open_ended = (
                self._slots.factors(split, serial),
                not self._arms.family.is_bounded,
            )
            add_increments(
                self.pairs(segment), factors, increments, self._slots, serial, is_open_ended
            )

    def _make_room(self, count: int) -> None:
        if count > len(self):
            self._baseline.grow(count)
            self._tallies, self._sums, self._steps = (
                np.concatenate([array, np.zeros((count - len(array), *array.shape[1:]))])
                for array in (self._tallies, self._sums, self._steps)
            )
