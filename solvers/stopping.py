"""How a solve is told to stop, and how it ended."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

ShouldStop = Callable[[], bool]
Status = Literal["optimal", "time_limit", "inaccurate", "best_found"]
ExactStatus = Literal["optimal", "best_found"]


@dataclass(frozen=True)
class Deadline:
    """A callable that returns True once `seconds` have passed on `clock` since `started`."""

    clock: Callable[[], float]
    started: float
    seconds: float

    def __call__(self) -> bool:
        return self.clock() - self.started >= self.seconds


def first_half(should_stop: ShouldStop) -> ShouldStop:
    """Return a deadline with half the time allowed. Any other stop signal is returned as it is."""
    if isinstance(should_stop, Deadline):
        return replace(should_stop, seconds=should_stop.seconds / 2)
    return should_stop


def seconds_for_a_last_try(should_stop: ShouldStop) -> float:
    """Return the time limit to give a library that cannot be interrupted.

    It ends a little after the deadline, and is infinite if there is no deadline.
    """
    if not isinstance(should_stop, Deadline):
        return math.inf
    left = should_stop.started + should_stop.seconds - should_stop.clock()
    return max(left + 0.2 * max(should_stop.seconds, 1), 0.01)
