"""Sessions' decision logs within one transaction, which reads and writes their rows in bulk."""

from collections.abc import Callable, Collection, Iterable, Mapping

from sqlalchemy import Connection

from app.store.bulk import BulkLookup, Writes, bulk_insert, bulk_update
from app.store.operation import MOST_WORK, TooHeavy
from app.store.rows import (
    ANSWER_COLUMNS,
    COLUMNS,
    PERSONAL_COLUMNS,
    answer_of,
    from_row,
    personal_part,
    read_numbers,
    to_row,
)
from app.store.tables import (
    decisions,
    number_key,
    receipts,
    split_number_key,
    split_text_key,
    text_key,
    unit_in,
    unit_key,
)
from bandit.session.intake import Mentions
from bandit.session.log import Decision, Receipt, Wanted

MOST_RECENT = 32
_MOST_SCANNED = 20_000  # rows, in one transaction of the writer's fast thread
_ROWS_PER_WORK = 10  # rows that the database can filter for the cost of one decision

_BY_NUMBER = BulkLookup(f"SELECT {', '.join(COLUMNS)} FROM decisions WHERE key IN ({{keys}})")
_LATEST_OF_UNIT = BulkLookup("SELECT max(key) FROM decisions WHERE unit IN ({keys}) GROUP BY unit")
_ARMS_OF_UNITS = (
    "SELECT unit, arm, max(key), count(*) FROM "
    "(SELECT unit, arm, key FROM decisions WHERE unit IN ({{keys}}) {limit}) AS own "
    "GROUP BY unit, arm"
)
_LATEST_OF_ARMS = BulkLookup(_ARMS_OF_UNITS.format(limit=""))
# A result that reaches this limit is too much work for the fast thread, and so is never used.
_LATEST_OF_ARMS_IF_FEW = BulkLookup(
    _ARMS_OF_UNITS.format(limit=f"LIMIT {(MOST_WORK + 1) * _ROWS_PER_WORK}")
)
_RECEIPTS = BulkLookup("SELECT key, fingerprint, number FROM receipts WHERE key IN ({keys})")
_ADD_DECISIONS = bulk_insert(decisions, COLUMNS)
_ANSWER = bulk_update(decisions, ANSWER_COLUMNS)
_FORGET = bulk_update(decisions, PERSONAL_COLUMNS)
_ADD_RECEIPTS = bulk_insert(receipts, ("key", "fingerprint", "number"))


class RecentDecisions:
    """A cache of a session's last few decisions, as they stand in the database.

    A reward often follows its decision within moments, and then needs no query.
    """

    def __init__(self) -> None:
        self.numbered: dict[int, Decision] = {}
        self.latest: dict[str, Decision] = {}  # by unit

    def add(self, decision: Decision) -> None:
        self.numbered[decision.number] = decision
        if decision.unit is not None:
            self.latest[decision.unit] = decision
        if len(self.numbered) > MOST_RECENT:
            oldest = self.numbered.pop(next(iter(self.numbered)))
            if oldest.unit is not None and self.latest.get(oldest.unit) is oldest:
                del self.latest[oldest.unit]


