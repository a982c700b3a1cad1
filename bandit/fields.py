"""The validated types, and their limits, that the fields of a session's requests use."""

import re
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from pydantic_core import PydanticCustomError

from solvers.validation import WHOLE_NUMBER

# Squares of these, summed over any real amount of traffic, stay far inside the range of a float.
LARGEST_VALUE = 1e15
SMALLEST_SCALE = 1e-15
LARGEST_COUNT = 10**12
LONGEST_NAME = 200
HOUR = 3600.0
DAY = 24 * HOUR
WEEK = 7 * DAY
LONGEST_TIME = 366 * 24 * 3600

_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f]")


class StrictModel(BaseModel):
    """The base of request models: immutable, and refusing unknown fields, NaN and infinity."""

    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, frozen=True, use_attribute_docstrings=True
    )


def refusal(sentence: str) -> PydanticCustomError:
    """Return a Pydantic error whose message is exactly `sentence`, which must name the field."""
    return PydanticCustomError("refused", "{sentence}", {"sentence": sentence})


def _usable(name: str) -> str:
    if _CONTROL_CHARACTER.search(name):
        raise ValueError("a name must not contain control characters")
    if name in (".", ".."):
        raise ValueError("a name must not be '.' or '..', which a URL cannot address")
    return name


Number = Annotated[float, Field(strict=True, ge=-LARGEST_VALUE, le=LARGEST_VALUE)]
Positive = Annotated[float, Field(strict=True, ge=SMALLEST_SCALE, le=LARGEST_VALUE)]
Count = Annotated[int, Field(strict=True, ge=1, le=LARGEST_COUNT), WHOLE_NUMBER]
ErrorLevel = Annotated[float, Field(strict=True, ge=1e-30, lt=1)]
Share = Annotated[float, Field(strict=True, ge=0, le=1)]
Margin = Annotated[float, Field(strict=True, ge=0, le=LARGEST_VALUE)]
Duration = Annotated[float, Field(strict=True, ge=0, le=LONGEST_TIME)]
HalfLife = Annotated[float, Field(strict=True, ge=1, le=LARGEST_COUNT)]
Name = Annotated[
    str, Field(strict=True, min_length=1, max_length=LONGEST_NAME), AfterValidator(_usable)
]
