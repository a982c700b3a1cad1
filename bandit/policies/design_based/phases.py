"""What phased elimination and RAGE share: follow a design, then drop the arms that it ruled out."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar, TypeVar

import numpy as np

from bandit.arms.choice import Cohort, Revision
from bandit.arms.split import Split
from bandit.fields import ErrorLevel, refusal
from bandit.inference.progress import ModelEstimates, Phases
from bandit.policies.common.base import Draw, Policy, PolicyOptions, SessionTraits
from bandit.policies.common.least_squares import least_squares
from bandit.policies.common.plans import Plan, PlanRequest
from bandit.policies.common.quota import Quota
from bandit.rewards.totals import Totals
from solvers.analysis.least_squares import Fit
from solvers.numerics.arrays import Flags, Floats, Ints
from solvers.numerics.span import find_span

_LAST_PHASE = 100  # far beyond any real traffic, and short of overflow
_MOST_PLANNED = 1e15


class PhasedOptions(PolicyOptions):
    takes_vectors: ClassVar[bool] = True
    delta: ErrorLevel | None = None
    """The chance of dropping the best arm. It defaults to the session's `alpha`."""

    def check(self, traits: SessionTraits) -> None:
        if not traits.has_vectors:
            raise refusal(f"arms must be vectors for policy.type {self.type}.")
        self.require_fixed_sigma(traits, f"policy.type {self.type}")


Options = TypeVar("Options", bound=PhasedOptions)


class PhasedPolicy(Policy[Options]):
    """Each phase halves the precision ε and is judged on its own planned pulls alone."""

    takes_eligible = False
    stored: ClassVar[Mapping[str, str]] = {
        "survivors": "survivors",
        "phase": "phase",
        "stage": "stage",
        "design": "design",
        "variance": "variance",
        "quota": "quota",
    }

    def start(self) -> None:
        self.sigma = self.traits.family.fixed_sigma or 0.0
        self.delta = self.options.delta or self.traits.alpha
        self.stage = 0  # marks planned pulls, so that those of an abandoned plan stay out
        self.variance = 0.0
        self._start_over()

    @abstractmethod
    def pool(self) -> Ints:
        """The arms that may be pulled, ascending. They include the survivors."""

    @abstractmethod
    def request(self, vectors: Floats, survivors: Ints) -> PlanRequest:
        """The design for the pool's vectors, of which these rows survive."""

    @abstractmethod
    def log_term(self) -> float:
        """L in the phase's size 2·variance·σ²·L/ε²."""

    @abstractmethod
    def ruled_out(self, fit: Fit, survivors: Floats) -> Flags:
        """Which of the survivors' vectors the phase's fit rules out."""

    def _start_over(self) -> None:
        vectors = self.arms.vectors + 0.0  # which turns −0 into 0
        firsts = {vectors[arm].tobytes(): arm for arm in self.arms.live[::-1].tolist()}
        self.survivors: Ints = np.array(sorted(firsts.values()))
        self.phase = 1
        self._drop_plan()

    def _drop_plan(self) -> None:
        self.design: Floats | None = None
        self._request: PlanRequest | None = None
        self._open_quota(np.zeros(len(self.arms)))

    def _open_quota(self, planned: Floats) -> None:
        self.stage += 1
        self.quota = Quota(planned)

    def plan_request(self) -> PlanRequest | None:
        if self.design is not None or len(self.survivors) == 1:
            return None
        if self._request is None:
            pool = self.pool()
            self._request = self.request(self.arms.vectors[pool], pool.searchsorted(self.survivors))
        return self._request

    def install_plan(self, plan: Plan) -> None:
        self.design = np.zeros(len(self.arms))
        self.design[self.pool()] = plan.weights
        self.variance = plan.variance
        self._plan_phase(self.design)

    def _plan_phase(self, design: Floats) -> None:
        size = 2 * self.variance * self.log_term() * 4.0**self.phase
        self._open_quota(np.ceil(min(max(size, 1.0), _MOST_PLANNED) * design))

    def choose(
        self, rng: np.random.Generator, count: int, allowed: Ints, context: Floats | None
    ) -> list[Draw]:
        if len(self.survivors) == 1:
            return [Draw.of([int(self.survivors[0])] * count)]
        draws = [Draw.of(self.quota.issue(count, allowed), self.stage)]
        if extra := count - draws[0].size:
            draws.append(Draw(self.shares(rng), extra))
        return draws

    def shares(self, rng: np.random.Generator) -> Split:
        if self.design is None:
            return Split.over(self.survivors)
        used = np.flatnonzero(self.design)
        return Split.over(used, self.design[used])

    def settle(self, cohort: Cohort) -> None:
        if cohort.choice.mark == self.stage:
            self.quota.settle(cohort)

    def revise(self, revision: Revision) -> None:
        if revision.choice.mark == self.stage:
            self.quota.amend(revision.choice.arm, *revision.change)

    def add_outside(self, arm: int, rewards: Totals, context: Floats | None) -> None:
        self.quota.fill(arm, rewards)

    def advance(self) -> None:
        if self.design is None or not self.quota.is_met(self.arms.live):
            return
        pool = self.pool()
        vectors = self.arms.vectors[pool]
        coordinates = find_span(vectors).coordinates(vectors)
        counts = self.quota.count[pool]
        pulled = counts > 0
        fit = Fit(coordinates[pulled], self.quota.means()[pool][pulled], 1 / counts[pulled])
        dropped = self.ruled_out(fit, coordinates[pool.searchsorted(self.survivors)])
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
        return least_squares(self.arms)

    def progress(self) -> Phases:
        missing = float(np.maximum(self.quota.planned - self.quota.count, 0).sum())
        return Phases(
            self.survivors, self.phase, None if self.design is None else missing, self.delta
        )
