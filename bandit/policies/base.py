"""The base classes of a bandit policy and of its options."""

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

SHARE_SAMPLE = 100  # a deterministic policy reports the split of this many requests at once


@dataclass(frozen=True)
class SessionTraits:
    """What a policy needs to know about its session: the arms, the context and the reward."""

    names: list[str]
    has_vectors: bool
    context_size: int | None  # at first: attributes add to it as their categories appear
    family: RewardFamily
    alpha: float
    combinations: Combinations | None
    has_candidates: bool = False  # the arms come with each request

    @property
    def has_plain_vectors(self) -> bool:
        """Whether the arms are fixed vectors with no context, as in a classic linear bandit."""
        return self.has_vectors and not (self.context_size or self.has_candidates)


class PolicyOptions(StrictModel):
    """The base class of the options that a user gives in a session's `policy` field."""

    type: str
    takes_vectors: ClassVar[bool] = False
    takes_context: ClassVar[bool] = False
    default_duration: ClassVar[float] = WEEK

    @property
    def even_part(self) -> float:
        """The fraction of the traffic that a randomised policy always splits evenly."""
        return 1.0

    def check(self, traits: SessionTraits) -> None:
        """Raise a validation error if the policy cannot serve this kind of session.

        By default, a policy takes only named arms, with no context.
        """
        if traits.has_vectors:
            raise refusal(
                f"arms must be names for policy.type {self.type}, which would ignore vectors."
            )
        if traits.context_size:
            raise refusal(f"context_size cannot be used by policy.type {self.type}.")

    def require_fixed_sigma(self, traits: SessionTraits, what: str) -> None:
        """Raise a validation error, which names `what`, unless the noise's σ is known."""
        if traits.family.fixed_sigma is None:
            raise refusal(f"reward.sigma is required for {what} with {traits.family.name} rewards.")

    def check_gap(self, traits: SessionTraits, gap: float) -> None:
        """Raise a validation error if `gap`, the assumed lead of the best arm, cannot be used.

        The noise's standard deviation must be known, and the gap must fit in the rewards' range.
        """
        self.require_fixed_sigma(traits, "policy.gap")
        low, high = traits.family.limits
        if gap > high - low:
            raise refusal(f"policy.gap cannot exceed the rewards' range of {high - low:g}.")


class ModelOptions(PolicyOptions):
    """The base options of a policy that uses the linear model, with any arms and context."""

    takes_vectors: ClassVar[bool] = True
    takes_context: ClassVar[bool] = True

    def check(self, traits: SessionTraits) -> None:
        """Accept every kind of session."""


class LinearOptions(ModelOptions):
    """The base options of a linear policy that needs the arms' vectors or a context."""

    def check(self, traits: SessionTraits) -> None:
        if not traits.has_vectors and not traits.context_size:
            raise refusal(
                f"arms must be vectors for policy.type {self.type}, unless context_size is given, "
                "or attributes."
            )


class TrafficConstraints(NamedTuple):
    """What a policy must allow for in its traffic split, besides the rewards.

    That is the control arm, the arms with a breached or an undecided guardrail, and whether the
    test still needs traffic on every arm before it can stop.
    """

    control: int = 0
    breached: Collection[int] = ()
    open: Collection[int] = ()
    awaits_stop: bool = False  # the checks over time need traffic on every arm, beaten or not


class KeptSplit(NamedTuple):
    """A cached traffic split, and the number of counted rewards at which it expires."""

    split: Propensities
    until: float  # on the clock of `Evidence.updates`


Options = TypeVar("Options", bound=PolicyOptions)
Beliefs = TypeVar("Beliefs", bound=Model)


class Policy(Recorded, ABC, Generic[Options, Beliefs]):
    """The base class of a bandit policy, which chooses arms from its model's estimates.

    The model does all the learning. Methods that serve the report must not change stored state.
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
    def new_model(self) -> Beliefs:
        """Create the model that this policy learns with."""

    @abstractmethod
    def select(
        self, rng: np.random.Generator, count: int, allowed: Ints, visit: Visit | None
    ) -> Draw:
        """Choose an arm for each of `count` decisions, by the policy's own rule.

        `allowed` has the arms to choose from. Unless the request narrows them, it is the same
        object as `arms.live`, so `is` can test for that.
        """

    @abstractmethod
    def shares(self, rng: np.random.Generator) -> Propensities:
        """Return the fraction of the traffic that each arm gets at present, for the report."""

    def choose(
        self, rng: np.random.Generator, count: int, allowed: Ints, visit: Visit | None
    ) -> list[Draw]:
        """Make `count` decisions: first any that the model has planned, then by `select`."""
        planned = self.model.planned_pulls(count, allowed)
        if not (planned and planned.size):
            return [self.select(rng, count, allowed, visit)]
        rest = count - planned.size
        return [planned, self.select(rng, rest, allowed, visit)] if rest else [planned]

    def checked_options(self, changes: dict[str, Any]) -> dict[str, Any]:
        """Validate changes to a running policy's options, and return them in their stored form."""
        for name in changes.keys() - type(self.options).model_fields.keys():
            raise InvalidInput(f"policy.{name} is not an option of {self.options.type}.")
        return changes

    def options_with(self, arm: int, share: float | None) -> dict[str, Any]:
        """Return the policy options that change when an arm is added with this traffic `share`.

        Only a fixed split takes a share, so this default raises InvalidInput if one is given.
        """
        if share is not None:
            raise InvalidInput(f"share is for a fixed split, not for {self.options.type}.")
        return {}

    def keep_split(self, split: Propensities, until: float) -> None:
        """Cache a traffic split, to be served until `until` rewards have been counted.

        It does nothing in a policy that has no cache.
        """

    def take_new_split(self) -> KeptSplit | None:
        """Return the traffic split cached since the last call, or None, so that it can be saved."""
        return None

    def drop_cache(self) -> None:
        """Clear any cached splits, after the arms or the options have changed."""

    def regret_bound(self) -> float | None:
        """Return a bound on the expected regret over the `horizon`, or None if there is none."""
        return None


AnyPolicy = Policy[Any, Any]
