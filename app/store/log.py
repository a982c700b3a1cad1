"""The sessions' logs within one transaction: read in bulk, changed in memory, written in bulk."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import BindParameter, Connection, Select, bindparam, insert, select, update

from app.store.rows import from_row, to_row
from app.store.tables import (
    decisions,
    number_key,
    receipts,
    split_text_key,
    text_key,
)
from bandit.ledger.intake import Mentions
from bandit.ledger.log import Decision, Receipt

_KEYS: BindParameter[Any] = bindparam("keys", expanding=True)
_BY_NUMBER = select(decisions).where(decisions.c.key.in_(_KEYS))
_BY_UNIT = select(decisions).where(decisions.c.unit.in_(_KEYS))
_RECEIPTS = select(receipts).where(receipts.c.key.in_(_KEYS))
_ADD_DECISION = insert(decisions)
_ANSWER = update(decisions).where(decisions.c.key == bindparam("changed"))
_ADD_RECEIPT = insert(receipts)
_COLUMNS = decisions.c.keys()
_KEYS_PER_QUERY = 5000


class SessionLog:
    """Implements `bandit.ledger.log.Log`. A None in a lookup says that there is no such row."""

    def __init__(self, logs: "Logs", session: int) -> None:
        self._logs = logs
        self.session = session
        self.numbered: dict[int, Decision | None] = {}
        self.latest: dict[str, Decision | None] = {}
        self.receipted: dict[str, Receipt | None] = {}
        self.added: dict[int, Decision] = {}
        self.changed: dict[int, Decision] = {}
        self.added_receipts: dict[str, Receipt] = {}

    def add(self, decisions: Collection[Decision]) -> None:
        for decision in decisions:
            self.numbered[decision.number] = self.added[decision.number] = decision
            if decision.unit is not None:
                self.latest[decision.unit] = decision

    def mark_changed(self, decision: Decision) -> None:
        if decision.number not in self.added:
            self.changed[decision.number] = decision

    def by_number(self, numbers: Collection[int]) -> Mapping[int, Decision | None]:
        if unknown := [number for number in numbers if number not in self.numbered]:
            self._logs.fetch([(self, Mentions(numbers=unknown))])
        return self.numbered

    def latest_by_unit(self, units: Collection[str]) -> Mapping[str, Decision | None]:
        if unknown := [unit for unit in units if unit not in self.latest]:
            self._logs.fetch([(self, Mentions(units=unknown))])
        return self.latest

    def receipts(self, ids: Collection[str]) -> Mapping[str, Receipt | None]:
        if unknown := [name for name in ids if name not in self.receipted]:
            self._logs.fetch([(self, Mentions(ids=unknown))])
        return self.receipted

    def add_receipt(self, observation_id: str, receipt: Receipt) -> None:
        self.receipted[observation_id] = self.added_receipts[observation_id] = receipt


class Logs:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._logs: dict[int, SessionLog] = {}

    def open(self, session: int) -> SessionLog:
        self._logs[session] = log = SessionLog(self, session)
        return log

    def fetch(self, wanted: Iterable[tuple[SessionLog, Mentions]]) -> None:
        """One query for each kind of lookup, however many sessions ask."""
        numbers, units, ids = [], [], []
        for log, mentions in wanted:
            for number in mentions.numbers:
                if number not in log.numbered:
                    log.numbered[number] = None
                    numbers.append(number_key(log.session, number))
            for unit in mentions.units:
                if unit not in log.latest:
                    log.latest[unit] = None
                    units.append(text_key(log.session, unit))
            for name in mentions.ids:
                log.receipted.setdefault(name)
                ids.append(text_key(log.session, name))
        for row in self._select(_BY_NUMBER, numbers):
            session, decision = from_row(row)
            self._logs[session].numbered[decision.number] = decision
        for row in self._select(_BY_UNIT, units):
            session, decision = from_row(row)
            log = self._logs[session]
            decision = log.numbered[decision.number] = log.numbered.get(decision.number) or decision
            assert decision.unit is not None
            latest = log.latest[decision.unit]
            if latest is None or latest.number < decision.number:
                log.latest[decision.unit] = decision
        for key, fingerprint, number in self._select(_RECEIPTS, ids):
            session, name = split_text_key(key)
            self._logs[session].receipted[name] = Receipt(fingerprint, number)

    def flush(self) -> None:
        logs = self._logs.values()
        added = [
            dict(zip(_COLUMNS, to_row(log.session, decision), strict=True))
            for log in logs
            for decision in log.added.values()
        ]
        changed = [
            {
                "changed": number_key(log.session, number),
                "answer": int(decision.answer),
                "reward": decision.reward,
            }
            for log in logs
            for number, decision in log.changed.items()
        ]
        added_receipts = [
            {"key": text_key(log.session, name), **receipt._asdict()}
            for log in logs
            for name, receipt in log.added_receipts.items()
        ]
        writes = (_ADD_DECISION, added), (_ANSWER, changed), (_ADD_RECEIPT, added_receipts)
        for statement, rows in writes:
            if rows:
                self._connection.execute(statement, rows)

    def _select(
        self, query: Select[*tuple[Any, ...]], keys: Sequence[object]
    ) -> Iterator[Sequence[Any]]:
        for start in range(0, len(keys), _KEYS_PER_QUERY):
            some = keys[start : start + _KEYS_PER_QUERY]
            yield from self._connection.execute(query, {"keys": some}).all()
