"""What callers hand to a running session: arms' names, vectors and payloads, and contexts."""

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
NO_VALUE: Any = object()  # since null is one
_NAME = TypeAdapter(Name)


def check_name(name: str) -> None:
    try:
        _NAME.validate_python(name)
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InvalidInput(f"arm: {cause[0].lower()}{cause[1:]}.") from None


def as_context(context: Numbers | None, size: int | None) -> Floats | None:
    return as_features(context, size, "context", "the session has no context_size")


def as_vector(vector: Numbers | None, vectors: Floats) -> Floats:
    """A further arm for these vectors, which have length 0 if the arms are names."""
    features = as_features(
        vector, vectors.shape[1] or None, "vector", "the session's arms are names"
    )
    return np.zeros(0) if features is None else zero_tiny_entries(features)


def zero_tiny_entries(vectors: Floats) -> Floats:
    """Zero the entries that no column can notice, lest some arms' span hang on them alone."""
    return np.where(np.abs(vectors) < 1e-90, 0.0, vectors)


def as_features(given: Numbers | None, size: int | None, field: str, why_not: str) -> Floats | None:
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
    """What a backend is to show for each arm: any JSON."""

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
        """Return an arm's value as JSON. It is written once, however often it is served."""
        if arm not in self._texts:
            self._texts[arm] = to_json(self.values[arm])
        return self._texts[arm]

    def samples(self, arms: Ints) -> dict[type, Any]:
        """Return a value of each type that these arms have: of integers, the furthest from 0."""
        if self._samples[0] is not arms:  # the array of active arms stays until they change
            values = [self.values[arm] for arm in arms.tolist()]
            values.sort(key=lambda value: abs(value) if isinstance(value, int) else 0)
            self._samples = arms, {type(value): value for value in values}
        return self._samples[1]

    def check_room(self, value: Any) -> None:
        if len(self._added) + len(to_json(value)) > MOST_ADDED_VALUE_BYTES:
            raise InvalidInput(
                f"value: the arms that are added to a session may have "
                f"{MOST_ADDED_VALUE_BYTES // 2**20} MiB of values in all; start another session."
            )

    def add(self, value: Any) -> None:
        self.values.append(value)
        self._added += to_json(value) + b"\n"
