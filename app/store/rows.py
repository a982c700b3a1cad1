"""A decision as a row of the log."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgpack
import numpy as np
from sqlalchemy import Connection, select

from app.store.tables import decisions, number_key, split_number_key, split_text_key, text_key
from bandit.arms.choice import Choice, Propensities
from bandit.outcomes.outcome import REWARD
from bandit.session.log import Answer, Decision, Reply, Wanted

_REPLIES = tuple(Reply)

# Those that an answer changes, those that forgetting does, and all; as the tuples here have them.
ANSWER_COLUMNS = ("answer", "reward", "inherited", "reopened", "metrics")
PERSONAL_COLUMNS = ("unit", "context", "mark", "visitor")
COLUMNS = (
    *("key", "token", "time", "arm", "probability", "even_share", "offered", "propensities"),
    *("concluded", "previous", *PERSONAL_COLUMNS, *ANSWER_COLUMNS),
)


def to_row(session: int, decision: Decision) -> tuple[Any, ...]:
    arm, probability, even_share, split, _, _, _, concluded, serial, time = decision.choice
    return (
        *(number_key(session, serial + 1), decision.token, time),
        *(arm, probability, even_share, *(_pack_split(split) if split else (None, None))),
        *(concluded, decision.previous, *personal_part(session, decision), *answer_of(decision)),
    )


def personal_part(session: int, decision: Decision) -> tuple[Any, ...]:
    choice, traits = decision.choice, decision.traits
    unit = None if decision.unit is None else text_key(session, decision.unit)
    visitor = msgpack.packb((traits, choice.segments)) if traits or choice.segments else None
    return unit, choice.context, choice.mark, visitor


def answer_of(decision: Decision) -> tuple[Any, ...]:
    """The reward's answer has columns of its own. The metrics', numbered from 0, share one."""
    own = decision.answers[REWARD]
    metrics = len(decision.answers) > 1 and [
        (place - 1, int(each.reply), each.reward, each.inherited, each.reopened)
        for place, each in decision.answers.items()
        if place != REWARD and (each.reply or each.reopened)
    ]
    packed = msgpack.packb(metrics) if metrics else None
    return int(own.reply), own.reward, own.inherited, own.reopened, packed


def from_row(row: Sequence[Any]) -> tuple[int, Decision]:
    """The session's id, and the decision."""
    key, token, time, arm, probability, even_share, offered, propensities, concluded = row[:9]
    previous, unit, context, mark, visitor, answer, reward, inherited, reopened, metrics = row[9:]
    session, number = split_number_key(key)
    split = _unpack_split(offered, propensities) if propensities else None
    traits, segments = msgpack.unpackb(visitor, use_list=False) if visitor else (None, ())
    drawn = arm, probability, even_share, split
    choice = Choice(*drawn, context, segments, mark, bool(concluded), number - 1, time)
    unit = None if unit is None else split_text_key(unit)[1]
    decision = Decision(token, unit, choice, previous, traits)
    decision.answers[REWARD] = Answer(_REPLIES[answer], reward, bool(inherited), reopened)
    for metric, reply, *rest in msgpack.unpackb(metrics) if metrics else ():
        decision.answers[metric + 1] = Answer(_REPLIES[reply], *rest)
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
    if wanted.outcome == REWARD:
        return list(connection.scalars(query.where(decisions.c.answer.in_(wanted.replies))))

    def answer_in(packed: bytes | None) -> int:
        views = msgpack.unpackb(packed) if packed else ()
        return next((view[1] for view in views if view[0] == wanted.outcome - 1), Reply.NONE)

    return [at for at, packed in connection.execute(query) if answer_in(packed) in wanted.replies]


@lru_cache(maxsize=256)
def _pack_split(split: Propensities) -> tuple[bytes | None, bytes]:
    """Arms 0, 1, … need not be listed."""
    is_first = split.arms[-1] == len(split.arms) - 1
    offered = None if is_first else split.arms.astype("<i4").tobytes()
    return offered, split.shares.astype("<f8").tobytes()


@lru_cache(maxsize=1024)
def _unpack_split(offered: bytes | None, propensities: bytes) -> Propensities:
    shares = np.frombuffer(propensities, "<f8")
    arms = np.frombuffer(offered, "<i4").astype(np.int64) if offered else np.arange(len(shares))
    return Propensities(arms, shares)
