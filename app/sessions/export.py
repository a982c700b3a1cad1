"""A session's whole log as CSV, a page at a time."""

import csv
import io
import json
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from sqlalchemy import Connection

from app.sessions.upkeep import when_caught_up
from app.store.operation import Locked, Operation, no_such_session
from app.store.rows import read_decisions
from app.store.store import Store
from bandit.arms.choice import Propensities
from bandit.inference.slots import MOST_COMPARED_ARMS
from bandit.outcomes.outcome import REWARD
from bandit.session.log import Decision, Reply
from solvers.tables.escaping import escape_cell

_ROWS_PER_PAGE = 500
_STATUSES = {
    Reply.REWARD: "observed",
    Reply.LATE_REWARD: "late",
    Reply.IGNORED: "ignored",
    Reply.CANCEL: "cancelled",
    Reply.LATE_CANCEL: "cancelled",
}


@dataclass(frozen=True)
class _Export:
    """The session as it stood when the export began. Later decisions are not in it."""

    name: str
    session_id: int
    made: int
    counted: int
    default: float | None
    arms: Sequence[str]
    context_size: int
    attributes: Sequence[str]
    metrics: Sequence[tuple[str, int, float | None]]  # each one's name, `counted` and default
    least: float  # that a reward counts for

    @property
    def _has_more_arms(self) -> bool:
        """Than can have a column each."""
        return len(self.arms) > MOST_COMPARED_ARMS

    def header(self) -> bytes:
        first = ["decision", "time", "unit", "arm", "probability", "reward", "status", "counted"]
        shares = [f"p_{arm}" for arm in self.arms[:MOST_COMPARED_ARMS]]
        contexts = [f"context_{i}" for i in range(self.context_size)]
        own = [f"attribute_{name}" for name in self.attributes]
        own += [f"metric_{name}" for name, _, _ in self.metrics]
        return _as_csv([first + shares + contexts + own + ["split"] * self._has_more_arms])

    def page(self, connection: Connection, first: int) -> bytes:
        numbers = range(first, min(first + _ROWS_PER_PAGE, self.made + 1))
        decisions = read_decisions(connection, self.session_id, numbers)
        if len(decisions) < len(numbers):
            # Deleted meanwhile. A broken download is better than one that looks whole.
            raise no_such_session(self.name)
        return _as_csv(map(self._row, decisions))

    def _row(self, decision: Decision) -> list[object]:
        choice, is_counted = decision.choice, decision.number <= self.counted
        features, reward = (
            choice.features,
            decision.answers[REWARD].value(self.default if is_counted else None),
        )
        traits = map((decision.traits or {}).get, self.attributes)
        return [
            decision.id,
            datetime.fromtimestamp(decision.time, UTC).isoformat(timespec="milliseconds"),
            None if decision.unit is None else escape_cell(decision.unit),
            escape_cell(self.arms[choice.arm]),
            choice.probability,
            None if reward is None else max(reward, self.least),
            self._status(decision, is_counted),
            "true" if is_counted and not choice.concluded else "false",
            *self._shares(choice.propensities),
            *(
                [None] * self.context_size
                if features is None
                else features[: self.context_size].tolist()
            ),
            *(escape_cell(each) if isinstance(each, str) else each for each in traits),
            *(
                decision.answers[at].value(default if decision.number <= counted else None)
                for at, (_, counted, default) in enumerate(self.metrics, REWARD + 1)
            ),
            *([self._whole_split(choice.propensities)] if self._has_more_arms else []),
        ]

    def _shares(self, split: Propensities | None) -> list[float | None]:
        arms = range(min(len(self.arms), MOST_COMPARED_ARMS))
        return [split.probabilities.get(arm, 0.0) if split else None for arm in arms]

    def _whole_split(self, split: Propensities | None) -> str | None:
        if split is None:
            return None
        named = {self.arms[arm]: share for arm, share in split.probabilities.items()}
        return json.dumps(named, ensure_ascii=False)

    def _status(self, decision: Decision, is_counted: bool) -> str:
        if (reply := decision.answers[REWARD].reply) is not Reply.NONE:
            return _STATUSES[reply]
        if not is_counted:
            return "open"
        return "expired" if self.default is None else "defaulted"


async def export_log(store: Store, name: str) -> AsyncIterator[bytes]:
    """An unknown session is refused here, before the first byte is sent."""

    def begin(locked: Locked) -> _Export:
        session, ledger = locked.session, locked.session.ledger
        named = zip(session.spec.metrics, session.ledgers[1:], strict=True)
        return _Export(
            name,
            locked.id,
            ledger.made,
            ledger.counted,
            ledger.default,
            list(ledger.experiment.names),
            session.spec.context_size or 0,
            list(session.spec.attributes),
            [(metric, own.counted, own.default) for metric, own in named],
            ledger.family.low,
        )

    export = await when_caught_up(store.writer, Operation(name, begin))

    async def pages() -> AsyncIterator[bytes]:
        yield export.header()
        for first in range(1, export.made + 1, _ROWS_PER_PAGE):
            yield await store.read(partial(export.page, first=first))

    return pages()


def _as_csv(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()
