"""A session's guardrails together: what the advice and the policy ask of them."""

from collections.abc import Mapping
from typing import ClassVar

from bandit.inference.guardrails import GuardrailStatus
from bandit.metric import Metric
from bandit.records import Recorded

_GROWTH = 1.1
_LEAST_STEP = 50


class Watch(Recorded):
    """The policy acts on statuses that are renewed as the values grow. A report has new ones."""

    stored: ClassVar[Mapping[str, str]] = {"breached": "breached", "open": "open", "due": "_due"}

    def __init__(self, metrics: Mapping[str, Metric], has_context: bool) -> None:
        self._metrics, self._has_context = metrics, has_context
        self.breached: list[int] = []
        self.open: list[int] = []
        self._due: list[float] = []

    def statuses(self, arms: list[int], control: int) -> dict[int, dict[str, GuardrailStatus]]:
        """Of each arm but the control, by guardrail."""
        found: dict[int, dict[str, GuardrailStatus]] = {arm: {} for arm in arms if arm != control}
        for name, metric in self._metrics.items():
            if guardrail := metric.guardrail:
                judge = metric.judge(self._has_context)
                for arm, own in found.items():
                    own[name] = guardrail.status(judge, arm, control)
        return found

    @property
    def is_stale(self) -> bool:
        clocks = self._clocks()
        return len(clocks) != len(self._due) or any(map(float.__ge__, clocks, self._due))

    def expire(self) -> None:
        self._due = []

    def renew(self, arms: list[int], control: int) -> bool:
        """Whether anything has changed."""
        statuses, before = self.statuses(arms, control), (self.breached, self.open)
        self.breached = [arm for arm, own in statuses.items() if "breached" in own.values()]
        self.open = [arm for arm, own in statuses.items() if "open" in own.values()]
        self._due = [clock * _GROWTH + _LEAST_STEP for clock in self._clocks()]
        return before != (self.breached, self.open)

    def _clocks(self) -> list[float]:
        return [float(m.settled + m.late) for m in self._metrics.values() if m.guardrail]
