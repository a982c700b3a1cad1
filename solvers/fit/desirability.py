"""Rates predictions against a goal, and combines several responses' goals by desirability."""

from collections.abc import Callable, Sequence

import numpy as np

from solvers.answers.estimate import Goal
from solvers.numerics.arrays import Floats

_CORNER = 1e-4  # a target's peak is rounded this much, so that a search has slopes to follow


def merit(means: Floats, goal: Goal) -> Floats:
    """Score means against a goal of "max", "min" or a target, so that higher is always better."""
    if isinstance(goal, str):
        return means if goal == "max" else -means
    return -((means - goal) ** 2)


def desirability(means: Floats, goal: Goal, low: float, high: float) -> Floats:
    """Score means from 0 to 1 against a goal, by Derringer's linear desirability.

    It is 0 at the worse of `low` and `high`, and 1 at the better one or at the target.
    """
    if not high > low:
        return np.where(np.isnan(means), np.nan, 1.0)
    if isinstance(goal, str):
        return (means - low if goal == "max" else high - means) / (high - low)
    misses = (means - goal) / max(high - goal, goal - low)
    return np.asarray(1 + _CORNER - np.hypot(misses, _CORNER))


def merit_of_several(
    goals: Sequence[Goal], seen: Sequence[Floats]
) -> Callable[[Sequence[Floats]], Floats]:
    """Return a function that gives one score to all the responses' means. Higher is better.

    For several responses, the score is the geometric mean of their desirabilities (ratings from 0
    to 1). Each response is rated over the range of its values in `seen`.
    """
    if len(goals) == 1:
        return lambda means: merit(means[0], goals[0])
    ranges = [(float(own.min()), float(own.max())) for own in seen]

    def overall(means: Sequence[Floats]) -> Floats:
        parts = zip(means, goals, ranges, strict=True)
        each = [desirability(own, goal, *ends) for own, goal, ends in parts]
        return np.asarray(np.exp(np.mean(np.log(np.maximum(each, 1e-12)), axis=0)))

    return overall
