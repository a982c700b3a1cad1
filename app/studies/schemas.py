"""The list of studies, and that of a study's changes."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field

from solvers.fields import Strict
from solvers.studies.changes import RunChange


class StudySummary(BaseModel):
    name: str
    created: datetime
    runs: int
    measured: int = Field(description="How many of them have a result.")


class StudyPage(BaseModel):
    studies: list[StudySummary]
    next: str | None = Field(description="Pass it as `after` for the next page.")


class StudyEntry(BaseModel):
    """A request that entered, corrected or cleared results."""

    change: int = Field(description="Its number, from 1.")
    time: datetime
    undone: bool
    runs: list[RunChange]


class ChangesQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    after: int = Field(0, ge=0, le=10**9, description="The last change of the page before.")
    limit: int = Field(100, ge=1, le=1000)


class ChangePage(BaseModel):
    changes: list[StudyEntry]
    next: int | None = Field(description="Pass it as `after` for the next page.")


class Undo(Strict):
    change: int | None = Field(
        None,
        ge=1,
        le=10**9,
        description="Its number, which makes the request safe to repeat. By default, the latest.",
    )
