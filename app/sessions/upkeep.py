"""Background work: counting decisions whose reward window has ended, and purging deleted logs."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from app.errors import NotFound, Unavailable
from app.store import catalog
from app.store.database import DatabaseUnavailable
from app.store.operation import LockedSession, Operation
from app.store.store import Store
from app.store.writer import Writer

T = TypeVar("T")

log = logging.getLogger("nextarm.upkeep")

# The decisions of a backlog that one transaction counts, so that other requests get their turn.
STEP = 1000
_SWEEP_SECONDS = 1.0
_RETRY_SECONDS = 10.0
_SESSIONS_PER_SWEEP = 20
_BEHIND: Any = object()


def advance(locked: LockedSession) -> bool:
    """Add one batch of a session's finished decisions to its results. Return whether more are due.

    A decision is finished once it has its reward, or its time to receive one has run out.
    """
    return locked.session.advance(locked.now, STEP)


async def when_caught_up(writer: Writer, operation: Operation[T]) -> T:
    """Bring a session's results up to date, then run an operation on it and return the result.

    Finished decisions that are not yet counted are counted first, a batch in each transaction.
    """

    def action(locked: LockedSession) -> T:
        result: T = _BEHIND if advance(locked) else operation.action(locked)
        return result

    attempt = Operation(operation.name, action, *operation[2:])
    while (result := await writer.submit(attempt)) is _BEHIND:
        attempt = attempt._replace(size=max(operation.size, STEP))
    return result


async def sweep_for_ever(store: Store) -> None:
    """Do the sessions' background work as it falls due, looking every second until cancelled."""
    retry_at: dict[int, float] = {}
    while True:
        try:
            has_more = await _sweep(store, retry_at)
        except Unavailable:
            has_more = False
        except Exception:
            log.exception("The sweep failed.")
            has_more = False
        await asyncio.sleep(0.005 if has_more else _SWEEP_SECONDS)


async def _sweep(store: Store, retry_at: dict[int, float]) -> bool:
    """Do one step of background work for each session that has some. Return whether more is due.

    A session that fails is skipped until its time in `retry_at`, so it holds up no other.
    """
    now = time.monotonic()
    resting = [session_id for session_id, when in retry_at.items() if when > now]
    find = partial(catalog.due, now=store.clock(), limit=_SESSIONS_PER_SWEEP, excluded=resting)
    due = await store.read(find)
    has_more = len(due) == _SESSIONS_PER_SWEEP
    if all(name is not None for _, name in due):
        store.top_up_disk_reserve()
    for session_id, name in due:
        try:
            if name is None:
                purge = partial(catalog.purge, session_id=session_id)
                await store.with_disk_reserve(partial(store.write, purge))
                has_more = True
            else:
                with suppress(NotFound):
                    has_more |= await store.writer.submit(Operation(name, advance, size=STEP))
        except DatabaseUnavailable:
            raise
        except Exception:
            if session_id not in retry_at:
                log.exception("Session %r cannot count its decisions.", name)
            retry_at[session_id] = now + _RETRY_SECONDS
        else:
            retry_at.pop(session_id, None)
    return has_more
