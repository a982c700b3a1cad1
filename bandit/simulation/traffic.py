"""The simulation loop, which asks a session for decisions and feeds it simulated rewards."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bandit.arms.choice import Cohort
from bandit.fields import DAY
from bandit.models.plans import PlanRequest, PullPlan
from bandit.rewards.totals import Totals
from bandit.session.session import Session
from solvers.numerics.arrays import Floats

_MOST_KEPT_PLANS = 256
_BATCHES_A_DAY = 4

# Draws rewards, from: a generator, an arm, a count, the batch's decisions and the context.
Rewards = Callable[[np.random.Generator, int, int, range, Floats | None], Totals]


class PlanCache:
    """A solver of the policies' optimal designs that caches each solution, for repeated runs."""

    def __init__(self) -> None:
        self._plans: dict[bytes, PullPlan] = {}

    def __call__(self, request: PlanRequest) -> PullPlan:
        if request.key not in self._plans:
            if len(self._plans) == _MOST_KEPT_PLANS:
                self._plans.clear()
            self._plans[request.key] = request.solve()
        return self._plans[request.key]


class SimulatedBatch(NamedTuple):
    """One batch of simulated decisions, with their rewards and their context."""

    decisions: range
    cohorts: list[Cohort]
    context: Floats | None


@dataclass(frozen=True)
class SimulatedTraffic:
    """Drives a session with simulated requests and rewards, in batches.

    A batch has `batch` decisions, or `growth` times those made so far if that is more.
    """

    rewards: Rewards
    horizon: int
    delay: int = 0  # decisions that are made before a batch's rewards are counted
    batch: int = 1
    growth: float = 0.0
    per_day: float | None = None  # decisions; without it, all are made at one time

    def play(self, session: Session, rng: np.random.Generator) -> Iterator[SimulatedBatch]:
        """Run the session to the horizon, and yield each batch after it is made."""
        waiting: deque[SimulatedBatch] = deque()
        context_size, fading = session.spec.context_size, session.experiment.reward.fading
        made = 0
        while made < self.horizon:
            context = rng.standard_normal(context_size) if context_size else None
            memory = min(made, fading.half_life) if fading else made
            count = 1 if context_size else max(self.batch, int(self.growth * memory))
            now = 0.0 if self.per_day is None else made / self.per_day * DAY
            if self.per_day is not None and session.experiment.adviser.awaits_stop:
                count = min(count, self._largest_batch(made, session.experiment.settings.duration))
            decisions = range(made, made := min(made + count, self.horizon))
            cohorts = [
                Cohort(choice, size, self.rewards(rng, choice.arm, size, decisions, context))
                for choice, size in session.ask_cohorts(len(decisions), context, now=now)
            ]
            waiting.append(batch := SimulatedBatch(decisions, cohorts, context))
            while waiting and waiting[0].decisions.stop + self.delay <= made:
                session.tell_cohorts(waiting.popleft().cohorts)
            yield batch

    def _largest_batch(self, made: int, duration: float) -> int:
        """Return the most decisions that the next simulated batch may have.

        Until twice the test's `duration` has passed, it is the traffic of a quarter of a day, or of
        a quarter of `duration` if that is shorter. Larger batches would leave days with no traffic.
        """
        assert self.per_day is not None
        is_young = made < self.per_day * 2 * duration / DAY
        step = min(duration, DAY) / DAY / _BATCHES_A_DAY
        return math.ceil(self.per_day * step) if is_young else self.horizon
