"""Names as they appear in paths."""

from typing import Annotated

from fastapi import Path
from starlette.convertors import PathConvertor, register_url_convertor

from bandit.fields import Name
from bandit.session.observation import MAX_TEXT


class _AnyText(PathConvertor):
    """Starlette's `path` takes no line break, and drops one at the end: that is another name."""

    regex = r"[\s\S]*"


register_url_convertor("text", _AnyText())

SessionName = Annotated[
    Name,
    Path(
        description="The session's name: any text without a slash or control characters.",
        openapi_examples={"headline": {"value": "headline"}},
    ),
]
ArmName = Annotated[Name, Path(openapi_examples={"c": {"value": "c"}})]
UnitName = Annotated[
    str,
    Path(min_length=1, max_length=MAX_TEXT, openapi_examples={"visitor": {"value": "visitor-7"}}),
]
