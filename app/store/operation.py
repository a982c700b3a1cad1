"""What a request does to a session, and which lane of the writer may do it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from app.errors import NotFound
from bandit.session.intake import Mentions
from bandit.session.session import Session
from solvers.quoting import quoted

T = TypeVar("T")

# Work is counted in decisions of a small session. A transaction of the main lane does this much.
MOST_WORK = 2000
_SMALL_BYTES = 32 * 2**10
_LARGE_BYTES = 2**20
_BYTES_LOADED_PER_DECISION = 2**10


@dataclass(slots=True)
class LockedSession:
    """A session that this transaction holds."""

    id: int
    session: Session
    now: float
    token: int


class Operation(NamedTuple, Generic[T]):
    """`action` may refuse, with a ServiceError or BanditError, only while the session is whole."""

    name: str
    action: Callable[[LockedSession], T]
    mentions: Mentions = Mentions()
    size: int = 1  # in decisions or observations
    # Whether doing it twice is the same as doing it once. It is asked after the action has run.
    is_repeatable: Callable[[], bool] = lambda: True


class TooHeavy(Exception):
    """The operation was not done, as it is too much work for the main lane."""


class SessionBusy(Exception):
    """The operation was not done, and is to be tried again soon."""


def no_such_session(name: str) -> NotFound:
    return NotFound(f"name: there is no session {quoted(name)}.")


def too_heavy(
    operations: Mapping[int, Operation[Any]], sizes: Mapping[str, int], unloaded: Sequence[str]
) -> set[int]:
    """The places of those that do not fit beside the lighter ones. `sizes` are in bytes."""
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
