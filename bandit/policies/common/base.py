"""What every policy is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from bandit.arms.arm_set import Arms
from bandit.arms.choice import Choice, Cohort, Revision
from bandit.arms.combinations import Combinations
from bandit.arms.split import Split
from bandit.fields import StrictModel, refusal
from bandit.inference.comparison import PairwiseComparison
from bandit.inference.progress import ModelEstimates, Progress
from bandit.policies.common.plans import Plan, PlanRequest
from bandit.records import Recorded
from bandit.rewards.family import Family
from bandit.rewards.totals import Totals
from solvers.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class SessionTraits:
    """The parts of a session's description that are not the policy's own."""

    names: list[str]
    has_vectors: bool
    context_size: int | None  # at first: attributes add to it as their categories appear
    family: Family
    alpha: float
    combinations: Combinations | None


class PolicyOptions(StrictModel):
    type: str
    takes_vectors: ClassVar[bool] = False
    takes_context: ClassVar[bool] = False

    def check(self, traits: SessionTraits) -> None:
        """Refuse a session that the policy cannot serve. By default it takes plain names."""
        if traits.has_vectors:
            raise refusal(
                f"arms must be names for policy.type {self.type}, which would ignore vectors."
            )
        if traits.context_size:
            raise refusal(f"context_size cannot be used by policy.type {self.type}.")

    def require_fixed_sigma(self, traits: SessionTraits, what: str) -> None:
        if traits.family.fixed_sigma is None:
            raise refusal(f"reward.sigma is required for {what} with {traits.family.name} rewards.")

    def check_gap(self, traits: SessionTraits, gap: float) -> None:
        self.require_fixed_sigma(traits, "policy.gap")
        low, high = traits.family.limits
        if gap > high - low:
            raise refusal(f"policy.gap cannot exceed the rewards' range of {high - low:g}.")


class Draw(NamedTuple):
    """Consecutive decisions of one kind: these arms in turn, or so many samples of a split."""

    source: list[int] | Split
    size: int
    mark: int = 0  # if not 0, the learner's `settle` gets it back

    @classmethod
    def of(cls, arms: list[int], mark: int = 0) -> "Draw":
        return cls(arms, len(arms), mark)


class Caution(NamedTuple):
    """What the guardrails say of the arms."""

    control: int = 0
    breached: Collection[int] = ()
    open: Collection[int] = ()


class Learner(Recorded):
    """Hooks for what keeps state of its own, beyond the counts in `Arms`."""

    def decided(self, pulls: Mapping[int, int], mark: int, context: Floats) -> None:
        """The arms got so many decisions at this context."""

    def settle(self, cohort: Cohort) -> None:
        """Decisions with a mark or a context were counted or left out."""

    def revise(self, revision: Revision) -> None:
        """What was counted for a decision has been replaced."""

    def forget(self, choice: Choice) -> None:
        """A pending decision is about to lose its context and its mark."""

    def add_outside(self, arm: int, rewards: Totals, context: Floats | None) -> None:
        """Rewards came from outside the session."""

    def fade(self, factor: float) -> None:
        """All rewards so far now weigh this much less, by the policy's `half_life`."""

    def advance(self) -> None:
        """Called after each round of rewards, once `arms` has them too."""

    def arms_changed(self, arm: int) -> None:
        """This arm was added, retired or brought back."""

    def plan_request(self) -> PlanRequest | None:
        """The design that must be installed before the next `choose`, if any."""
        return None

    def install_plan(self, plan: Plan) -> None:
        """Take the answer to the present `plan_request`."""


Options = TypeVar("Options", bound=PolicyOptions)


class Policy(Learner, ABC, Generic[Options]):
    """A rule that chooses arms. `arms` keeps the counts, so most need only `choose` and `shares`.

    Methods that serve the report must leave the stored state as it is.
    """

    options_model: ClassVar[type[PolicyOptions]]
    randomised: ClassVar[bool] = False  # if so, the arms are compared pair by pair
    takes_eligible: ClassVar[bool] = True

    def __init__(
        self, options: Options, traits: SessionTraits, arms: Arms, comparison: PairwiseComparison
    ) -> None:
        self.options = options
        self.traits = traits
        self.arms = arms
        self.comparison = comparison
        self.caution = Caution()
        self.start()

    def start(self) -> None:
        """Set up the policy's own state."""

    @abstractmethod
    def choose(
        self, rng: np.random.Generator, count: int, allowed: Ints, context: Floats | None
    ) -> list[Draw]:
        """Make `count` decisions. `allowed` is `arms.live` itself, unless `eligible` narrows it."""

    @abstractmethod
    def shares(self, rng: np.random.Generator) -> Split:
        """How traffic is split at present."""

    @property
    def learner(self) -> Learner:
        """What is told of rewards, arms and plans: the policy, or a model that it keeps."""
        return self

    def drop_cache(self) -> None:
        """The arms or the options have changed."""

    def estimates(self) -> ModelEstimates | None:
        """For a policy that has a model of the arms' vectors or of the context."""
        return None

    def progress(self) -> Progress:
        return None

    def regret_bound(self) -> float | None:
        return None


AnyPolicy = Policy[Any]
