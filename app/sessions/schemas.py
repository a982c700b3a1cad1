"""Requests and answers that only the server has. The others are in `bandit.session.requests`."""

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

_AGAINST_CONTROL = "Against the present control. Only some snapshots have them, the last always."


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


class NewSession(SessionSpec):
    """A session. Only one of `arms`, `factors` and `vector_size` is required."""

    # The service asks for them, unless this is the first body of a session that had none.
    requires_goals: ClassVar[bool] = False


class SessionSummary(BaseModel):
    name: str
    created: datetime
    policy: str
    decisions: int


class SessionPage(BaseModel):
    sessions: list[SessionSummary]
    next: str | None = Field(description="Pass it as `after` for the next page.")


class PageQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    after: str = Field(
        "", max_length=200, pattern=r"^[^\x00]*$", description="The last name of the page before."
    )
    limit: int = Field(100, ge=1, le=1000)


class ArmsQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    offset: int = Field(0, ge=0, le=MOST_ARMS_EVER, description="How many arms to skip.")
    limit: int = Field(1000, ge=1, le=1000)


class ArmsPage(BaseModel):
    arms: list[ArmReport]
    total: int


class Snapshot(BaseModel):
    """Totals so far, in the order of `arms`. An arm that was added later is missing."""

    time: datetime
    pulls: list[float]
    observed: list[float]
    means: list[float | None]
    differences: list[Effect | None] | None = optional(_AGAINST_CONTROL)
    lifts: list[Effect | None] | None = optional(_AGAINST_CONTROL)


class History(BaseModel):
    arms: list[str] = Field(description="All of them, or the active ones once there are over 50.")
    snapshots: list[Snapshot]
