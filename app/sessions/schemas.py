"""The path parameters, queries and answers of the session routes.

Those that the Python package shares are in `bandit.session.requests`.
"""

from datetime import datetime
from typing import Annotated, ClassVar

from fastapi import Path
from pydantic import BaseModel, ConfigDict, Field
from starlette.convertors import PathConvertor, register_url_convertor

from bandit.fields import Name
from bandit.report.schema import ArmReport, Effect
from bandit.session.observation import MAX_TEXT
from bandit.spec import MOST_ARMS_EVER, SessionSpec
from solvers.fields import optional

_AGAINST_CONTROL = (
    "Each arm compared with the current control. Only some snapshots have this, but the last "
    "always does."
)


class _AnyText(PathConvertor):
    """A path convertor that matches any text, including slashes and line breaks.

    Starlette's `path` matches no line break and drops one at the end, which would change the name.
    """

    regex = r"[\s\S]*"


register_url_convertor("text", _AnyText())

SessionName = Annotated[
    Name,
    Path(
        description="The session's name: any text without a slash or control characters.",
        openapi_examples={"headline": {"value": "headline"}},
    ),
]
ArmName = Annotated[
    Name, Path(description="The arm's name.", openapi_examples={"c": {"value": "c"}})
]
UnitName = Annotated[
    str,
    Path(
        description="The visitor's id, as it was sent in `unit`.",
        min_length=1,
        max_length=MAX_TEXT,
        openapi_examples={"visitor": {"value": "visitor-7"}},
    ),
]


class NewSession(SessionSpec):
    """The settings of a new session. Give one of `arms`, `factors` and `vector_size`.

    Everything else is optional.
    """

    # `Sessions.create` checks that guardrails have goals, so that it can accept a repeated PUT of
    # an older session whose guardrails had none.
    requires_goals: ClassVar[bool] = False


class SessionSummary(BaseModel):
    """One session in the list of sessions."""

    name: str
    created: datetime
    policy: str
    decisions: int


class SessionPage(BaseModel):
    """One page of the list of sessions, in order of name."""

    sessions: list[SessionSummary]
    next: str | None = Field(
        description="Pass this as `after` to get the next page. It is null on the last page."
    )


class PageQuery(BaseModel):
    """The query parameters that select one page of a list in order of name."""

    model_config = ConfigDict(extra="forbid")

    after: str = Field(
        "",
        max_length=200,
        pattern=r"^[^\x00]*$",
        description="The previous page's `next`. Leave it out for the first page.",
    )
    limit: int = Field(100, ge=1, le=1000, description="The most items to return.")


class ArmsQuery(BaseModel):
    """The query parameters that select one page of a session's arms."""

    model_config = ConfigDict(extra="forbid")

    offset: int = Field(0, ge=0, le=MOST_ARMS_EVER, description="How many arms to skip.")
    limit: int = Field(1000, ge=1, le=1000, description="The most arms to return.")


class ArmsPage(BaseModel):
    """One page of a session's arms, and the `total` number of them."""

    arms: list[ArmReport]
    total: int


class Snapshot(BaseModel):
    """Each arm's totals up to one moment, in the order of the history's `arms`.

    An arm that was added after that moment has no entry.
    """

    time: datetime
    pulls: list[float]
    observed: list[float]
    means: list[float | None]
    differences: list[Effect | None] | None = optional(_AGAINST_CONTROL)
    lifts: list[Effect | None] | None = optional(_AGAINST_CONTROL)


class History(BaseModel):
    """A session's results over time, as a series of snapshots."""

    arms: list[str] = Field(
        description="The names of all the arms; or if there have been over 50, of the active ones."
    )
    snapshots: list[Snapshot]
