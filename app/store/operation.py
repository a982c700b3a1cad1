"""Defines `Operation`, one request's work on a session, and decides which operations are heavy.

The writer runs heavy operations in a separate thread, so that they do not delay quick ones.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from app.errors import NotFound
from bandit.session.intake import Mentions
from bandit.session.session import Session
from solvers.quoting import quoted

T = TypeVar("T")

# The most work in one transaction of the fast thread. One decision of a small session counts as 1.
MOST_WORK = 2000
_SMALL_BYTES = 32 * 2**10
_LARGE_BYTES = 2**20
_BYTES_LOADED_PER_DECISION = 2**10


@dataclass(slots=True)
class LockedSession:
    """A loaded session that the current transaction may change, as an operation receives it.

    `now` is the transaction's time, and `token` the random part of the ids of its decisions.
    """

    id: int
    session: Session
    now: float
    token: int


class Operation(NamedTuple, Generic[T]):
    """A function to run on the named session within a transaction, with hints for the writer.

    `action` may refuse the request by raising a ServiceError or BanditError. It must then leave the
    session consistent, because the transaction still commits, for the sake of the other operations.
    """

    name: str
    action: Callable[[LockedSession], T]
    mentions: Mentions = Mentions()  # the rows of the log to fetch beforehand
    size: int = 1  # in decisions or observations
    # Whether doing it twice is the same as doing it once. It is asked after the action has run.
    is_repeatable: Callable[[], bool] = lambda: True


class TooHeavy(Exception):
    """Raised when an operation is too much work for the writer's fast thread.

    The writer then runs it in the slow thread, where it delays no quick request.
    """


class SessionBusy(Exception):
    """Raised when an operation cannot run on its session now, and the writer should retry it soon.

    Either another server has locked or changed the session, or the session has used up its time in
    this transaction.
    """


def no_such_session(name: str) -> NotFound:
    """Return the error for a session name that does not exist."""
    return NotFound(f"name: there is no session {quoted(name)}.")


def too_heavy(
    operations: Mapping[int, Operation[Any]], sizes: Mapping[str, int], unloaded: Sequence[str]
) -> set[int]:
    """Return the keys of the operations that exceed the work limit of one quick transaction.

    The lightest operations are admitted first. Work grows with an operation's size and with its
    session's size in bytes (`sizes`). Sessions in `unloaded` add the cost of loading them.
    """
    loading = {name: sizes[name] / _BYTES_LOADED_PER_DECISION for name in unloaded}
    work = {
        place: each.size * max(1.0, sizes[each.name] / _SMALL_BYTES)
        for place, each in operations.items()
        if sizes[each.name] <= _LARGE_BYTES
    }
    heavy, room = operations.keys() - work.keys(), float(MOST_WORK)
    if sum(work.values()) + sum(loading.values()) <= room:
        return heavy
    for place in sorted(work, key=lambda at: work[at] + loading.get(operations[at].name, 0)):
        name = operations[place].name
        if (needed := work[place] + loading.get(name, 0)) > room:
            heavy.add(place)
        else:
            room, loading[name] = room - needed, 0
    return heavy
