"""The model of phased elimination and RAGE: follow a design, then drop the arms ruled out."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np

from bandit.arms.choice import Cohort, Revision
from bandit.arms.offer import Setting
from bandit.inference.evidence import Evidence
from bandit.inference.verdict import ModelEstimates, Phases
from bandit.models.base import Draw, Model, least_squares
from bandit.models.plans import PlanRequest, PullPlan, Quota
from bandit.records import Stored
from bandit.rewards.totals import Totals
from solvers.numerics.arrays import Flags, Floats, Ints
from solvers.numerics.least_squares import Fit
from solvers.numerics.span import find_span

_LAST_PHASE = 100  # far beyond any real traffic, and short of overflow
_MOST_PLANNED = 1e15


class PhaseRule(ABC):
    """The interface that gives each elimination phase its design, its size and the arms to drop."""

    @abstractmethod
    def pool(self, survivors: Ints) -> Ints:
        """Return the arms that a phase may pull, in ascending order. They include the survivors."""

    @abstractmethod
    def request(self, vectors: Floats, survivors: Ints) -> PlanRequest:
        """Return the optimal-design problem for a phase that may pull these `vectors`.

        `survivors` has the rows of the arms that are not yet ruled out.
        """

    @abstractmethod
    def log_term(self, phase: int) -> float:
        """Return the confidence term L, roughly log(arms/δ), that sets a phase's size.

        A phase has 2·variance·σ²·L/ε² pulls, for the design's variance and the precision ε.
        """

    @abstractmethod
    def ruled_out(self, fit: Fit, survivors: Floats, phase: int) -> Flags:
        """Return a mask of the surviving arms that the phase's fit proves not to be the best.

        `survivors` has their vectors. In the fit, higher means are better.
        """


class PhasedModel(Model):
    """The state of phased elimination: the surviving arms, and the phase's planned pulls.

    Each phase halves the tolerated error, and drops arms using only its own planned pulls.
    """

    survivors: Stored[Ints]
    phase: Stored[int]
    mark: Stored[int]  # of the planned pulls, so that those of an abandoned plan stay out
    design: Stored[Floats | None]
    variance: Stored[float]
    quota: Stored[Quota]

    def __init__(self, evidence: Evidence, rule: PhaseRule, delta: float) -> None:
        super().__init__(evidence)
        self._rule, self._delta = rule, delta
        self.mark, self.variance = 0, 0.0
        self._start_over()

    def _start_over(self) -> None:
        vectors = self.arms.vectors + 0.0  # which turns −0 into 0
        firsts = {vectors[arm].tobytes(): arm for arm in self.arms.live[::-1].tolist()}
        self.survivors = np.array(sorted(firsts.values()))
        self.phase = 1
        self._drop_plan()

    def _drop_plan(self) -> None:
        self.design = None
        self._request: PlanRequest | None = None
        self._open_quota(np.zeros(len(self.arms)))

    def _open_quota(self, planned: Floats) -> None:
        self.mark += 1
        self.quota = Quota(planned)

    def plan_request(self) -> PlanRequest | None:
        if self.design is not None or len(self.survivors) == 1:
            return None
        if self._request is None:
            pool = self._rule.pool(self.survivors)
            rows = pool.searchsorted(self.survivors)
            self._request = self._rule.request(self.arms.vectors[pool], rows)
        return self._request

    def install_plan(self, plan: PullPlan) -> None:
        self.design = np.zeros(len(self.arms))
        self.design[self._rule.pool(self.survivors)] = plan.weights
        self.variance = plan.variance
        self._plan_phase(self.design)

    def _plan_phase(self, design: Floats) -> None:
        size = 2 * self.variance * self._rule.log_term(self.phase) * 4.0**self.phase
        self._open_quota(np.ceil(min(max(size, 1.0), _MOST_PLANNED) * design))

    def planned_pulls(self, count: int, allowed: Ints) -> Draw:
        return Draw.of(self.quota.upcoming(count, allowed), self.mark)

    def decided(self, pulls: Mapping[int, int], mark: int) -> None:
        self.quota.issue(pulls)

    def count(self, cohorts: Sequence[Cohort]) -> None:
        for cohort in cohorts:
            if cohort.choice.mark == self.mark:
                self.quota.settle(cohort)
        self._end_phase_if_due()

    def revise(self, revision: Revision) -> None:
        if revision.choice.mark == self.mark:
            self.quota.amend(revision.choice.arm, *revision.change)
        self._end_phase_if_due()

    def add_outside(self, arm: int, rewards: Totals, setting: Setting) -> None:
        self.quota.fill(arm, rewards)
        self._end_phase_if_due()

    def _end_phase_if_due(self) -> None:
        if self.design is None or not self.quota.is_met(self.arms.live):
            return
        pool = self._rule.pool(self.survivors)
        vectors = self.arms.vectors[pool]
        coordinates = find_span(vectors).coordinates(vectors)
        counts = self.quota.count[pool]
        pulled = counts > 0
        merits = self.evidence.sign * self.quota.means()[pool]
        fit = Fit(coordinates[pulled], merits[pulled], 1 / counts[pulled])
        survivors = coordinates[pool.searchsorted(self.survivors)]
        dropped = self._rule.ruled_out(fit, survivors, self.phase)
        self.phase = min(self.phase + 1, _LAST_PHASE)
        if dropped.any():
            self.survivors = self.survivors[~dropped]
            self._drop_plan()
        else:
            self._plan_phase(self.design)

    def arms_changed(self, arm: int) -> None:
        if self.arms.active[arm] or arm in self.survivors:
            # Arms that were dropped may be the best of the new set.
            self._start_over()
        elif self.design is None or self.design[arm] > 0:
            self._drop_plan()

    def estimates(self) -> ModelEstimates:
        return least_squares(self.evidence)

    def stage(self) -> Phases:
        missing = float(np.maximum(self.quota.planned - self.quota.count, 0).sum())
        return Phases(
            self.survivors, self.phase, None if self.design is None else missing, self._delta
        )
