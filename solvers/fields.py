"""The base classes and field types that requests and answers are built from."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    InstanceOf,
    ValidationError,
    WrapValidator,
)
from pydantic.json_schema import SkipJsonSchema

from solvers.design.checks import MOST_PULLS
from solvers.numerics.arrays import Floats
from solvers.sizes import MAX_NAME, MAX_RANK, MAX_SHEET_BYTES
from solvers.space.large_pool import LargePool
from solvers.tables.cells import Cells
from solvers.tables.dataset import Dataset
from solvers.validation import WHOLE_NUMBER

MAX_RESPONSES = 20


class Lazy(BaseModel):
    """A pydantic model that builds its schema on first use, so that commands start quickly."""

    model_config = ConfigDict(defer_build=True)


class Strict(Lazy):
    """The base of requests. It refuses unknown fields, wrong types, NaN and infinity."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


@dataclass(frozen=True, eq=False)
class ParsedVectors:
    """A list of vectors, or an object from name to vector, that was parsed into a matrix."""

    matrix: Floats
    names: list[str] | None = None


def optional(description: str) -> Any:
    """Declare a field that is left out of the JSON answer when it is None."""
    return Field(None, description=description, exclude_if=lambda value: value is None)


def optional_list(description: str) -> Any:
    """Declare a list field that is left out of the JSON answer when it is empty."""
    return Field([], description=description, exclude_if=lambda entries: not entries)


def one_error(message: str) -> WrapValidator:
    """Return a validator that reports one message for a union type, not one for each branch."""

    def validate(value: Any, handler: Any) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(message) from None

    return WrapValidator(validate)


# A million bad entries must not become a million errors.
FirstError = Field(fail_fast=True)

Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME)]
Moderate = Annotated[float, Field(ge=-1e50, le=1e50)]
Formula = Annotated[str, Field(max_length=10_000)]
Headings = Annotated[
    list[Name],
    Field(max_length=MAX_RANK),
    FirstError,
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
]
"""The names of some of a table's columns. A single name may be given without a list."""
Vector = Annotated[list[float], FirstError]
VectorsByName = Annotated[dict[Name, Vector], FirstError]
VectorList = Annotated[list[Vector], FirstError]
RowsOfArms = Annotated[list[VectorList], FirstError] | Annotated[dict[Name, VectorList], FirstError]
PerArm = Vector | Annotated[dict[str, float], FirstError]
Level = Annotated[
    Annotated[int, Field(ge=-(2**53), le=2**53)] | float | Annotated[Name, Field(pattern=r"\S")],
    one_error(f"a level is a finite number, or text of 1 to {MAX_NAME} characters"),
]
Levels = Annotated[dict[str, Level], Field(max_length=MAX_RANK)]
"""A run's settings: a level for each factor, by name."""
Count = Annotated[int, Field(ge=0, le=MOST_PULLS), WHOLE_NUMBER]
PositiveCount = Annotated[int, Field(ge=1, le=MOST_PULLS), WHOLE_NUMBER]
Sigma = Annotated[float, Field(gt=0, le=1e50)]
Delta = Annotated[float, Field(gt=0, lt=1)]
SheetText = Annotated[str, Field(max_length=MAX_SHEET_BYTES)]

# What a file or a Python caller gives in place of JSON.
AnyCells = SkipJsonSchema[InstanceOf[Cells]]
AnyDataset = SkipJsonSchema[InstanceOf[Dataset]]
AnyVectors = SkipJsonSchema[InstanceOf[ParsedVectors]]
AnyLargePool = SkipJsonSchema[InstanceOf[LargePool]]
AnyArray = SkipJsonSchema[InstanceOf[np.ndarray]]
