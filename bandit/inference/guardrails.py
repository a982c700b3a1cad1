"""Whether an arm harms a metric by more than its team will bear."""

from typing import Literal, NamedTuple

from bandit.inference.contrast import Interval
from bandit.inference.judge import Judge

GuardrailStatus = Literal["clear", "breached", "open"]


class Guardrail(NamedTuple):
    wants_more: bool
    tolerance: float | None  # as a part of the control's mean
    absolute_tolerance: float | None

    def status(self, judge: Judge, arm: int, control: int) -> GuardrailStatus:
        """Clear once the harm is proven within either tolerance; breached once beyond all given.

        Late or lost values that could hide harm count against being clear.
        """
        contrast = judge.contrast(arm, control)
        if contrast is None:
            return "open"
        safe, other = (arm, control) if self.wants_more else (control, arm)
        hidden = judge.allowance(safe, other)
        limits = [
            (self._harm(interval), tolerance, margin)
            for interval, tolerance, margin in (
                (contrast.lift, self.tolerance, hidden / max(judge.mean(control), 1e-300)),
                (contrast.difference, self.absolute_tolerance, hidden),
            )
            if tolerance is not None
        ]
        if any(most + margin <= tolerance for (_, most), tolerance, margin in limits):
            return "clear"
        return (
            "breached" if all(least > tolerance for (least, _), tolerance, _ in limits) else "open"
        )

    def _harm(self, change: Interval) -> tuple[float, float]:
        """The least and the most that it can be."""
        return (-change.upper, -change.lower) if self.wants_more else (change.lower, change.upper)
