"""The description of a session: its arms, policy and rewards."""

import math
from collections import Counter
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, Union

import numpy as np
from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    StrictBool,
    Tag,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from bandit.arms.arm_set import OTHER_CANDIDATES
from bandit.arms.attributes import Kind
from bandit.arms.combinations import Combinations
from bandit.arms.inputs import Value, zero_tiny_entries
from bandit.errors import InvalidInput
from bandit.fields import Duration, ErrorLevel, Margin, Name, Number, Share, StrictModel, refusal
from bandit.inference.pair_slots import SLOTS
from bandit.policies.base import PolicyOptions, SessionTraits
from bandit.policies.registry import POLICIES
from bandit.rewards.spec import MetricSpec, RewardSpec, about_metric, goal_needed
from solvers.errors import InvalidProblem
from solvers.fields import Levels
from solvers.numerics.arrays import Floats
from solvers.quoting import quoted
from solvers.requests.pool_spec import FactorLevels
from solvers.validation import WHOLE_NUMBER

DEFAULT_POLICY = "top_two"
DEFAULT_MARGIN = 0.05
_COMBINATIONS_FLOOR = 0.02
_UNCAPPED_CHALLENGE = 0.35
MOST_METRICS = MOST_ATTRIBUTES = 20
MOST_SEGMENT_CELLS = 500_000  # segments × the pairs of arms
_NO_ATTRIBUTES = {"targetingKey", "context", "eligible"}

# These limits count the active arms.
MOST_NAMED_ARMS = 1_000
MOST_VECTORS = 10_000
LONGEST_VECTOR = 128
MOST_CONTEXT_CELLS = 2_000_000  # named arms × (context_size + 1)², as each has slopes of its own
# These count the retired arms too, whose history is kept: the arms, and their vectors' entries.
MOST_ARMS_EVER = 250_000
_MOST_NUMBERS_EVER = 5_000_000
_SMALLEST_COLUMN = 1e-50


def _arms_form(arms: object) -> str | None:
    if isinstance(arms, dict):
        return "named_vectors"
    if isinstance(arms, list | tuple):
        return "vectors" if arms and isinstance(arms[0], list | tuple) else "names"
    return None


def _check_policy_fields(policy: Any) -> Any:
    """Raise a validation error for an unknown policy type or option, listing the valid ones."""
    if not isinstance(policy, dict):
        return policy
    kind = policy.get("type")
    if not isinstance(kind, str) or kind not in POLICIES:
        raise refusal(f"policy.type must be one of {', '.join(POLICIES)}.")
    options = [name for name in POLICIES[kind].options_model.model_fields if name != "type"]
    for name in policy:
        if name != "type" and name not in options:
            raise refusal(
                f"policy.{name!s:.50} is not an option of {kind}, "
                f"which takes {', '.join(options) or 'none'}."
            )
    return policy


def not_too_many(named: Any) -> Any:
    """Raise ValueError for a mapping that names too many arms, before its entries are checked.

    Pydantic would otherwise validate every entry before it counts them.
    """
    if isinstance(named, dict) and len(named) > MOST_VECTORS:
        raise ValueError(f"it may name {MOST_VECTORS:,} arms, not {len(named):,}")
    return named


_Length = Annotated[int, Field(strict=True, ge=1, le=LONGEST_VECTOR), WHOLE_NUMBER]
Vector = Annotated[list[Number], Field(min_length=1, max_length=LONGEST_VECTOR, fail_fast=True)]
ArmList = Annotated[
    Annotated[
        list[Name], Field(min_length=1, max_length=MOST_NAMED_ARMS, fail_fast=True), Tag("names")
    ]
    | Annotated[list[Vector], Field(max_length=MOST_VECTORS, fail_fast=True), Tag("vectors")]
    | Annotated[
        dict[Name, Vector],
        Field(min_length=1, max_length=MOST_VECTORS),
        BeforeValidator(not_too_many),
        Tag("named_vectors"),
    ],
    Discriminator(
        _arms_form,
        custom_error_type="arms_form",
        custom_error_message="Input should be a list of names, a list of vectors, "
        "or an object from name to vector",
    ),
]

if TYPE_CHECKING:
    AnyOptions = PolicyOptions
else:
    AnyOptions = Annotated[
        Union[tuple(policy.options_model for policy in POLICIES.values())],  # noqa: UP007
        Field(discriminator="type"),
        BeforeValidator(_check_policy_fields),
    ]


def no_guardrail(metric: str) -> str:
    """Return the error message that refuses a guardrail where requests bring their own arms.

    Such a session has no control arm to compare with.
    """
    return f"metrics.{metric}: a tolerance is against the control, and candidates have none."


