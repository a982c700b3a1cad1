"""Erasing a unit's personal data from every session, in steps too short to delay decisions."""

from functools import partial

from app.errors import NotFound
from app.store import catalog
from app.store.operation import LockedSession, Operation, no_such_session
from app.store.store import Store
from bandit.session.intake import Mentions

_STEP = 200  # decisions


async def forget(store: Store, unit: str) -> None:
    """Erase a unit's name, attributes and context from every session's log.

    When this returns, neither the database nor SQLite's files hold them.
    """
    while await store.with_disk_reserve(partial(_forget_some, store, unit)):
        pass
    await store.clear_files()


async def _forget_some(store: Store, unit: str) -> bool:
    """Erase a unit from one batch of its decisions, and return whether it may have more."""
    found = await store.read(partial(catalog.decisions_of, unit=unit, limit=_STEP))
    has_more = sum(map(len, found.values())) == _STEP
    for (session_id, name), numbers in found.items():
        if name is None:  # a deleted session, whose log has not been cleared away yet
            await store.write(partial(catalog.drop, session_id=session_id, numbers=numbers))
            continue
        action = partial(_forget_in, unit=unit, session_id=session_id, numbers=numbers)
        try:
            await store.writer.submit(Operation(name, action, Mentions(numbers), len(numbers)))
        except NotFound:
            has_more = True
    return has_more


def _forget_in(locked: LockedSession, unit: str, session_id: int, numbers: list[int]) -> None:
    if locked.id != session_id:
        raise no_such_session(locked.session.name)  # it was deleted, and made anew
    found = locked.session.log.by_number(numbers)
    locked.session.forget(unit, [found[number] for number in numbers])
