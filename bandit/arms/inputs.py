"""Checks of what callers give a running session: arms' names, vectors, payloads and contexts."""

import json
import math
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field, TypeAdapter, ValidationError
from pydantic_core import to_json

from bandit.errors import InvalidInput
from bandit.fields import LARGEST_VALUE, Name
from bandit.records import Record, Recorded, Stored
from solvers.numerics.arrays import Floats, Ints

Numbers = Sequence[float] | Floats

LONGEST_VALUE = 65_536
DEEPEST_VALUE = 32
MOST_ADDED_VALUE_BYTES = 64 * 2**20  # of all the arms that are added to one session
NO_VALUE: Any = object()  # means that no payload was given, since None is a valid payload
_NAME = TypeAdapter(Name)


def check_name(name: str) -> None:
    """Raise InvalidInput if this text cannot be an arm's name."""
    try:
        _NAME.validate_python(name)
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InvalidInput(f"arm: {cause[0].lower()}{cause[1:]}.") from None


def as_context(context: Numbers | None, size: int | None) -> Floats | None:
    """Validate a request's context against the session's `context_size`, and return an array."""
    return as_features(context, size, "context", "the session has no context_size")


def as_vector(vector: Numbers | None, vectors: Floats) -> Floats:
    """Validate a new arm's vector against the existing arms' `vectors`, and return an array.

    The array is empty if the session's arms are only names.
    """
    features = as_features(
        vector, vectors.shape[1] or None, "vector", "the session's arms are names"
    )
    return np.zeros(0) if features is None else zero_tiny_entries(features)


def zero_tiny_entries(vectors: Floats) -> Floats:
    """Return the vectors with entries smaller than 1e-90 set to 0, so that they add no rank."""
    return np.where(np.abs(vectors) < 1e-90, 0.0, vectors)


def as_features(given: Numbers | None, size: int | None, field: str, why_not: str) -> Floats | None:
    """Validate a list of `size` finite numbers, and return it as an array.

    If `size` is None, nothing may be given, and `why_not` is the reason in the error message.
    """
    if size is None:
        if given is not None:
            raise InvalidInput(f"{field} cannot be used, as {why_not}.")
        return None
    if given is None:
        raise InvalidInput(f"{field} is required in this session: a list of {size} numbers.")
    if len(given) != size:
        raise InvalidInput(f"{field} must have {size} numbers in this session, not {len(given)}.")
    features = np.array(given, dtype="<f8")
    # The norm is the quicker test, and settles all but the largest values.
    if not (math.hypot(*given) <= LARGEST_VALUE or np.abs(features).max() <= LARGEST_VALUE):
        raise InvalidInput(f"{field} must hold finite numbers within ±{LARGEST_VALUE:g}.")
    return features


def _storable(value: Any) -> Any:
    level = [value]
    for _ in range(DEEPEST_VALUE + 1):
        nests = (
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, dict | list)
        )
        level = [inner for nest in nests for inner in nest]
    if level:
        raise ValueError(f"a value may nest at most {DEEPEST_VALUE} deep")
    if len(json.dumps(value, allow_nan=False, ensure_ascii=False)) > LONGEST_VALUE:
        raise ValueError(f"a value may have at most {LONGEST_VALUE:,} characters, as JSON")
    return value


Value = Annotated[Any, AfterValidator(_storable), Field(description="Any JSON.")]


class Payloads(Recorded):
    """Each arm's payload: any JSON value, which is returned whenever the arm is served."""

    _added: Stored[bytes]  # a line of JSON for each arm that was added

    def __init__(self, values: list[Any]) -> None:
        self.values = values  # by arm
        self._added = b""
        self._texts: dict[int, bytes] = {}
        self._samples: tuple[Ints | None, dict[type, Any]] = None, {}

    def restore(self, record: Record) -> None:
        super().restore(record)
        self.values += map(json.loads, self._added.splitlines())

    def text(self, arm: int) -> bytes:
        """Return an arm's payload as JSON bytes, which are cached."""
        if arm not in self._texts:
            self._texts[arm] = to_json(self.values[arm])
        return self._texts[arm]

    def samples(self, arms: Ints) -> dict[type, Any]:
        """Return one example of each Python type among these arms' payloads.

        For integers, the example is the one furthest from 0.
        """
        if self._samples[0] is not arms:  # the array of active arms stays until they change
            values = [self.values[arm] for arm in arms.tolist()]
            values.sort(key=lambda value: abs(value) if isinstance(value, int) else 0)
            self._samples = arms, {type(value): value for value in values}
        return self._samples[1]

    def check_room(self, value: Any) -> None:
        """Raise InvalidInput if adding this payload would exceed the session's size limit."""
        if len(self._added) + len(to_json(value)) > MOST_ADDED_VALUE_BYTES:
            raise InvalidInput(
                f"value: the arms that are added to a session may have "
                f"{MOST_ADDED_VALUE_BYTES // 2**20} MiB of values in all; start another session."
            )

    def add(self, value: Any) -> None:
        self.values.append(value)
        self._added += to_json(value) + b"\n"
