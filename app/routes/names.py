"""Names as they appear in paths."""

from typing import Annotated

from fastapi import Path

SessionName = Annotated[
    str,
    Path(
        min_length=1,
        max_length=200,
        pattern=r"^[^\x00-\x1f\x7f/]+$",
        description="The session's name: any text without a slash or control characters.",
        openapi_examples={"headline": {"value": "headline"}},
    ),
]
ArmName = Annotated[
    str,
    Path(
        min_length=1,
        max_length=200,
        pattern=r"^[^\x00-\x1f\x7f]+$",
        openapi_examples={"c": {"value": "c"}},
    ),
]
