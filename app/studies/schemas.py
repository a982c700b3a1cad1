"""The queries and answers for listing studies, and for listing and undoing entered results."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field

from solvers.fields import Strict
from solvers.studies.changes import RunChange

_NEXT = "Pass this as `after` to get the next page. It is null on the last page."


class StudySummary(BaseModel):
    """One study in the list of studies."""

    name: str
    created: datetime
    runs: int
    measured: int = Field(description="How many of the runs have a result.")


class StudyPage(BaseModel):
    """One page of the list of studies, in order of name."""

    studies: list[StudySummary]
    next: str | None = Field(description=_NEXT)


class StudyEntry(BaseModel):
    """One record in a study's history: a request that entered, corrected or cleared results."""

    change: int = Field(description="The entry's number, from 1, by which it can be undone.")
    time: datetime
    undone: bool
    runs: list[RunChange]


class ChangesQuery(BaseModel):
    """The query parameters that select one page of a study's history of entered results."""

    model_config = ConfigDict(extra="forbid")

    after: int = Field(0, ge=0, le=10**9, description="The previous page's `next`.")
    limit: int = Field(100, ge=1, le=1000, description="The most changes to return.")


class ChangePage(BaseModel):
    """One page of a study's history of entered results, the oldest first."""

    changes: list[StudyEntry]
    next: int | None = Field(description=_NEXT)


class Undo(Strict):
    """A request to undo one earlier submission of results to a study."""

    change: int | None = Field(
        None,
        ge=1,
        le=10**9,
        description="The number of the entry to undo; by default, the latest. Giving it makes "
        "the request safe to repeat.",
    )
