"""What is wanted of a response, and of several at once."""

from collections.abc import Callable, Sequence

import numpy as np

from solvers.answers.estimate import Goal
from solvers.numerics.arrays import Floats

_CORNER = 1e-4  # a target's peak is rounded this much, so that a search has slopes to follow


def merit(means: Floats, goal: Goal) -> Floats:
    """The higher the better."""
    if isinstance(goal, str):
        return means if goal == "max" else -means
    return -((means - goal) ** 2)


def desirability(means: Floats, goal: Goal, low: float, high: float) -> Floats:
    """Straight from 0 at the worse of `low` and `high` to 1 at the better, or at the target."""
    if not high > low:
        return np.where(np.isnan(means), np.nan, 1.0)
    if isinstance(goal, str):
        return (means - low if goal == "max" else high - means) / (high - low)
    misses = (means - goal) / max(high - goal, goal - low)
    return np.asarray(1 + _CORNER - np.hypot(misses, _CORNER))


def merit_of_several(
    goals: Sequence[Goal], seen: Sequence[Floats]
) -> Callable[[Sequence[Floats]], Floats]:
    """Return what rates each response's means at some settings. The higher the better.

    Several get the geometric mean of their desirabilities, so that none can be given up for the
    others. Each is scaled by the range of its `seen` values.
    """
    if len(goals) == 1:
        return lambda means: merit(means[0], goals[0])
    ranges = [(float(own.min()), float(own.max())) for own in seen]

    def overall(means: Sequence[Floats]) -> Floats:
        parts = zip(means, goals, ranges, strict=True)
        each = [desirability(own, goal, *ends) for own, goal, ends in parts]
        return np.asarray(np.exp(np.mean(np.log(np.maximum(each, 1e-12)), axis=0)))

    return overall
