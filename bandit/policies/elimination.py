"""Policies that follow an optimal design in phases, to find the best arm."""

import math
from typing import ClassVar, Literal, TypeVar

import numpy as np

from bandit.arms.choice import Propensities
from bandit.arms.offer import Visit
from bandit.fields import ErrorLevel, refusal
from bandit.models.base import Draw
from bandit.models.phases import PhasedModel, PhaseRule
from bandit.models.plans import PlanRequest
from bandit.policies.base import Policy, PolicyOptions, SessionTraits
from solvers.numerics.arrays import Flags, Floats, Ints, largest
from solvers.numerics.least_squares import Fit

_MOST_PAIRS = 20_000  # among more, only the leading survivors get to rule others out


class PhasedOptions(PolicyOptions):
    """The options that the phased policies `elimination` and `rage` have in common."""

    takes_vectors: ClassVar[bool] = True
    default_duration: ClassVar[float] = 0.0
    delta: ErrorLevel | None = None
    """The chance of dropping the best arm. It defaults to the session's `alpha`."""

    def check(self, traits: SessionTraits) -> None:
        if not traits.has_vectors:
            raise refusal(f"arms must be vectors for policy.type {self.type}.")
        if traits.context_size:
            raise refusal(f"context_size cannot be used by policy.type {self.type}.")
        self.require_fixed_sigma(traits, f"policy.type {self.type}")


Options = TypeVar("Options", bound=PhasedOptions)


class PhasedPolicy(Policy[Options, PhasedModel], PhaseRule):
    """The base of policies that pull arms by an optimal design, and drop some after each phase.

    Requests beyond a phase's planned pulls are sampled from its design, until one arm is left.
    """

    takes_eligible = False

    def new_model(self) -> PhasedModel:
        return PhasedModel(self.evidence, self, self.delta)

    @property
    def delta(self) -> float:
        return self.options.delta or self.traits.alpha

    @property
    def sigma(self) -> float:
        return self.traits.family.fixed_sigma or 0.0

    def select(
        self, rng: np.random.Generator, count: int, allowed: Ints, visit: Visit | None
    ) -> Draw:
        if len(survivors := self.model.survivors) == 1:
            return Draw.of([int(survivors[0])] * count)
        return Draw(self.shares(rng), count)

    def shares(self, rng: np.random.Generator) -> Propensities:
        if (design := self.model.design) is None:
            return Propensities.over(self.model.survivors)
        used = np.flatnonzero(design)
        return Propensities.over(used, design[used])


class EliminationOptions(PhasedOptions):
    """Phased elimination: pulls the remaining arms by a G-optimal design, until one is left."""

    type: Literal["elimination"] = "elimination"


class Elimination(PhasedPolicy[EliminationOptions]):
    """Phased elimination: pulls the surviving arms by a G-optimal design, and drops poor ones."""

    options_model = EliminationOptions

    def pool(self, survivors: Ints) -> Ints:
        return survivors

    def request(self, vectors: Floats, survivors: Ints) -> PlanRequest:
        return PlanRequest(vectors)

    def log_term(self, phase: int) -> float:
        return math.log(2 * len(self.arms) * phase * (phase + 1) / self.delta)

    def ruled_out(self, fit: Fit, survivors: Floats, phase: int) -> Flags:
        means = fit.means(survivors)
        dropped: Flags = means.max() - means > 2 * self.sigma * 2.0**-phase
        return dropped


class RageOptions(PhasedOptions):
    """The RAGE policy: pulls whichever arms best tell apart those that could still be the best.

    It finds the best arm soonest, whatever reward is lost meanwhile.
    """

    type: Literal["rage"] = "rage"


class Rage(PhasedPolicy[RageOptions]):
    """The RAGE policy, which finds the best arm by designs that best separate the survivors.

    Its designs may use any active arm, even one that has been ruled out.
    """

    options_model = RageOptions

    def pool(self, survivors: Ints) -> Ints:
        return self.arms.live

    def request(self, vectors: Floats, survivors: Ints) -> PlanRequest:
        return PlanRequest(vectors, survivors)

    def log_term(self, phase: int) -> float:
        return math.log(len(self.arms) * phase * (phase + 1) / self.delta)

    def ruled_out(self, fit: Fit, survivors: Floats, phase: int) -> Flags:
        means, log_term = fit.means(survivors), self.log_term(phase)
        dropped = np.zeros(len(survivors), dtype=bool)
        for rival in largest(means, _MOST_PAIRS // len(survivors)):
            variances = fit.variances(survivors[rival] - survivors)
            dropped |= means[rival] - means > self.sigma * np.sqrt(2 * log_term * variances)
        return dropped
