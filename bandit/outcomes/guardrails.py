"""Guardrails: checks that an arm does not harm a metric by more than a stated tolerance."""

from collections.abc import Sequence

from bandit.fields import WEEK
from bandit.inference.contrast import Contrast
from bandit.inference.judge import Judge
from bandit.inference.stability import missing_time, over_whole_weeks
from bandit.inference.verdict import GuardrailStatus, Statuses
from bandit.outcomes.outcome import Outcome, judge_of
from bandit.records import Recorded, Stored
from bandit.rewards.spec import MetricSpec
from bandit.settings import Settings

_GROWTH = 1.1
_LEAST_STEP = 50


def guardrail_status(
    spec: MetricSpec, judge: Judge, arm: int, control: int, by_weeks: bool
) -> GuardrailStatus:
    """Return an arm's status on one guardrail metric: `clear`, `breached` or `open` (undecided).

    With `by_weeks`, the arm is clear only if it is also within tolerance over the latest whole
    weeks.
    """
    if (contrast := judge.contrast(arm, control)) is None:
        return "open"
    weekly_gain = over_whole_weeks(judge.evidence, arm, control) if by_weeks else None
    hidden = judge.allowance(arm, control)
    return status_by_contrast(spec, contrast, judge.mean(control), hidden, -(weekly_gain or 0.0))


def status_by_contrast(
    spec: MetricSpec, contrast: Contrast | None, usual: float, hidden: float, seen: float = 0.0
) -> GuardrailStatus:
    """Return a guardrail's status, from an arm's difference and lift over the control.

    It is `clear` once the harm is proven within either tolerance (relative or absolute), `breached`
    once it is proven beyond both, and otherwise `open`.

    `usual` is the control's mean. `hidden` is further harm that late or lost values could conceal,
    and `seen` is a separate bound on the harm. Either can keep the status from being `clear`.
    """
    if contrast is None:
        return "open"
    # Each is the harm, the tolerance, and what those two are parts of.
    limits = [
        (change.signed(-spec.sign), tolerance, unit)
        for change, tolerance, unit in (
            (contrast.lift, spec.tolerance, max(usual, 1e-300)),
            (contrast.difference, spec.absolute_tolerance, 1.0),
        )
        if tolerance is not None
    ]
    if all(harm.lower > tolerance for harm, tolerance, _ in limits):
        return "breached"
    is_clear = any(
        harm.upper + hidden / unit <= tolerance and seen / unit <= tolerance
        for harm, tolerance, unit in limits
    )
    return "clear" if is_clear else "open"


class Guardrails(Recorded):
    """Tracks which arms have breached, or not yet cleared, each of a session's guardrails.

    The policy acts on cached statuses, which are renewed as the data grow by 10%. A report computes
    fresh ones.
    """

    breached: Stored[list[int]]  # the active arms that have breached any
    open: Stored[list[int]]  # and those that have any still open
    _due: Stored[list[float]]  # by guardrail: the count of values at which to look again

    def __init__(self, outcomes: Sequence[Outcome], settings: Settings, has_context: bool) -> None:
        self._outcomes, self._settings, self._has_context = outcomes, settings, has_context
        self.breached, self.open, self._due = [], [], []

    def statuses(self, arms: list[int], advised: int | None) -> Statuses:
        """Return each guardrail's status for each of these arms, apart from the control.

        `advised` is the arm that the test has been advised to stop with, if any. It skips the check
        over whole weeks, which it has passed, and for which the control now gets too little
        traffic.
        """
        control, by_weeks = self._settings.control, self._settings.duration >= WEEK
        found: Statuses = {arm: {} for arm in arms if arm != control}
        for metric, spec in self._guarded():
            metric.catch_up()
            judge = judge_of(metric.evidence, self._has_context)
            for arm, own in found.items():
                status = guardrail_status(spec, judge, arm, control, by_weeks and arm != advised)
                own[str(metric.name)] = status
        return found

    def missing_time(self, arm: int) -> float:
        """Return how many more seconds the arm's guardrail metrics need to reach the `duration`."""
        control, duration, missing = self._settings.control, self._settings.duration, 0.0
        if arm != control:
            for metric, _ in self._guarded():
                metric.catch_up()
                missing = max(missing, missing_time(metric.evidence, arm, [control], duration))
        return missing

    def rules(self) -> set[tuple[object, ...]]:
        """Return each guardrail's name, goal and tolerances, so that a change can be detected."""
        return {
            (metric.name, spec.goal, spec.tolerance, spec.absolute_tolerance)
            for metric, spec in self._guarded()
        }

    @property
    def is_stale(self) -> bool:
        """Whether enough new values have been counted to recompute the cached statuses."""
        clocks = self._clocks() if len(self._outcomes) > 1 else []
        return len(clocks) != len(self._due) or any(map(float.__ge__, clocks, self._due))

    def expire(self) -> None:
        """Mark the cached statuses as stale."""
        self._due = [-1.0]  # which is stale even if no guardrail is left

    def renew(self, arms: list[int], advised: int | None) -> None:
        """Recompute which of these arms have breached a guardrail, and which have one undecided."""
        statuses = self.statuses(arms, advised)
        self.breached = [arm for arm, own in statuses.items() if "breached" in own.values()]
        self.open = [arm for arm, own in statuses.items() if "open" in own.values()]
        self._due = [clock * _GROWTH + _LEAST_STEP for clock in self._clocks()]

    def _guarded(self) -> list[tuple[Outcome, MetricSpec]]:
        return [
            (each, spec)
            for each in self._outcomes
            if isinstance(spec := each.spec, MetricSpec) and spec.is_guardrail
        ]

    def _clocks(self) -> list[float]:
        return [float(each.counted - each.first + each.late) for each, _ in self._guarded()]
