"""A decision as a row of the log."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgpack
import numpy as np
from sqlalchemy import Connection, select

from app.store.tables import decisions, number_key, split_number_key, split_text_key, text_key
from bandit.arms.choice import Choice
from bandit.arms.split import Split
from bandit.session.log import Answer, Decision, Wanted

_ANSWERS = tuple(Answer)

# Those that an answer changes, those that forgetting does, and all; as the tuples here have them.
ANSWER_COLUMNS = ("answer", "reward", "inherited", "reopened", "metrics")
PERSONAL_COLUMNS = ("unit", "context", "mark", "visitor")
COLUMNS = (
    *("key", "token", "time", "arm", "probability", "even_share", "offered", "propensities"),
    *("concluded", "previous", *PERSONAL_COLUMNS, *ANSWER_COLUMNS),
)


def to_row(session: int, decision: Decision) -> tuple[Any, ...]:
    arm, probability, even_share, split, _, _, _, concluded, serial = decision.choice
    return (
        *(number_key(session, serial + 1), decision.token, decision.time),
        *(arm, probability, even_share, *(_pack_split(split) if split else (None, None))),
        *(concluded, decision.previous, *personal_part(session, decision), *answer_of(decision)),
    )


def personal_part(session: int, decision: Decision) -> tuple[Any, ...]:
    choice, traits = decision.choice, decision.traits
    unit = None if decision.unit is None else text_key(session, decision.unit)
    visitor = msgpack.packb((traits, choice.segments)) if traits or choice.segments else None
    return unit, choice.context, choice.mark, visitor


def answer_of(decision: Decision) -> tuple[Any, ...]:
    metrics = decision.metrics and [
        (metric, int(view.answer), view.reward, view.inherited, view.reopened)
        for metric, view in decision.metrics.items()
        if view.answer or view.reopened
    ]
    packed = msgpack.packb(metrics) if metrics else None
    return int(decision.answer), decision.reward, decision.inherited, decision.reopened, packed


def from_row(row: Sequence[Any]) -> tuple[int, Decision]:
    """The session's id, and the decision."""
    key, token, time, arm, probability, even_share, offered, propensities, concluded = row[:9]
    previous, unit, context, mark, visitor, answer, reward, inherited, reopened, metrics = row[9:]
    session, number = split_number_key(key)
    split = _unpack_split(offered, propensities) if propensities else None
    traits, segments = msgpack.unpackb(visitor, use_list=False) if visitor else (None, ())
    choice = Choice(
        arm, probability, even_share, split, context, segments, mark, bool(concluded), number - 1
    )
    unit = None if unit is None else split_text_key(unit)[1]
    decision = Decision(
        token,
        time,
        unit,
        choice,
        _ANSWERS[answer],
        reward,
        previous,
        bool(inherited),
        reopened,
        traits,
    )
    for metric, answer, *rest in msgpack.unpackb(metrics) if metrics else ():
        view = decision.for_metric(metric)
        view.answer, (view.reward, view.inherited, view.reopened) = _ANSWERS[answer], rest
    return session, decision


def read_decisions(connection: Connection, session_id: int, numbers: range) -> list[Decision]:
    key = decisions.c.key
    low, high = number_key(session_id, numbers.start), number_key(session_id, numbers.stop)
    query = select(*decisions.c[COLUMNS]).where(key >= low, key < high).order_by(key)
    return [from_row(row)[1] for row in connection.execute(query).all()]


def read_numbers(
    connection: Connection, session_id: int, numbers: range, wanted: Wanted
) -> list[int]:
    """The database sifts the rows, but for a metric's answers, which it cannot read."""
    key, first = decisions.c.key, number_key(session_id, 0)
    query = select(key - first, decisions.c.metrics).where(
        key >= first + numbers.start, key < first + numbers.stop, decisions.c.arm == wanted.arm
    )
    if wanted.metric is None:
        return list(connection.scalars(query.where(decisions.c.answer.in_(wanted.answers))))

    def answer_in(packed: bytes | None) -> int:
        views = msgpack.unpackb(packed) if packed else ()
        return next((view[1] for view in views if view[0] == wanted.metric), Answer.NONE)

    return [at for at, packed in connection.execute(query) if answer_in(packed) in wanted.answers]


@lru_cache(maxsize=256)
def _pack_split(split: Split) -> tuple[bytes | None, bytes]:
    """Arms 0, 1, … need not be listed."""
    is_first = split.arms[-1] == len(split.arms) - 1
    offered = None if is_first else split.arms.astype("<i4").tobytes()
    return offered, split.shares.astype("<f8").tobytes()


@lru_cache(maxsize=1024)
def _unpack_split(offered: bytes | None, propensities: bytes) -> Split:
    shares = np.frombuffer(propensities, "<f8")
    arms = np.frombuffer(offered, "<i4").astype(np.int64) if offered else np.arange(len(shares))
    return Split(arms, shares)
