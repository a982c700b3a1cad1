"""Creating, reading, changing and deleting studies. A worker prepares, and the writer stores."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from app.designs.service import ESTIMATE_TIME_LIMIT, LONGEST_JOB, View
from app.errors import Conflict, NotFound, Unavailable
from app.store import studies
from app.store.store import Store
from app.store.studies import NewRuns, StoredStudy
from app.studies import jobs
from app.studies.schemas import StudyPage
from app.workers import Workers
from solvers.quoting import listed, quoted
from solvers.studies.entries import Entries, enter
from solvers.studies.records import RunRecord
from solvers.studies.rounds import RoundSpec, StudyChange

_TRIES = 10


class Studies:
    def __init__(self, store: Store, workers: Workers) -> None:
        self._store, self._workers = store, workers

    async def create(self, name: str, propose: Callable[[bool], Awaitable[jobs.Proposal]]) -> bool:
        """False if the same study was there already. `propose` is told if the name is taken."""
        found = await self._store.read(partial(studies.load, name=name))
        new = await propose(found is not None)
        if new.first is not None:
            row = name, new.fingerprint, new.pool, new.first, time.time()
            if await self._store.write(lambda connection: studies.create(connection, *row)):
                return True
        if (found or await self._load(name)).fingerprint != new.fingerprint:
            raise Conflict(
                f"name: study {quoted(name)} exists with another body; add runs to it, delete it, "
                "or pick another name."
            )
        return False

    async def page(self, after: str, limit: int) -> StudyPage:
        found, following = await self._store.page(studies.page, after, limit)
        return StudyPage.model_validate({"studies": found, "next": following})

    async def delete(self, name: str) -> None:
        if not await self._store.write(partial(studies.remove, name=name)):
            raise _no_such_study(name)

    async def report(self, name: str, notes: list[str] | None = None) -> bytes:
        """It has no analysis if no worker can make one, since a refusal would invite a retry."""
        stored, notes = await self._load(name), notes or []
        try:
            return await self._workers.run(
                jobs.describe, name, stored, notes, time_limit=ESTIMATE_TIME_LIMIT
            )
        except Unavailable as error:
            return await asyncio.to_thread(jobs.describe, name, stored, notes, str(error))

    async def run_sheet(self, name: str, view: View) -> bytes:
        stored = await self._load(name)
        return await self._workers.run(jobs.run_sheet, stored, view, time_limit=ESTIMATE_TIME_LIMIT)

    async def enter(
        self, name: str, read: Callable[[StoredStudy], Awaitable[Entries]]
    ) -> list[str]:
        """Each entry meets its run as that stands in the transaction. Returns notes."""
        stored = await self._load(name)
        given, notes = await read(stored)
        entries, outlasted = {entry.run: entry for entry in given}, list[str]()

        def change(text: str) -> tuple[str, int]:
            before = RunRecord.model_validate_json(text)
            after, kept = enter(before, entries[before.run])
            outlasted.extend(f"run {before.run}'s {column}" for column in kept)
            return after.model_dump_json(
                exclude_defaults=True
            ), after.is_measured - before.is_measured

        write = partial(studies.change_runs, study_id=stored.id, numbers=entries, change=change)
        if not await self._store.write(write):
            raise _no_such_study(name)
        return notes + [
            f"Corrected since the sheet was taken, and kept so: {listed(outlasted)}. "
            "To put an old value back, send it alone as JSON."
        ] * bool(outlasted)

    async def add_round(self, name: str, request: RoundSpec) -> None:
        await self._replan(name, jobs.add_round, request, request.round is not None)

    async def change(self, name: str, request: StudyChange) -> None:
        await self._replan(name, jobs.change, request, True)

    async def _replan(
        self,
        name: str,
        job: Callable[[StoredStudy, Any], NewRuns | None],
        request: StudyChange,
        is_repeatable: bool,
    ) -> None:
        """The study is not locked during the job, which starts again if the plan has changed."""
        for _ in range(_TRIES):
            seen = await self._load(name)
            more = await self._workers.run(job, seen, request, time_limit=LONGEST_JOB)
            if more is None or await self._store.write(
                partial(studies.extend, seen=seen, more=more), is_repeatable
            ):
                return
        raise Unavailable("The study's plan keeps being changed by others; retry shortly.")

    async def _load(self, name: str) -> StoredStudy:
        if (stored := await self._store.read(partial(studies.load, name=name))) is None:
            raise _no_such_study(name)
        return stored


def _no_such_study(name: str) -> NotFound:
    return NotFound(f"name: there is no study {quoted(name)}.")