class SessionSpec(StrictModel):
    """The description of a new bandit or A/B test session: its arms, policy and reward.

    Give one of `arms`, `factors` and `vector_size`. All other fields are optional.
    """

    arms: ArmList | None = None
    """Names, vectors (named by their index), or an object from name to vector."""
    policy: AnyOptions = Field(default_factory=POLICIES[DEFAULT_POLICY].options_model)
    """How arms are chosen. `type` defaults to `top_two`; to `lints` for vectors or factors; and to
    `soft_ucb` with a context, with `vector_size`, or for vectors with `attributes`."""
    reward: RewardSpec = Field(default_factory=RewardSpec)
    """What a reward is, and how long a decision waits for it."""
    alpha: Annotated[ErrorLevel, Field(le=0.5)] = 0.05
    """The chance of ever naming a wrong winner, and that of any interval ever missing."""
    control: Name | None = None
    """The arm that differences and lifts are measured against. By default the first."""
    margin: Margin | None = None
    """A difference too small to matter, as a part of the advised arm's mean: 0.05 by default.
    For rewards that can be negative it is in their own units, and has no default."""
    duration: Duration | None = None
    """The seconds of counted traffic before `advice.stop` can be true: a week by default, and 0
    under `ucb`, `klucb`, `etc`, `rage` and `elimination`. 0 also turns off the checks over time,
    for something as short-lived as a headline."""
    sticky: StrictBool = True
    """Whether a returning unit (visitor) gets the same decision again. With false, every request is
    a new decision, as in a feed."""
    context_size: _Length | None = None
    """The length of each request's `context`, from which a linear policy then learns."""
    vector_size: _Length | None = None
    """Instead of `arms`: the length of the vectors that each request brings as `candidates`."""
    seed: Annotated[int, Field(strict=True, ge=0, lt=2**63), WHOLE_NUMBER] | None = None
    """Makes the random choices repeatable."""
    metrics: Annotated[dict[Name, MetricSpec], Field(max_length=MOST_METRICS)] = Field({})
    """Further outcomes, by name. Each has a reward's fields, and may be a guardrail."""
    attributes: Annotated[dict[Name, Kind], Field(max_length=MOST_ATTRIBUTES)] = Field({})
    """The named facts that requests may give about a visitor, each a `category` or a `number`. They
    narrow the intervals (CUPED), categories become segments, and a linear policy personalises by
    them."""
    max_categories: Annotated[int, Field(strict=True, ge=1, le=1000), WHOLE_NUMBER] = 30
    """The most categories that each attribute may have. Later ones are pooled as `(other)`."""
    traffic: Share = 1.0
    """The fraction of the units that take part. The rest get `fallback`, and are not stored."""
    fallback: Name | None = None
    """The arm for the units that take no part. By default the control that the session starts
    with."""
    values: (
        Annotated[dict[Name, Value], Field(max_length=MOST_VECTORS), BeforeValidator(not_too_many)]
        | None
    ) = None
    """Each arm's payload, by name: any JSON, which is returned as `value` when the arm is
    served."""
    factors: FactorLevels | None = None
    """Instead of `arms`: each factor's levels. The arms are their combinations."""
    model: Annotated[str, Field(max_length=1000)] | None = None
    """With `factors`: `linear` (the default), `interactions`, or a formula."""
    exclude: Annotated[list[Levels], Field(max_length=1000)] = Field([])
    """With `factors`: combinations that are never served."""

    requires_goals: ClassVar[bool] = True

    @field_validator("metrics", mode="wrap")
    @classmethod
    def _name_the_metric(cls, given: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        """Reword a metric's validation errors, which would otherwise speak of `reward`."""
        try:
            return handler(given)
        except ValidationError as error:
            if (first := error.errors()[0])["type"] != "refused":
                raise
            raise refusal(about_metric(first["msg"], str(first["loc"][0]))) from None

    @model_validator(mode="before")
    @classmethod
    def _resolve_policy_type(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(policy := given.get("policy", {}), dict):
            return given
        return {**given, "policy": cls.with_default_type(given, policy)}

    @staticmethod
    def with_default_type(
        body: dict[str, Any],
        policy: dict[str, Any],
        for_names: str = DEFAULT_POLICY,
        for_visitors: str = "soft_ucb",
    ) -> dict[str, Any]:
        """Return `policy` with the default type and options that suit the session's `body`.

        `for_names` is the default for named arms, and `for_visitors` that for a session with
        context.
        """
        has_vectors = _arms_form(body.get("arms")) in ("vectors", "named_vectors")
        kind = "lints" if has_vectors or body.get("factors") else for_names
        if body.get("context_size") or body.get("vector_size"):
            kind = for_visitors
        kind = policy.get("type", for_visitors if has_vectors and body.get("attributes") else kind)
        reward, defaults = body.get("reward"), {"type": kind}
        if kind == "lints" and body.get("factors"):
            # Combinations share their rewards, so each needs little traffic of its own.
            defaults["floor"] = _COMBINATIONS_FLOOR
        elif kind == "top_two" and isinstance(reward, dict) and reward.get("type") == "revenue":
            # A verdict waits for enough of the rival's orders, at whatever pace they come.
            defaults |= {} if reward.get("cap") else {"challenge": _UNCAPPED_CHALLENGE}
        return defaults | policy

    @model_validator(mode="after")
    def _check_whole(self) -> Self:
        if self.vector_size:
            self._check_candidates()
        elif (self.arms is None) == (self.factors is None):
            raise refusal("arms: give either arms or factors; or for candidates, vector_size.")
        if self.factors is None and (self.model is not None or self.exclude):
            raise refusal(f"{'exclude' if self.exclude else 'model'}: it needs factors.")
        try:
            names = self.arm_names()
        except InvalidProblem as error:
            raise refusal(str(error)) from None
        name, uses = Counter(names).most_common(1)[0]
        if uses > 1:
            raise refusal(
                f"arms names {quoted(name)} {uses} times, but each arm needs its own name."
            )
        lengths = [len(vector) for vector in self._vector_lists()]
        for name, length in zip(names, lengths, strict=False):
            if length != lengths[0]:
                raise refusal(
                    f"arms must be vectors of one length, but arm {quoted(name)} has {length} "
                    f"numbers and the first has {lengths[0]}."
                )
        if lengths and lengths[0] > LONGEST_VECTOR:
            raise refusal(f"model: it has {lengths[0]} terms, and may have {LONGEST_VECTOR}.")
        if self.values is not None and (odd := set(self.values) ^ set(names)):
            raise refusal(f"values must name exactly the arms, but differs in {quoted(min(odd))}.")
        if self.requires_goals:
            for name in self.guardrails_with_no_goal():
                raise refusal(goal_needed(name))
        for name in self.attributes.keys() & _NO_ATTRIBUTES:
            raise refusal(f"attributes: OpenFeature's context has a {name} of its own; rename it.")
        if (self.first_context_size or 0) > LONGEST_VECTOR:
            raise refusal(f"context_size and attributes may make {LONGEST_VECTOR} numbers in all.")
        if lengths and self.factors and self.context_size:
            raise refusal("context_size needs arms, not factors.")
        try:
            self.check_arms(np.array(self._vector_lists()).reshape(len(names), -1), len(names))
            self.check_margin(self.margin)
        except InvalidInput as error:
            raise refusal(str(error)) from None
        for field, arm in (("control", self.control), ("fallback", self.fallback)):
            if arm is not None and arm not in names:
                raise refusal(f"{field} names {quoted(arm)}, which is not one of the arms.")
        self.policy.check(self.traits())
        return self

    def _check_candidates(self) -> None:
        for field in ("arms", "factors", "control", "fallback", "values"):
            if getattr(self, field) is not None:
                raise refusal(
                    f"{field} cannot go with vector_size, where each request has its arms."
                )
        if not self.policy.takes_context:
            raise refusal(f"vector_size cannot be used by policy.type {self.policy.type}.")
        for name in (name for name, each in self.metrics.items() if each.is_guardrail):
            raise refusal(no_guardrail(name))

    def guardrails_with_no_goal(self) -> list[str]:
        return [name for name, each in self.metrics.items() if each.is_guardrail and not each.goal]

    def check_margin(self, margin: float | None) -> None:
        """Raise InvalidInput if `margin` is above 1 for a reward whose margins are relative."""
        if margin is not None and margin > 1 and not self.reward.family.is_signed:
            raise InvalidInput(
                f"margin is a part of the mean for {self.reward.type} rewards, so it must be from "
                f"0 to 1, not {margin:g}: 0.05 is 5%."
            )

    def margin_or_default(self, margin: float | None) -> float | None:
        return margin if margin is not None or self.reward.family.is_signed else DEFAULT_MARGIN

    def duration_or_default(self, duration: float | None) -> float:
        return self.policy.default_duration if duration is None else duration

    def with_defaults(self) -> Self:
        """Return a copy with defaults for `control`, `fallback`, `margin` and `duration`."""
        control = self.control or self.arm_names()[0]
        filled = {
            "control": control,
            "fallback": self.fallback or control,
            "margin": self.margin_or_default(self.margin),
            "duration": self.duration_or_default(self.duration),
        }
        return self.model_copy(update=filled)

    def check_arms(self, vectors: Floats, active: int) -> None:
        """Raise InvalidInput if there are too many arms, or their vectors cannot be learnt from.

        `vectors` has a row for every arm, retired or not, and `active` counts those that are not.
        """
        count, length = vectors.shape
        most, ever, kind = MOST_NAMED_ARMS, MOST_ARMS_EVER, "named arms"
        if length:
            most, ever = MOST_VECTORS, min(ever, _MOST_NUMBERS_EVER // length)
            kind = f"vectors of length {length}"
        elif size := self.first_context_size:
            most = min(most, MOST_CONTEXT_CELLS // (size + 1) ** 2)
            ever = min(ever, _MOST_NUMBERS_EVER // (size + 1) ** 2)
            kind = "these attributes" if self.personalises else f"a context_size of {size}"
            kind = f"named arms and {kind}"
        segments = self._most_segments
        if segments * max(min(count, SLOTS) ** 2, count) > MOST_SEGMENT_CELLS:
            raise InvalidInput(
                f"attributes: up to {segments:,} segments are too many for {count:,} arms; lower "
                "max_categories, or drop an attribute."
            )
        if active > most:
            raise InvalidInput(
                f"arms would number {active:,}, but a session with {kind} may have "
                f"{most:,} that are active."
            )
        if count > ever:
            raise InvalidInput(
                f"arms would number {count:,} with the retired ones, but a session with {kind} "
                f"may have {ever:,} in its life: start another session."
            )
        scales = np.abs(vectors).max(axis=0)
        if length and not scales.any():
            raise InvalidInput("arms holds only zeros, so nothing can be learned from it.")
        for column in np.flatnonzero((scales > 0) & (scales < _SMALLEST_COLUMN)):
            raise InvalidInput(
                f"arms has only numbers below {_SMALLEST_COLUMN:g} in column {column} "
                "(counting from 0): give it in smaller units."
            )

    @property
    def _most_segments(self) -> int:
        return list(self.attributes.values()).count("category") * (self.max_categories + 2)

    @property
    def most_candidates(self) -> int:
        """The most arms brought by requests that get their own statistics; the rest are pooled."""
        return min(MOST_VECTORS, MOST_SEGMENT_CELLS // max(self._most_segments, 1))

    @cached_property
    def combinations(self) -> Combinations | None:
        return Combinations(self.factors, self.model, self.exclude) if self.factors else None

    @property
    def has_vectors(self) -> bool:
        """Whether the policy sees the arms as feature vectors, and not only as names.

        Combinations of factors are vectors only to a policy that can use them.
        """
        return self.policy.takes_vectors if self.factors else _arms_form(self.arms) != "names"

    @property
    def personalises(self) -> bool:
        """Whether the policy uses visitors' attributes as features, to choose an arm for each."""
        return bool(self.attributes) and self.policy.takes_context and not self.factors

    @property
    def first_context_size(self) -> int | None:
        """The length of a visitor's feature vector when the session starts, or None without one.

        It is `context_size`, plus, if the policy uses attributes, two for each numeric attribute
        (its value and a missing flag) and one for each categorical attribute.
        """
        if not self.personalises:
            return self.context_size
        kinds = list(self.attributes.values())
        return (self.context_size or 0) + len(kinds) + kinds.count("number")

    @property
    def most_context_size(self) -> int:
        """The greatest length that a visitor's feature vector may grow to.

        Categories that appear after that are reported as segments, but the policy does not see
        them.
        """
        room = math.isqrt(MOST_CONTEXT_CELLS // len(self.arm_names())) - 1
        return LONGEST_VECTOR if self.has_vectors else min(room, LONGEST_VECTOR)

    def arm_names(self) -> list[str]:
        """Return the arms' names. Unnamed vectors are named by their index."""
        if self.vector_size:
            return [OTHER_CANDIDATES]
        if self.arms is None:
            return list(self.combinations.names) if self.combinations else []
        if isinstance(self.arms, dict):
            return list(self.arms)
        return [arm if isinstance(arm, str) else str(place) for place, arm in enumerate(self.arms)]

    def arm_vectors(self) -> Floats:
        """Return a matrix with each arm's vector as a row. It has no columns if arms are names."""
        vectors = self._vector_lists()
        if not vectors:
            return np.zeros((len(self.arm_names()), 0))
        return zero_tiny_entries(np.array(vectors))

    def traits(self) -> SessionTraits:
        """Return the facts about the session that a policy needs."""
        size, family = self.first_context_size, self.reward.family
        return SessionTraits(
            *(self.arm_names(), self.has_vectors, size, family, self.alpha, self.combinations),
            has_candidates=bool(self.vector_size),
        )

    def _vector_lists(self) -> list[list[float]]:
        if self.arms is None:
            return (
                self.combinations.vectors.tolist() if self.combinations and self.has_vectors else []
            )
        if isinstance(self.arms, dict):
            return list(self.arms.values())
        return [arm for arm in self.arms if isinstance(arm, list)]


class LoggedSessionSpec(SessionSpec):
    """The description of a session that analyses a log, with no limit on the number of arms."""

    arms: list[str] | dict[str, list[float]]

    def check_arms(self, vectors: Floats, active: int) -> None:
        """Accept any number of arms, since the limits on a log already bound the work."""
