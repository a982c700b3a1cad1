"""The log as one metric sees it, so that it is counted by the very rules of the reward."""

from collections.abc import Collection, Mapping

from bandit.session.log import Decision, Log, Receipt, Wanted


class MetricLog:
    """Implements `bandit.session.log.Log`."""

    def __init__(self, log: Log, metric: int) -> None:
        self._log, self._metric = log, metric

    def mark_changed(self, decision: Decision) -> None:
        whole = self._log.by_number((decision.number,))[decision.number]
        assert whole is not None
        self._log.mark_changed(whole)

    def by_number(self, numbers: Collection[int]) -> Mapping[int, Decision | None]:
        found = self._log.by_number(numbers)
        return {number: (whole := found[number]) and self.view(whole) for number in numbers}

    def search(self, numbers: range, wanted: Wanted) -> list[int]:
        return self._log.search(numbers, wanted._replace(metric=self._metric))

    def receipts(self, ids: Collection[str]) -> Mapping[str, Receipt | None]:
        return self._log.receipts(ids)

    def add_receipt(self, observation_id: str, receipt: Receipt) -> None:
        self._log.add_receipt(observation_id, receipt)

    def view(self, decision: Decision) -> Decision:
        return decision.for_metric(self._metric)
