"""The request that sends a reward, a cancellation or totals to a session."""

import hashlib
from collections.abc import KeysView
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    StrictBool,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from bandit.arms.offer import MOST_SLOTS
from bandit.fields import Count, Number, StrictModel
from bandit.spec import MOST_ATTRIBUTES, MOST_VECTORS, Vector
from solvers.validation import WHOLE_NUMBER

MAX_TEXT = 256

_Text = Annotated[str, Field(min_length=1, max_length=MAX_TEXT)]
# Backends number their visitors and orders, and unnamed arms have their index as a name.
Text = Annotated[
    _Text,
    BeforeValidator(
        lambda given: str(given) if type(given) is int else given,
        json_schema_input_type=_Text | int,
    ),
]


def _numbers_as_text(given: object) -> object:
    if not isinstance(given, list | tuple | set | frozenset | KeysView):
        return given
    return [str(each) if type(each) is int else each for each in given]


_AT_MOST_ALL_ARMS = Field(max_length=MOST_VECTORS)
ArmTexts = Annotated[
    list[_Text],
    _AT_MOST_ALL_ARMS,
    BeforeValidator(
        _numbers_as_text, json_schema_input_type=Annotated[list[Text], _AT_MOST_ALL_ARMS]
    ),
]
"""A list of `Text`, which is checked with one call into Python, and not with one for each entry."""


class ArmNumber(str):
    """An arm given as an integer, which is read as a name if an arm has it, or else as an index."""


def _keep_numbers_apart(given: object, as_text: ValidatorFunctionWrapHandler) -> str:
    text: str = as_text(given)
    return ArmNumber(text) if type(given) is int else text


Reward = Annotated[
    Number,
    BeforeValidator(
        lambda given: float(given) if type(given) is bool else given,
        json_schema_input_type=Number | bool,
    ),
]
Total = Annotated[float, Field(strict=True, allow_inf_nan=False)]
SlotNumber = Annotated[int, Field(strict=True, ge=1, le=MOST_SLOTS), WHOLE_NUMBER]
ObservationStatus = Literal["accepted", "duplicate", "conflict", "late", "unknown"]

_ARM_ONLY = frozenset(
    {"count", "sum", "sum_squares", "outside", "context", "attributes", "vector", "slot"}
)


def hashed_key(key: str) -> str:
    """Hash an observation's id for storage, since ids often contain a visitor's identity."""
    return hashlib.blake2b(key.encode(), digest_size=12).hexdigest()


class Observation(StrictModel):
    """Feedback for a session: a `reward`, a `cancel`, or the totals of many pulls.

    It says what it is for by naming a `decision`, a `unit` or an `arm`.
    """

    decision: Text | None = Field(None, description="The id that `next` gave.")
    unit: Text | None = Field(
        None, description="A visitor's id, in place of the `decision` that the visitor got."
    )
    arm: Annotated[Text, WrapValidator(_keep_numbers_apart)] | None = Field(
        None,
        description="A name or an index. It stands for the arm's oldest open decision, or else a "
        "pull made outside. With `unit`, where `sticky` is false: the unit's latest of that arm.",
    )
    reward: Reward | None = Field(
        None, description="true is 1, and false 0. A negative amount of revenue is a refund."
    )
    metric: Text | None = Field(None, description="The metric that it is for, if not the reward.")
    cancel: StrictBool = Field(False, description="The decision was never carried out.")
    count: Count | None = Field(None, description="Totals: the number of pulls.")
    sum: Total | None = Field(None, description="Totals: the sum of their rewards.")
    sum_squares: Total | None = Field(None, description="Totals: needed unless rewards are binary.")
    outside: StrictBool = Field(
        False,
        description="Says that these pulls were made elsewhere, and are not the session's "
        "decisions.",
    )
    context: Vector | None = Field(None, description="The context of a pull made outside.")
    attributes: dict[str, Any] | None = Field(
        None,
        max_length=MOST_ATTRIBUTES,
        description="The visitor's attributes, for a pull made outside.",
    )
    vector: Vector | None = Field(
        None, description="The candidate's vector, for a pull made outside."
    )
    slot: SlotNumber | None = Field(
        None, description="The position, from 1, in which a pull made outside was shown."
    )
    id: Text | None = Field(
        None, description="Makes a retry safe. Values that add up or are aggregated need one."
    )

    @model_validator(mode="after")
    def _has_one_meaning(self) -> Self:
        if (self.decision is None) == (self.unit is None and self.arm is None):
            raise ValueError("name exactly one of `decision`, `unit` and `arm`")
        given = self.model_fields_set
        if not self.is_by_arm and not given.isdisjoint(_ARM_ONLY):
            for field in sorted(given & _ARM_ONLY):
                if getattr(self, field) is not None and getattr(self, field) is not False:
                    raise ValueError(
                        f"`{field}` goes with `arm` alone, not with a decision or unit"
                    )
        if self.count is not None or self.sum is not None or self.sum_squares is not None:
            if self.count is None or self.sum is None:
                raise ValueError("totals need both `count` and `sum`")
            if self.reward is not None or self.cancel:
                raise ValueError("totals do not go with `reward` or `cancel`")
        elif self.cancel:
            if self.is_by_arm or self.reward is not None:
                raise ValueError("`cancel` goes with a `decision` or `unit`, and no `reward`")
            if self.metric is not None:
                raise ValueError("`cancel` is for the whole decision, so it takes no `metric`")
        elif self.reward is None:
            raise ValueError("`reward` must be a number; to withdraw a decision, send `cancel`")
        return self

    @property
    def is_by_arm(self) -> bool:
        """Whether the observation names only an arm, and no decision or unit."""
        return self.arm is not None and self.unit is None

    @property
    def is_outside(self) -> bool:
        """Whether the observation is of pulls that were made outside the session."""
        parts = self.count, self.context, self.attributes, self.vector, self.slot
        return self.outside or any(part is not None for part in parts)

    @cached_property
    def receipt_key(self) -> str | None:
        """The hashed key under which the observation's `id` is stored, or None without an `id`.

        One `id` may be used once for each metric, and in totals once for each arm. The key is part
        of the stored format.
        """
        if self.id is None:
            return None
        key = self.id if self.count is None else f"{self.arm}\0{self.id}"
        return hashed_key(key if self.metric is None else f"\0{self.metric}\0{key}")

    def fingerprint(self) -> bytes:
        """Return a hash of the content, which tells a retry from another use of the same `id`.

        The hash is part of the stored format.
        """
        meaning = self.model_dump_json(exclude={"id", "outside"}, exclude_defaults=True)
        return hashlib.blake2b(meaning.encode(), digest_size=8).digest()
