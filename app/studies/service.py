"""Creating, reading, changing and deleting studies."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from app.designs.service import ESTIMATE_TIME_LIMIT, LONGEST_JOB, View
from app.errors import Conflict, NotFound, Unavailable
from app.store import studies
from app.store.store import Store
from app.store.studies import NewRuns, StoredStudy
from app.studies import entering, jobs
from app.studies.schemas import StudyPage
from app.workers import Workers
from solvers.quoting import quoted
from solvers.studies.entries import Entries
from solvers.studies.requests import RoundSpec, StudyChange

T = TypeVar("T")

_TRIES = 10


class Studies:
    """Creates, reports on, extends and deletes studies: experiments stored with their results.

    Slow steps, such as designing runs or fitting a model, run in a worker process with no database
    lock held. Anything to be saved is then written in one transaction.
    """

    def __init__(self, store: Store, workers: Workers) -> None:
        self._store, self._workers = store, workers

    async def create(
        self, name: str, prepare: Callable[[bool], Awaitable[jobs.PreparedStudy]]
    ) -> bool:
        """Store a new study and return True, or return False if the same one already exists.

        `prepare` designs the study, and is told whether the name is taken. Raise `Conflict` if the
        name belongs to a different study.
        """
        found = await self._store.read(partial(studies.load, name=name))
        new = await prepare(found is not None)
        if new.first is not None:
            row = name, new.fingerprint, new.pool, new.first, self._store.clock()
            if await self._store.write(lambda connection: studies.create(connection, *row)):
                return True
        if (found or await self._load(name)).fingerprint != new.fingerprint:
            raise Conflict(
                f"name: study {quoted(name)} exists with another body; add runs to it, delete it, "
                "or pick another name."
            )
        return False

    async def page(self, after: str, limit: int) -> StudyPage:
        """Return up to `limit` studies whose names come after `after`."""
        found, following = await self._store.page(studies.page, after, limit)
        return StudyPage.model_validate({"studies": found, "next": following})

    async def delete(self, name: str) -> None:
        remove = partial(self._store.write, partial(studies.remove, name=name))
        if not await self._store.with_disk_reserve(remove):
            raise _no_such_study(name)

    async def report(self, name: str, notes: list[str] | None = None) -> bytes:
        """Return a study's report as JSON, with these notes added.

        If no worker is available, the report has no analysis. Raising an error instead would make
        the client retry a request that has already been stored.
        """
        stored, notes = await self._load(name), notes or []
        try:
            return await self._workers.run(
                jobs.describe, name, stored, notes, time_limit=ESTIMATE_TIME_LIMIT
            )
        except Unavailable as error:
            return await asyncio.to_thread(jobs.describe, name, stored, notes, str(error))

    async def run_sheet(self, name: str, view: View) -> bytes:
        """Return a study's run sheet, as CSV or as a workbook."""
        stored = await self._load(name)
        return await self._workers.run(jobs.run_sheet, stored, view, time_limit=ESTIMATE_TIME_LIMIT)

    async def enter(
        self, name: str, read: Callable[[StoredStudy], Awaitable[Entries]]
    ) -> list[str]:
        """Store the results that `read` parses from the request, and return notes for the user."""
        stored = await self._load(name)
        given, notes = await read(stored)
        write = partial(
            entering.enter_all, study_id=stored.id, given=given, now=self._store.clock()
        )
        return notes + _found(await self._store.write(write), name)

    async def undo(self, name: str, number: int | None) -> list[str]:
        """Undo a submission of results, by default the latest, and return notes for the user."""
        write = partial(entering.undo, study_id=await self._id(name), number=number)
        return _found(await self._store.write(write, number is not None), name)

    async def changes(self, name: str, after: int, limit: int) -> bytes:
        """Return one page of a study's history of entered results, as JSON."""
        study_id = await self._id(name)
        read = partial(studies.page_of_changes, study_id=study_id, after=after, limit=limit)
        return await asyncio.to_thread(jobs.describe_changes, *await self._store.read(read))

    async def add_round(self, name: str, request: RoundSpec) -> None:
        """Design and store another round of runs."""
        await self._replan(name, jobs.add_round, request, request.round is not None)

    async def change(self, name: str, request: StudyChange) -> None:
        """Change a study's plan without adding runs."""
        await self._replan(name, jobs.change, request, True)

    async def _replan(
        self,
        name: str,
        job: Callable[[StoredStudy, Any], NewRuns | None],
        request: StudyChange,
        is_repeatable: bool,
    ) -> None:
        """Run a job that gives a study a new plan and perhaps more runs, and store the outcome.

        The study is not locked during the job, which starts again if the plan has changed
        meanwhile.
        """
        for _ in range(_TRIES):
            seen = await self._load(name)
            more = await self._workers.run(job, seen, request, time_limit=LONGEST_JOB)
            if more is None or await self._store.write(
                partial(studies.extend, seen=seen, more=more), is_repeatable
            ):
                return
        raise Unavailable("The study's plan keeps being changed by others; retry shortly.")

    async def _load(self, name: str) -> StoredStudy:
        return _found(await self._store.read(partial(studies.load, name=name)), name)

    async def _id(self, name: str) -> int:
        return _found(await self._store.read(partial(studies.find, name=name)), name)


def _found(value: T | None, name: str) -> T:
    if value is None:
        raise _no_such_study(name)
    return value


def _no_such_study(name: str) -> NotFound:
    return NotFound(f"name: there is no study {quoted(name)}.")
