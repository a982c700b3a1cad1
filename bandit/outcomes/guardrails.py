"""Whether an arm harms a metric by more than its team will bear."""

from collections.abc import Sequence

from bandit.inference.contrast import Interval
from bandit.inference.judge import Judge
from bandit.inference.verdict import GuardrailStatus, Statuses
from bandit.outcomes.outcome import Outcome, judge_of
from bandit.records import Recorded, Stored
from bandit.rewards.spec import MetricSpec

_GROWTH = 1.1
_LEAST_STEP = 50


def guardrail_status(spec: MetricSpec, judge: Judge, arm: int, control: int) -> GuardrailStatus:
    """Return `clear` once the harm is proven within either tolerance, `breached` beyond both.

    Late or lost values that could hide harm count against being clear.
    """
    contrast, wants_more = judge.contrast(arm, control), spec.goal == "max"
    if contrast is None:
        return "open"

    def harm(change: Interval) -> tuple[float, float]:
        """The least and the most that it can be."""
        return (-change.upper, -change.lower) if wants_more else (change.lower, change.upper)

    safe, other = (arm, control) if wants_more else (control, arm)
    hidden = judge.allowance(safe, other)
    limits = [
        (harm(interval), tolerance, margin)
        for interval, tolerance, margin in (
            (contrast.lift, spec.tolerance, hidden / max(judge.mean(control), 1e-300)),
            (contrast.difference, spec.absolute_tolerance, hidden),
        )
        if tolerance is not None
    ]
    if any(most + margin <= tolerance for (_, most), tolerance, margin in limits):
        return "clear"
    return "breached" if all(least > tolerance for (least, _), tolerance, _ in limits) else "open"


class Guardrails(Recorded):
    """A session's guardrails together.

    The policy acts on statuses that are renewed as the values grow by 10%. A report has new ones.
    """

    breached: Stored[list[int]]  # the active arms that have breached any
    open: Stored[list[int]]  # and those that have any still open
    _due: Stored[list[float]]  # by guardrail: the count of values at which to look again

    def __init__(self, outcomes: Sequence[Outcome], has_context: bool) -> None:
        self._outcomes, self._has_context = outcomes, has_context
        self.breached, self.open, self._due = [], [], []

    def statuses(self, arms: list[int], control: int) -> Statuses:
        """Judge each of these arms but the control by each guardrail."""
        found: Statuses = {arm: {} for arm in arms if arm != control}
        for metric, spec in self._guarded():
            metric.catch_up()
            judge = judge_of(metric.evidence, self._has_context)
            for arm, own in found.items():
                own[str(metric.name)] = guardrail_status(spec, judge, arm, control)
        return found

    @property
    def is_stale(self) -> bool:
        clocks = self._clocks()
        return len(clocks) != len(self._due) or any(map(float.__ge__, clocks, self._due))

    def expire(self) -> None:
        self._due = []

    def renew(self, arms: list[int], control: int) -> None:
        """Bring `breached` and `open` up to date."""
        statuses = self.statuses(arms, control)
        self.breached = [arm for arm, own in statuses.items() if "breached" in own.values()]
        self.open = [arm for arm, own in statuses.items() if "open" in own.values()]
        self._due = [clock * _GROWTH + _LEAST_STEP for clock in self._clocks()]

    def _guarded(self) -> list[tuple[Outcome, MetricSpec]]:
        return [
            (each, each.spec)
            for each in self._outcomes
            if isinstance(each.spec, MetricSpec) and each.spec.is_guardrail
        ]

    def _clocks(self) -> list[float]:
        return [float(metric.counted + metric.late) for metric, _ in self._guarded()]
