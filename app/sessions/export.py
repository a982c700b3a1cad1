"""Exporting a session's decision log as CSV, a page at a time."""

import csv
import io
import json
from collections import deque
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

import numpy as np
import orjson
from sqlalchemy import Connection

from app.sessions.upkeep import when_caught_up
from app.store.operation import LockedSession, Operation, no_such_session
from app.store.rows import read_decisions
from app.store.store import Store
from bandit.arms.arm_set import MOST_COMPARED_ARMS, Arms
from bandit.arms.choice import Propensities
from bandit.outcomes.outcome import REWARD
from bandit.session.log import Answer, Decision, Reply
from solvers.numerics.arrays import Floats
from solvers.tables.escaping import escape_cell

_ROWS_PER_PAGE = 500
_STATUSES = {
    Reply.REWARD: "observed",
    Reply.LATE_REWARD: "late",
    Reply.IGNORED: "ignored",
    Reply.CANCEL: "cancelled",
    Reply.LATE_CANCEL: "cancelled",
}


class _OutcomeColumn(NamedTuple):
    """The column for the reward or a metric in a CSV export of the decision log.

    It holds that outcome's settings as they were when the export began.
    """

    name: str | None
    first: int
    counted: int
    default: float | None
    least: float  # a lower value counts as this

    def value(self, decision: Decision, answer: Answer) -> float | None:
        """Return a decision's reward or metric value for the export, or None for an empty cell.

        A decision that got no value has the default, once it has been counted in the results.
        """
        is_counted = self.first < decision.number <= self.counted and not answer.excluded
        value = answer.value(self.default if is_counted else None)
        return None if value is None else max(value, self.least)


class _EligibleColumn:
    """Builds the export's column that lists the arms which were eligible for each decision.

    It keeps state from row to row, so it must be given the decisions in order.
    """

    def __init__(self, arms: Arms) -> None:
        self._names, (first, switches) = list(arms.names), arms.switches()
        self._active, self._switches = set(range(first)), deque(switches)
        self._active_names: list[str] | None = None
        self._latest: list[str] = []
        self._taken, self._cell = "", ""

    def cell(self, decision: Decision) -> str:
        """Return the eligible arms' names as JSON, or "" if they are all the session's arms."""
        choice = decision.choice
        if (offered := self._offered(decision)) is not self._latest:
            is_all = not choice.candidate and len(offered) == len(self._names)
            self._latest, self._cell = offered, "" if is_all else orjson.dumps(offered).decode()
        self._taken = choice.candidate[0] if choice.candidate else self._names[choice.arm]
        return self._cell

    def _offered(self, decision: Decision) -> list[str]:
        choice, offered = decision.choice, decision.offered
        if choice.slot > 1:
            return [name for name in self._latest if name != self._taken]
        if isinstance(offered, list):
            return offered or self._latest
        if offered is not None or choice.propensities:
            arms = choice.propensities.arms if offered is None and choice.propensities else offered
            return [self._names[arm] for arm in np.asarray(arms).tolist()]
        while self._switches and self._switches[0][0] <= choice.serial:
            self._active ^= {self._switches.popleft()[1]}
            self._active_names = None
        self._active_names = self._active_names or [self._names[at] for at in sorted(self._active)]
        return self._active_names


@dataclass(frozen=True)
class _Export:
    """A CSV export of a session as it stood when the export began, without later decisions."""

    name: str
    session_id: int
    made: int
    arms: Sequence[str]  # none in a session of candidates
    context_size: int
    attributes: Sequence[str]
    outcomes: Sequence[_OutcomeColumn]
    has_slots: bool
    vectors: Floats  # by arm. In a session of candidates, only their width counts
    eligible: _EligibleColumn | None  # unless every decision could have had every arm

    @property
    def _has_more_arms(self) -> bool:
        """Whether there are too many arms for each to have its own column of probabilities."""
        return len(self.arms) > MOST_COMPARED_ARMS

    def header(self) -> bytes:
        first = ["decision", "time", "unit", "arm", "probability", "reward", "status", "counted"]
        shares = [f"p_{arm}" for arm in self.arms[:MOST_COMPARED_ARMS]]
        contexts = [f"context_{i}" for i in range(self.context_size)]
        own = [f"attribute_{name}" for name in self.attributes]
        own += [f"metric_{name}" for name, *_ in self.outcomes[1:]]
        own += ["slot"] if self.has_slots else []
        own += ["eligible"] if self.eligible else []
        own += [f"vector_{i}" for i in range(self.vectors.shape[1])]
        own += ["split"] if self._has_more_arms else []
        return _as_csv([first + shares + contexts + own])

    def page(self, connection: Connection, first: int) -> bytes:
        """Return the CSV rows of one page of decisions, from number `first` on."""
        numbers = range(first, min(first + _ROWS_PER_PAGE, self.made + 1))
        decisions = read_decisions(connection, self.session_id, numbers)
        if len(decisions) < len(numbers):
            # Deleted meanwhile. A broken download is better than one that looks whole.
            raise no_such_session(self.name)
        return _as_csv(map(self._row, decisions))

    def _row(self, decision: Decision) -> list[object]:
        choice, answer = decision.choice, decision.answers[REWARD]
        features = choice.features
        is_counted = decision.number <= self.outcomes[REWARD].counted
        reward, *metrics = (
            column.value(decision, decision.answers[at]) for at, column in enumerate(self.outcomes)
        )
        name, vector = choice.candidate or (
            self.arms[choice.arm],
            self.vectors[choice.arm].tobytes(),
        )
        traits = map((decision.traits or {}).get, self.attributes)
        return [
            decision.id,
            datetime.fromtimestamp(decision.time, UTC).isoformat(timespec="milliseconds"),
            None if decision.unit is None else escape_cell(decision.unit),
            escape_cell(name),
            choice.probability,
            reward,
            self._status(answer, is_counted),
            "true" if is_counted and not (choice.concluded or answer.excluded) else "false",
            *self._shares(choice.propensities),
            *(
                [None] * self.context_size
                if features is None
                else features[: self.context_size].tolist()
            ),
            *(escape_cell(each) if isinstance(each, str) else each for each in traits),
            *metrics,
            *([choice.slot or None] if self.has_slots else []),
            *([self.eligible.cell(decision)] if self.eligible else []),
            *np.frombuffer(vector).tolist(),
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

    def _status(self, answer: Answer, is_counted: bool) -> str:
        if answer.reply is not Reply.NONE:
            return _STATUSES[answer.reply]
        if not (is_counted or answer.excluded):
            return "open"
        return (
            "expired" if answer.excluded or self.outcomes[REWARD].default is None else "defaulted"
        )


async def export_log(store: Store, name: str) -> AsyncIterator[bytes]:
    """Return a stream of a session's whole decision log as CSV.

    An unknown session raises `NotFound` here, before the first byte is sent.
    """

    def begin(locked: LockedSession) -> _Export:
        session, experiment = locked.session, locked.session.experiment
        arms = experiment.arms
        vectors = np.zeros((0, arms.vector_size)) if arms.are_candidates else arms.vectors
        return _Export(
            name,
            locked.id,
            experiment.decisions,
            [] if arms.are_candidates else list(arms.names),
            session.spec.context_size or 0,
            list(session.spec.attributes),
            [
                _OutcomeColumn(
                    each.name, each.first, each.counted, each.spec.default, each.family.low
                )
                for each in experiment.outcomes
            ],
            arms.have_slots,
            vectors[:, :0] if session.spec.factors else vectors,
            _EligibleColumn(arms) if arms.were_narrowed or arms.switches()[1] else None,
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
