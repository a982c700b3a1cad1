"""A session of stored format 2, in which the reward and the metrics were kept apart, as today's."""

import struct
from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection

from app.store.rows import read_decisions
from bandit.arms.choice import Settled
from bandit.records import Record
from bandit.session.ledger import Ledger
from bandit.session.log import Decision
from bandit.session.session import Session

_ROWS_PER_PAGE = 2000
# What some of today's keys were called, wherever they are in the record.
_OLD_KEYS = {
    "serving": "serve",
    "options": "policy",
    "segment_lines": "segments",
    "rows": "count_total_blocks",
    "points": "arms_times_counts",
    "unapplied_fade": "fade",
    "mark": "stage",
}


def upgrade(connection: Connection, session_id: int, session: Session, old: Record) -> None:
    """Restore `session`, which is new, from its old record and its log."""
    restore(session, old)
    experiment, held = session.experiment, old["experiment"]
    for ledger in session.ledgers:
        for page in pages(connection, session_id, range(ledger.counted + 1, ledger.made + 1)):
            for decision in page:
                ledger.note_received(decision, 1)

    # The log has all that was waiting to be summed.
    for ledger, metric in zip(session.ledgers[1:], held["metrics"].values(), strict=True):
        waiting = _waiting(connection, session_id, ledger, metric["held"])
        ledger.outcome.counted -= len(waiting)
        ledger.outcome.hold(waiting)
    if (segments := experiment.evidence.segments) is not None:
        lines = held["comparison"]["segments"]["held"]
        segments.hold(_waiting(connection, session_id, session.ledger, lines))


def restore(session: Session, old: Record) -> None:
    """Restore all that carries over as it is. What `old` lacks is as in a new session."""
    held = old["experiment"]
    policy, settings = held["policy"], held["settings"]
    reward = {
        **held,
        "window": settings["window"],
        "comparison": {**held.get("comparison", {}), "updates": held["arms"]["counted"]},
    }
    experiment = {
        **held,
        "guardrails": held.get("watch", {}),
        "policy": {"model": policy.get("model", policy), "splits": policy.get("splits", {})},
        "outcomes": dict(enumerate(map(_outcome, [reward, *held.get("metrics", {}).values()]))),
    }
    ledgers = dict(enumerate([old["ledger"], *old.get("metric_ledgers", {}).values()]))
    moved = {**old, "experiment": experiment, "clock": old["ledger"], "ledgers": ledgers}

    blank = Session(session.spec)
    blank.experiment.arms.restore(held["arms"])
    for outcome in blank.experiment.outcomes:
        outcome.make_room()
    session.restore(_filled(blank.record(), moved))


def _outcome(old: Record) -> Record:
    changeable = old.keys() & {"window", "goal", "tolerance", "absolute_tolerance"}
    return {
        **old,
        "evidence": {**old["arms"], **old["comparison"]},
        "counted": old["settled"],
        "changes": {name: old[name] for name in changeable},
    }


def _filled(blank: Any, old: Any) -> Any:
    """Return the keys of a blank record, with the old record's values where it has them."""
    if not (isinstance(blank, dict) and blank and isinstance(old, dict)):
        return old
    keys = {key: key if key in old else _OLD_KEYS.get(key) for key in blank}
    return {
        key: _filled(blank[key], old[at]) if at in old else blank[key] for key, at in keys.items()
    }


def pages(connection: Connection, session_id: int, numbers: range) -> Iterator[list[Decision]]:
    """Read these decisions, a page at a time."""
    for first in range(0, len(numbers), _ROWS_PER_PAGE):
        yield read_decisions(connection, session_id, numbers[first : first + _ROWS_PER_PAGE])


def _waiting(
    connection: Connection, session_id: int, ledger: Ledger, held: Record
) -> list[Settled]:
    """Return the counted decisions from the first that was held on. Its serial began its line."""
    if not held["lines"]:
        return []
    (serial,) = struct.unpack_from("<q", held["lines"])
    found = pages(connection, session_id, range(serial + 1, ledger.counted + 1))
    return [(each.choice, ledger.value(each)) for page in found for each in page]
