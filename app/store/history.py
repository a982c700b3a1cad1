"""Snapshots of each arm's totals, for charts over time.

They come further apart as a session grows, so a million decisions leave some hundreds of them.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from sqlalchemy import Connection, select

from app.store.bulk import Writes, bulk_insert
from app.store.state import StoredSession
from app.store.tables import number_key, snapshots
from bandit.arms.arm_set import MOST_COMPARED_ARMS
from bandit.inference.contrast import Contrast, Interval
from bandit.packing import pack, unpack
from bandit.report.figures import effects
from bandit.session.session import Session

_GROWTH, _LEAST_STEP = 1.02, 10
# Lifts cost far more than totals, and the first ones say nothing.
_LIFTS_EVERY = 2
_FEWEST_FOR_LIFTS = 200
_ADD = bulk_insert(snapshots, ("key", "snapshot"))


def snapshot_of(session: Session, now: float, has_lifts: bool = True) -> dict[str, Any] | None:
    """Return each arm's pulls, observations and mean so far, as one point of a session's history.

    With `has_lifts`, each arm's comparison with the control is included. A session with many arms
    gets only its active ones, listed under `arms`. Return None if even the active arms are too
    many.
    """
    arms = session.experiment.arms
    if not arms.are_few:
        return None
    is_whole = len(arms) <= MOST_COMPARED_ARMS
    among = np.arange(len(arms)) if is_whole else arms.live
    counts, means = session.experiment.evidence.means(among)
    return {
        "time": now,
        "pulls": arms.pulls[among].tolist(),
        "observed": session.experiment.evidence.tally.count[among].tolist(),
        "means": np.where(counts > 0, means, np.nan).tolist(),
        **({} if is_whole else {"arms": among.tolist()}),
        **(_lifts(session, among.tolist()) if has_lifts else {}),
    }


def _lifts(session: Session, arms: list[int]) -> dict[str, Any]:
    judge, control = session.experiment.judge(), session.experiment.settings.control
    contrasts = (None if arm == control else judge.contrast(arm, control) for arm in arms)
    return {"control": control, "contrasts": [each and [*map(list, each)] for each in contrasts]}


def arms_in(snapshot: dict[str, Any]) -> list[int]:
    """Return the indices of the arms that a snapshot covers."""
    arms: list[int] = snapshot.get("arms") or list(range(len(snapshot["pulls"])))
    return arms


def for_arms(snapshot: dict[str, Any], arms: list[int], control: int) -> dict[str, Any]:
    """Return a stored snapshot as the API shows it, with entries for the given arms only.

    Arms that were added after the snapshot are left out. Differences and lifts are included only if
    they were taken against this `control`.
    """
    places = {arm: place for place, arm in enumerate(arms_in(snapshot))}
    wanted = [places.get(arm) for arm in arms if arm <= max(places)]
    columns = {
        column: [missing if place is None else snapshot[column][place] for place in wanted]
        for column, missing in (("pulls", 0), ("observed", 0), ("means", None))
    }
    if snapshot.get("control") == control:
        stored = (None if place is None else snapshot["contrasts"][place] for place in wanted)
        rows = [effects(each and Contrast(*map(Interval._make, each))) for each in stored]
        columns |= {f"{name}s": [row[name] for row in rows] for name in ("difference", "lift")}
    return {"time": snapshot["time"], **columns}


def snapshot_writes(changed: Sequence[StoredSession], now: float) -> Writes:
    """Return the writes that add a snapshot for each changed session that is due for one."""
    return [(_ADD, [row for stored in changed if (row := _row_if_due(stored, now))])]


def _next_due(events: int) -> float:
    """Return the event count at which the next snapshot is due, given the count at the last one.

    Events are decisions and counted rewards. The gap is 2% of the count plus 10, or in a young
    session, whose means are mostly noise, 4·√count up to 100 if that is more.
    """
    return events and max(events * _GROWTH + _LEAST_STEP, events + min(4 * math.sqrt(events), 100))


def _row_if_due(stored: StoredSession, now: float) -> tuple[int, bytes] | None:
    ledger, header = stored.session.ledger, stored.header
    events = ledger.made + ledger.counted + ledger.outside
    if events < _next_due(header.snapshot_events):
        return None
    has_lifts = ledger.counted >= _FEWEST_FOR_LIFTS and not header.snapshots % _LIFTS_EVERY
    snapshot = snapshot_of(stored.session, now, has_lifts)
    if snapshot is None or not events:
        return None
    header.snapshots += 1
    header.snapshot_events = events
    return number_key(stored.id, header.snapshots), pack(snapshot)


def read(connection: Connection, session_id: int) -> list[dict[str, Any]]:
    """Return all of a session's stored snapshots, the oldest first."""
    key = snapshots.c.key
    query = (
        select(snapshots.c.snapshot)
        .where(key >= number_key(session_id, 0), key < number_key(session_id + 1, 0))
        .order_by(key)
    )
    return [unpack(packed) for packed in connection.scalars(query)]
