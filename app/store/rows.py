"""Converting decisions to and from rows of the `decisions` table, and reading ranges of them."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgpack
import numpy as np
from sqlalchemy import Connection, select

from app.store.tables import decisions, number_key, split_number_key, unit_in, unit_key
from bandit.arms.choice import Choice, Propensities
from bandit.arms.offer import Candidate, Offered
from bandit.outcomes.outcome import REWARD
from bandit.session.log import Answer, Decision, Reply, Wanted

_REPLIES = tuple(Reply)

# The columns in the order in which `answer_of`, `personal_part` and `to_row` give their values.
ANSWER_COLUMNS = ("answer", "reward", "inherited", "reopened", "parts", "excluded", "metrics")
PERSONAL_COLUMNS = ("unit", "context", "mark", "visitor")
COLUMNS = (
    *("key", "token", "time", "arm", "probability", "even_share", "offered", "propensities"),
    *("concluded", "previous", "by_eligible", "offer", *PERSONAL_COLUMNS, *ANSWER_COLUMNS),
)


def to_row(session: int, decision: Decision) -> tuple[Any, ...]:
    """Return a decision of the session with this id as a row, in the order of `COLUMNS`."""
    choice = decision.choice
    arm, probability, even_share, split, *_, concluded, serial, time = choice
    return (
        *(number_key(session, serial + 1), decision.token, time),
        *(arm, probability, even_share, *(_pack_split(split) if split else (None, None))),
        *(concluded, decision.previous, decision.by_eligible),
        _pack_offer(choice.slot, choice.candidate, decision.offered),
        *(*personal_part(session, decision), *answer_of(decision)),
    )


def personal_part(session: int, decision: Decision) -> tuple[Any, ...]:
    """Return a decision's values for the columns that hold a visitor's personal data.

    These are `PERSONAL_COLUMNS`, which are rewritten when the visitor is erased.
    """
    choice, traits = decision.choice, decision.traits
    unit = None if decision.unit is None else unit_key(session, decision.unit)
    visitor = (
        msgpack.packb((traits, choice.segments, choice.numbers))
        if traits or choice.segments
        else None
    )
    return unit, choice.context, choice.mark, visitor


def answer_of(decision: Decision) -> tuple[Any, ...]:
    """Return a decision's values for the columns that record its reward and its metrics.

    These are `ANSWER_COLUMNS`, which are rewritten when an observation arrives. All the metrics are
    packed into the last one.
    """
    own = decision.answers[REWARD]
    metrics = len(decision.answers) > 1 and [
        (place - 1, *_fields(each))
        for place, each in decision.answers.items()
        if place != REWARD and (each.reply or each.reopened or each.excluded)
    ]
    return *_fields(own), msgpack.packb(metrics) if metrics else None


def _fields(answer: Answer) -> tuple[Any, ...]:
    reply = int(answer.reply)
    return reply, answer.reward, answer.inherited, answer.reopened, answer.parts, answer.excluded


def from_row(row: Sequence[Any]) -> tuple[int, Decision]:
    """Return the session's id and the decision that a row of `COLUMNS` holds."""
    key, token, time, arm, probability, even_share, offered, propensities, concluded = row[:9]
    previous, by_eligible, offer, unit, context, mark, visitor = row[9:16]
    reply, reward, inherited, reopened, parts, excluded, metrics = row[16:]
    session, number = split_number_key(key)
    split = _unpack_split(offered, propensities) if propensities else None
    traits, *known = msgpack.unpackb(visitor, use_list=False) if visitor else (None,)
    segments, numbers = (*known, (), ())[:2]  # a row of format 2 has no numbers
    drawn = arm, probability, even_share, split
    slot, candidate, listed = _unpack_offer(offer) if offer else (0, None, None)
    setting = context, segments, numbers, slot, candidate
    choice = Choice._make((*drawn, *setting, mark, bool(concluded), number - 1, time))
    unit = None if unit is None else unit_in(unit)
    decision = Decision(token, unit, choice, traits, previous, bool(by_eligible), listed)
    own = Answer(_REPLIES[reply], reward, bool(inherited), reopened, parts, bool(excluded))
    decision.answers[REWARD] = own
    for metric, reply, *rest in msgpack.unpackb(metrics) if metrics else ():
        decision.answers[metric + 1] = Answer(_REPLIES[reply], *rest)
    return session, decision


def read_decisions(connection: Connection, session_id: int, numbers: range) -> list[Decision]:
    """Return a session's decisions whose numbers are in the range, in order."""
    key = decisions.c.key
    low, high = number_key(session_id, numbers.start), number_key(session_id, numbers.stop)
    query = select(*decisions.c[COLUMNS]).where(key >= low, key < high).order_by(key)
    return [from_row(row)[1] for row in connection.execute(query).all()]


def read_numbers(
    connection: Connection, session_id: int, numbers: range, wanted: Wanted
) -> list[int]:
    """Return the numbers, within a range, of a session's decisions that pass the filter `wanted`.

    A filter on the reward runs in SQL. One on a metric runs in Python, as metrics are stored
    packed.
    """
    key, first = decisions.c.key, number_key(session_id, 0)
    query = select(key - first, decisions.c.metrics).where(
        key >= first + numbers.start, key < first + numbers.stop, decisions.c.arm == wanted.arm
    )
    if wanted.outcome == REWARD:
        is_wanted = decisions.c.answer.in_(wanted.replies) & ~decisions.c.excluded
        return list(connection.scalars(query.where(is_wanted)))

    def is_wanted_in(packed: bytes | None) -> bool:
        entries = msgpack.unpackb(packed) if packed else ()
        answer = Answer(*next((each[1:] for each in entries if each[0] == wanted.outcome - 1), ()))
        return answer.reply in wanted.replies and not answer.excluded

    return [at for at, packed in connection.execute(query) if is_wanted_in(packed)]


@lru_cache(maxsize=256)
def _pack_split(split: Propensities) -> tuple[bytes | None, bytes]:
    """Encode a decision's eligible arms and their probabilities as two byte strings.

    The first is None if the arms are simply 0 to n − 1.
    """
    is_first = split.arms[-1] == len(split.arms) - 1
    offered = None if is_first else split.arms.astype("<i4").tobytes()
    return offered, split.shares.astype("<f8").tobytes()


@lru_cache(maxsize=1024)
def _unpack_split(offered: bytes | None, propensities: bytes) -> Propensities:
    shares = np.frombuffer(propensities, "<f8")
    arms = np.frombuffer(offered, "<i4").astype(np.int64) if offered else np.arange(len(shares))
    return Propensities(arms, shares)


def _pack_offer(slot: int, candidate: Candidate | None, offered: Offered | None) -> bytes | None:
    if not slot and offered is None:
        return None
    listed = offered.astype("<i4").tobytes() if isinstance(offered, np.ndarray) else offered
    return bytes(msgpack.packb((slot, candidate, listed)))


def _unpack_offer(packed: bytes) -> tuple[int, Candidate | None, Offered | None]:
    slot, candidate, listed = msgpack.unpackb(packed)
    if isinstance(listed, bytes):
        listed = np.frombuffer(listed, "<i4").astype(np.int64)
    return slot, candidate and (candidate[0], candidate[1]), listed
