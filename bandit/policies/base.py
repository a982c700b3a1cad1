"""What every policy is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from bandit.arms.choice import Propensities
from bandit.arms.combinations import Combinations
from bandit.arms.offer import Visit
from bandit.errors import InvalidInput
from bandit.fields import WEEK, StrictModel, refusal
from bandit.inference.evidence import Evidence
from bandit.models.base import Draw, Model
from bandit.records import Recorded, Stored
from bandit.rewards.families import RewardFamily
from solvers.numerics.arrays import Ints

SHARE_SAMPLE = 100  # a deterministic policy's split is that of so many requests at once


@dataclass(frozen=True)
class SessionTraits:
    """The parts of a session's description that are not the policy's own."""

    names: list[str]
    has_vectors: bool
    context_size: int | None  # at first: attributes add to it as their categories appear
    family: RewardFamily
    alpha: float
    combinations: Combinations | None
    has_candidates: bool = False  # the arms come with each request

    @property
    def has_plain_vectors(self) -> bool:
        """Whether the arms are fixed vectors, and all visitors are alike to the policy."""
        return self.has_vectors and not (self.context_size or self.has_candidates)


class PolicyOptions(StrictModel):
    """What a user can say about a policy."""

    type: str
    takes_vectors: ClassVar[bool] = False
    takes_context: ClassVar[bool] = False
    default_duration: ClassVar[float] = WEEK

    @property
    def even_part(self) -> float:
        """The part of the traffic that is always split evenly, where the policy randomises."""
        return 1.0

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


class ModelOptions(PolicyOptions):
    """The options of a policy on the linear model, which takes any arms and any context."""

    takes_vectors: ClassVar[bool] = True
    takes_context: ClassVar[bool] = True

    def check(self, traits: SessionTraits) -> None:
        """Every kind of session will do."""


class LinearOptions(ModelOptions):
    """The same for a policy that has a twin for arms that are only names."""

    def check(self, traits: SessionTraits) -> None:
        if not traits.has_vectors and not traits.context_size:
            raise refusal(
                f"arms must be vectors for policy.type {self.type}, unless context_size is given, "
                "or attributes."
            )


class TrafficConstraints(NamedTuple):
    """What the guardrails and the advice ask of the traffic."""

    control: int = 0
    breached: Collection[int] = ()
    open: Collection[int] = ()
    awaits_stop: bool = False  # the checks over time need traffic on every arm, beaten or not


class KeptSplit(NamedTuple):
    """A split that a policy serves until it is stale."""

    split: Propensities
    until: float  # on the clock of `Evidence.updates`


Options = TypeVar("Options", bound=PolicyOptions)
Beliefs = TypeVar("Beliefs", bound=Model)


class Policy(Recorded, ABC, Generic[Options, Beliefs]):
    """A rule that turns a model's beliefs into choices. The model does all the learning.

    Methods that serve the report must leave the stored state as it is.
    """

    options_model: ClassVar[type[PolicyOptions]]
    randomised: ClassVar[bool] = False  # if so, the arms are compared pair by pair
    takes_eligible: ClassVar[bool] = True

    model: Stored[Beliefs]

    def __init__(self, options: Options, traits: SessionTraits, evidence: Evidence) -> None:
        self.options, self.traits = options, traits
        self.evidence, self.arms = evidence, evidence.arms
        self.constraints = TrafficConstraints()
        self.model = self.new_model()

    @abstractmethod
    def new_model(self) -> Beliefs: ...

    @abstractmethod
    def select(
        self, rng: np.random.Generator, count: int, allowed: Ints, visit: Visit | None
    ) -> Draw:
        """Make `count` decisions. `allowed` is `arms.live` itself, unless `eligible` narrows it."""

    @abstractmethod
    def shares(self, rng: np.random.Generator) -> Propensities:
        """Return how the traffic is split at present."""

    def choose(
        self, rng: np.random.Generator, count: int, allowed: Ints, visit: Visit | None
    ) -> list[Draw]:
        """Make `count` decisions: first those that the model has planned, then the rule's own."""
        planned = self.model.planned_pulls(count, allowed)
        if not (planned and planned.size):
            return [self.select(rng, count, allowed, visit)]
        rest = count - planned.size
        return [planned, self.select(rng, rest, allowed, visit)] if rest else [planned]

    def checked_options(self, changes: dict[str, Any]) -> dict[str, Any]:
        """Return changes to a running policy's options as they are to be kept, or refuse them."""
        for name in changes.keys() - type(self.options).model_fields.keys():
            raise InvalidInput(f"policy.{name} is not an option of {self.options.type}.")
        return changes

    def options_with(self, arm: int, share: float | None) -> dict[str, Any]:
        """Return the options that change when an arm is added, or brought back, with this share."""
        if share is not None:
            raise InvalidInput(f"share is for a fixed split, not for {self.options.type}.")
        return {}

    def keep_split(self, split: Propensities, until: float) -> None:
        """Serve this split to its arms until then. Only a policy that keeps splits is asked to."""

    def take_new_split(self) -> KeptSplit | None:
        """Return the split that `choose` has kept since the last call, for the journal."""
        return None

    def drop_cache(self) -> None:
        """Forget what was worked out from the arms or the options, which have changed."""

    def regret_bound(self) -> float | None:
        return None


AnyPolicy = Policy[Any, Any]
