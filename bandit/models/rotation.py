"""The model of explore-then-commit: each arm's rewards from the round-robin exploration."""

from collections.abc import Mapping, Sequence

import numpy as np

from bandit.arms.choice import Cohort, Revision
from bandit.arms.offer import Setting
from bandit.inference.evidence import Evidence
from bandit.inference.verdict import Rotation
from bandit.models.base import Draw, Model
from bandit.models.plans import Quota, serve_greedily
from bandit.records import Stored
from bandit.rewards.totals import Tally, Totals
from solvers.numerics.arrays import Floats, Ints

_PLANNED, _EXTRA = 1, 2


class RotationModel(Model):
    """The state of explore-then-commit: the rewards gathered while the arms take turns.

    Only the planned pulls decide which arm to commit to. While their rewards are awaited, the arms
    go on taking turns, and those extra pulls count only towards proving a winner.
    """

    quota: Stored[Quota]
    rotation: Stored[Tally]  # of the planned and the extra pulls
    extras: Stored[Floats]

    def __init__(self, evidence: Evidence, pulls_each: int) -> None:
        super().__init__(evidence)
        self.pulls_each = pulls_each
        self.quota = Quota(np.full(len(self.arms), float(pulls_each)))
        self.rotation = Tally(len(self.arms))
        self.extras = np.zeros(len(self.arms))

    def best(self, allowed: Ints) -> int | None:
        """Return the allowed arm with the best mean, or None until all have enough rewards."""
        if not self.quota.is_met(allowed):
            return None
        means = self.quota.total[allowed] / self.quota.count[allowed]
        return int(allowed[self.evidence.merits(means).argmax()])

    def planned_pulls(self, count: int, allowed: Ints) -> Draw:
        return Draw.of(self.quota.upcoming(count, allowed), _PLANNED)

    def extra_pulls(self, count: int, allowed: Ints) -> Draw:
        """Serve the arms in turn, while the planned pulls wait for their rewards."""
        return Draw.of(serve_greedily(lambda *_: 0, allowed, self.extras[allowed], count), _EXTRA)

    def decided(self, pulls: Mapping[int, int], mark: int) -> None:
        if mark == _PLANNED:
            self.quota.issue(pulls)
        else:
            self.extras[list(pulls)] += list(pulls.values())

    def count(self, cohorts: Sequence[Cohort]) -> None:
        for cohort in cohorts:
            if cohort.choice.mark == _PLANNED:
                self.quota.settle(cohort)
            if cohort.choice.mark and cohort.rewards:
                self.rotation.add(cohort.choice.arm, cohort.rewards)

    def revise(self, revision: Revision) -> None:
        choice = revision.choice
        if choice.mark == _PLANNED:
            self.quota.amend(choice.arm, *revision.change)
        if choice.mark:
            self.rotation.replace(choice.arm, revision.old, revision.new)

    def add_outside(self, arm: int, rewards: Totals, setting: Setting) -> None:
        if not self.quota.is_met(self.arms.live):
            self.quota.fill(arm, rewards)
            self.rotation.add(arm, rewards)

    def arms_changed(self, arm: int) -> None:
        self.extras = np.zeros(len(self.arms))
        if arm == len(self.quota.planned):
            self.quota.grow()
            self.quota.planned[arm] = self.pulls_each
            self.rotation.grow()

    def stage(self) -> Rotation:
        return Rotation(self.rotation, self.pulls_each, self.best(self.arms.live))
