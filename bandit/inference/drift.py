"""Detects a change in the arms' means over time, where arms are not compared pair by pair.

Such sessions compare the arms' overall means, which is fair only while those are constant: an arm
that was pulled after the rates rose looks better than one that was pulled before. So once a change
is detected, the arms' intervals start afresh.
"""

import math
from collections.abc import Sequence

import numpy as np

from bandit.arms.choice import Cohort, Revision
from bandit.records import Recorded, Stored
from bandit.rewards.totals import Sums, Tally, Totals
from solvers.numerics.arrays import Floats

_MEMORIES = 16.0 * 4.0 ** np.arange(14)  # in rewards: a change may be sudden or slow
_FADING_POWERS = np.array([[1.0], [2.0], [2.0]])
# The alarm's level, in standard errors. A policy favours arms that were lucky, and their means
# then worsen by themselves, by a total that grows as the root of the arms' number.
_ALARM, _LUCK_PER_ROOT_ARM = 3.0, 0.5
_FEWEST_BETWEEN_LOOKS = 8


class DriftDetector(Recorded):
    """Detects a shift in the arms' mean rewards over time, and then restarts their statistics.

    It is a CUSUM test on each reward minus the mean of its arm's earlier ones, run at many time
    scales. It ignores late corrections to rewards, which would make the newest decisions look worse
    than the rest.
    """

    restarts: Stored[int]
    _since: Stored[int]  # the first decision after the last restart
    _fresh: Stored[Tally]  # each arm's rewards since then; empty if there has been none
    _timely: Stored[Sums]  # the same as they were first counted; empty until there are any
    # The residuals' sum, their squares, and the variance that their sum has for noise of 1:
    _unseen: Stored[list[float]]  # since the last look,
    _faded: Stored[Floats]  # and before it, with each memory
    _look_after: Stored[float]

    def __init__(self, tally: Tally, sign: int) -> None:
        self._whole, self._sign = tally, sign
        self.restarts = self._since = 0
        self._fresh = Tally(0)
        self._clear()

    def _clear(self) -> None:
        self._timely, self._unseen, self._faded = Sums(0), [0.0] * 3, np.zeros((3, 0))
        self._look_after = _FEWEST_BETWEEN_LOOKS

    @property
    def steady(self) -> Tally:
        """The tally of each arm's rewards since the last detected shift, or of all if none was."""
        return self._fresh if self.restarts else self._whole

    def grow(self) -> None:
        for sums in (self._fresh, self._timely):
            if len(sums.count):
                sums.grow()

    def restart(self, serial: int) -> None:
        """Start the arms' statistics afresh, from decision number `serial` on."""
        self.restarts, self._since = self.restarts + 1, serial
        self._fresh = Tally(len(self._whole.count))
        self._clear()

    def count(self, cohorts: Sequence[Cohort], following: int) -> None:
        """Add a batch of rewards, and test whether the arms' means have shifted.

        `following` is the number of the next decision, from which a restart would apply.
        """
        for choice, _, rewards in cohorts:
            if rewards and choice.serial >= self._since:
                self._add(choice.arm, rewards)
        self._look(following)

    def add_outside(self, arm: int, rewards: Totals, following: int) -> None:
        self._add(arm, rewards)
        self._look(following)

    def revise(self, revision: Revision) -> None:
        if self.restarts and revision.choice.serial >= self._since:
            self._fresh.replace(revision.choice.arm, revision.old, revision.new)

    def _add(self, arm: int, rewards: Totals) -> None:
        if not len(self._timely.count):
            self._timely, self._faded = Sums(len(self._whole.count)), np.zeros((3, len(_MEMORIES)))
        if earlier := self._timely.count.item(arm):
            size, unseen = rewards.size, self._unseen
            residual = rewards.total - size * self._timely.total.item(arm) / earlier
            weight = earlier / (earlier + size)  # little, if the earlier mean is itself unsure
            unseen[0] += weight * residual
            unseen[1] += weight * (rewards.scatter + weight * residual**2 / size)
            unseen[2] += weight * size
        self._timely.amend(arm, rewards.size, rewards.total)
        if self.restarts:
            self._fresh.add(arm, rewards)

    def _look(self, following: int) -> None:
        """Test for a shift in the arms' means, and restart their statistics if there is one.

        After n rewards, the test is skipped until about √n/2 more have come.
        """
        if (count := self._unseen[2]) < self._look_after:
            return
        self._faded *= np.exp(-count / _MEMORIES) ** _FADING_POWERS
        self._faded += np.array(self._unseen)[:, None]
        self._unseen = [0.0] * 3
        rewards = self._timely.count.sum()
        self._look_after = max(math.sqrt(rewards) / 2, _FEWEST_BETWEEN_LOOKS)
        totals, squares, counts = self._faded
        # A run with none of the rare rewards has tiny squares, hence the pooled variance too.
        variances = np.maximum(squares, counts * self._whole.pooled_variance())
        scores = self._sign * totals / np.sqrt(variances + self._whole.rounding() + 1e-300)
        luck = _LUCK_PER_ROOT_ARM * math.sqrt(np.count_nonzero(self._timely.count))
        # A memory that is short beside the whole has had many more chances to raise a false alarm.
        alarms = np.sqrt(_ALARM**2 + 3 * np.log(np.maximum(rewards / _MEMORIES, 1)))
        if ((scores > alarms) | (scores < -alarms - luck)).any():
            self.restart(following)