class SessionLog:
    """One session's decision log within a transaction, as a `bandit.session.log.Log`.

    Rows are fetched when first needed, and changes are held in memory until the commit. In the
    dicts that cache rows, a value of None means that the row is known not to exist.
    """

    def __init__(self, logs: "TransactionLogs", session: int, recent: "RecentDecisions") -> None:
        self._logs = logs
        self.session = session
        self.recent = recent
        self.numbered: dict[int, Decision | None] = {}
        self.latest: dict[str, Decision | None] = {}
        self.receipted: dict[str, Receipt | None] = {}
        self.added: dict[int, Decision] = {}
        self.changed: dict[int, Decision] = {}
        self.forgotten: dict[int, Decision] = {}
        self.added_receipts: dict[str, Receipt] = {}
        self._stored_arms: dict[str, dict[int, int]] = {}
        self._expected = 0

    @property
    def has_changes(self) -> bool:
        return bool(self.changed or self.added_receipts)

    def add(self, decisions: Collection[Decision]) -> None:
        for decision in decisions:
            self.numbered[decision.number] = self.added[decision.number] = decision
            if decision.unit is not None:
                self.latest[decision.unit] = decision

    def mark_changed(self, decision: Decision) -> None:
        if decision.number not in self.added:
            self.changed[decision.number] = decision

    def mark_forgotten(self, decision: Decision, unit: str) -> None:
        self.latest[unit], self.forgotten[decision.number] = None, decision
        self.recent.latest.pop(unit, None)
        self._stored_arms[unit] = {}

    def by_number(self, numbers: Collection[int]) -> Mapping[int, Decision | None]:
        if unknown := [number for number in numbers if number not in self.numbered]:
            self._logs.fetch([(self, Mentions(numbers=unknown))])
        return self.numbered

    def latest_by_unit(self, units: Collection[str]) -> Mapping[str, Decision | None]:
        if unknown := [unit for unit in units if unit not in self.latest]:
            self._logs.fetch([(self, Mentions(units=unknown))])
        return self.latest

    def latest_of_arms(self, units: Collection[str]) -> Mapping[str, Mapping[int, int]]:
        if unknown := [unit for unit in units if unit not in self._stored_arms]:
            self.expect(len(unknown))
            stored, rows = self._logs.latest_of_arms(self.session, unknown)
            self.expect(rows // _ROWS_PER_WORK)
            self._stored_arms |= stored
        found = {unit: dict(self._stored_arms[unit]) for unit in units}
        for number, decision in self.added.items():
            if decision.unit is not None and decision.unit in found:
                found[decision.unit][decision.choice.arm] = number
        return found

    def expect(self, work: int) -> None:
        """Add `work` to this session's total in the transaction, and act if it passes `MOST_WORK`.

        Past that limit, the writer's fast thread raises `TooHeavy`, and the slow thread extends the
        transaction's timeout. The limit is per session, so one session's work does not move another
        to the slow thread.
        """
        self._expected += work
        if work and self._expected > MOST_WORK:
            self._logs.begin_long_work()

    def search(self, numbers: range, wanted: Wanted) -> list[int]:
        changed = {**self.changed, **self.added}
        stored = self._logs.scan(self.session, numbers, wanted)
        own = (at for at, decision in changed.items() if at in numbers and wanted.fits(decision))
        return sorted([*own, *(number for number in stored if number not in changed)])

    def receipts(self, ids: Collection[str]) -> Mapping[str, Receipt | None]:
        if unknown := [name for name in ids if name not in self.receipted]:
            self._logs.fetch([(self, Mentions(ids=unknown))])
        return self.receipted

    def add_receipt(self, observation_id: str, receipt: Receipt) -> None:
        self.receipted[observation_id] = self.added_receipts[observation_id] = receipt


class TransactionLogs:
    """The decision logs of all the sessions in one transaction, which share their queries.

    `is_fast` says that the transaction runs in the writer's thread for light work, where too much
    work raises `TooHeavy`.
    """

    def __init__(
        self,
        connection: Connection,
        is_fast: bool,
        allow_long_work: Callable[[Connection], None] = lambda _: None,
    ) -> None:
        self._connection, self._is_fast, self._scanned = connection, is_fast, 0
        self._allow_long_work, self._is_long = allow_long_work, False
        self._logs: dict[int, SessionLog] = {}

    def open(self, session: int, recent: RecentDecisions | None = None) -> SessionLog:
        """Start and return the log of the session with this id."""
        self._logs[session] = log = SessionLog(self, session, recent or RecentDecisions())
        return log

    def of(self, session: int) -> SessionLog:
        """Return the log that was opened for the session with this id."""
        return self._logs[session]

    def fetch(self, wanted: Iterable[tuple[SessionLog, Mentions]]) -> None:
        """Load the decisions and observation ids that requests refer to into their sessions' logs.

        It takes one query for each kind of lookup, however many sessions ask.
        """
        numbers: set[tuple[SessionLog, int]] = set()
        units, ids = [], []
        for log, mentions in wanted:
            for number in mentions.numbers:
                numbers.add((log, number))
            for unit in mentions.units:
                if unit in log.latest:
                    continue
                decision = log.latest[unit] = log.recent.latest.get(unit)
                if decision:
                    log.numbered[decision.number] = decision
                else:
                    units.append(unit_key(log.session, unit))
            for name in mentions.ids:
                log.receipted.setdefault(name)
                ids.append(text_key(log.session, name))
        latest = [self._locate(key) for (key,) in _LATEST_OF_UNIT.run(self._connection, units)]
        self._fetch_numbered(numbers.union(latest))
        for log, number in latest:
            decision = log.numbered[number]
            assert decision and decision.unit is not None
            log.latest[decision.unit] = decision
        for key, fingerprint, number in _RECEIPTS.run(self._connection, ids):
            session, name = split_text_key(key)
            self._logs[session].receipted[name] = Receipt(fingerprint, number)

    def begin_long_work(self) -> None:
        """Extend the transaction's timeout before heavy work.

        In the writer's thread for light work, raise `TooHeavy` instead, so that the operation is
        moved to the other thread.
        """
        if self._is_fast:
            raise TooHeavy
        if not self._is_long:
            self._is_long = True
            self._allow_long_work(self._connection)

    def latest_of_arms(
        self, session: int, units: Collection[str]
    ) -> tuple[dict[str, dict[int, int]], int]:
        """Look up the number of each unit's latest stored decision for each arm.

        Return a dict of {unit: {arm: number}}, and the count of rows that the query covered.
        """
        lookup = _LATEST_OF_ARMS_IF_FEW if self._is_fast else _LATEST_OF_ARMS
        found: dict[str, dict[int, int]] = {unit: {} for unit in units}
        keys, rows = [unit_key(session, unit) for unit in units], 0
        for unit, arm, key, count in lookup.run(self._connection, keys):
            found[unit_in(unit)][arm] = split_number_key(key)[1]
            rows += count
        return found, rows

    def scan(self, session: int, numbers: range, wanted: Wanted) -> list[int]:
        """Return the numbers, within a range, of a session's stored decisions that fit `wanted`."""
        if self._is_fast and self._scanned + len(numbers) > _MOST_SCANNED:
            raise TooHeavy
        self._scanned += len(numbers)
        return read_numbers(self._connection, session, numbers, wanted)

    def close(self) -> Writes:
        """Close the logs, and return the writes that store their new and changed rows."""
        added, changed, forgotten, added_receipts = [], [], [], []
        for session, log in self._logs.items():
            for decision in log.added.values():
                added.append(to_row(session, decision))
                log.recent.add(decision)
            for number, decision in log.changed.items():
                changed.append((*answer_of(decision), number_key(session, number)))
            for number, decision in log.forgotten.items():
                forgotten.append((*personal_part(session, decision), number_key(session, number)))
            for name, receipt in log.added_receipts.items():
                added_receipts.append(
                    (text_key(session, name), receipt.fingerprint, receipt.number)
                )
        self._logs.clear()
        return [
            (_ADD_DECISIONS, added),
            (_ANSWER, changed),
            (_FORGET, forgotten),
            (_ADD_RECEIPTS, added_receipts),
        ]

    def _locate(self, key: int) -> tuple[SessionLog, int]:
        session, number = split_number_key(key)
        return self._logs[session], number

    def _fetch_numbered(self, wanted: Iterable[tuple[SessionLog, int]]) -> None:
        keys = []
        for log, number in wanted:
            if number not in log.numbered:
                log.numbered[number] = decision = log.recent.numbered.get(number)
                if decision is None:
                    keys.append(number_key(log.session, number))
        for row in _BY_NUMBER.run(self._connection, sorted(keys)):
            session, decision = from_row(row)
            self._logs[session].numbered[decision.number] = decision
