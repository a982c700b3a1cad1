"""A log for a session that has no database."""

from collections.abc import Collection, Mapping

from bandit.session.log import Decision, Receipt, Wanted


class MemoryLog:
    """Implements `bandit.session.log.WholeLog`."""

    def __init__(self) -> None:
        self._numbered: dict[int, Decision] = {}
        self._latest: dict[str, Decision] = {}
        self._receipts: dict[str, Receipt] = {}

    def add(self, decisions: Collection[Decision]) -> None:
        for decision in decisions:
            self._numbered[decision.number] = decision
            if decision.unit is not None:
                self._latest[decision.unit] = decision

    def mark_changed(self, decision: Decision) -> None:
        """The decision is the very object that is kept here."""

    def mark_forgotten(self, decision: Decision, unit: str) -> None:
        self._latest.pop(unit, None)

    def by_number(self, numbers: Collection[int]) -> Mapping[int, Decision | None]:
        return {number: self._numbered.get(number) for number in numbers}

    def latest_by_unit(self, units: Collection[str]) -> Mapping[str, Decision | None]:
        return {unit: self._latest.get(unit) for unit in units}

    def search(self, numbers: range, wanted: Wanted) -> list[int]:
        return [number for number in numbers if wanted.fits(self._numbered[number])]

    def receipts(self, ids: Collection[str]) -> Mapping[str, Receipt | None]:
        return {name: self._receipts.get(name) for name in ids}

    def add_receipt(self, observation_id: str, receipt: Receipt) -> None:
        self._receipts[observation_id] = receipt
