"""What an engine is given, and what it hands back."""

from dataclasses import dataclass
from typing import Protocol

from solvers.criteria.base import Criterion
from solvers.numerics.arrays import Floats
from solvers.numerics.space import Subproblem
from solvers.stopping import ShouldStop


@dataclass(frozen=True)
class Solution:
    weights: Floats
    dual: Floats


@dataclass(frozen=True)
class Effort:
    looseness: float  # roughly the gap of the starting weights
    gap: float  # the gap that is good enough
    should_stop: ShouldStop


class Solve(Protocol):
    def __call__(
        self, criterion: Criterion, subproblem: Subproblem, start: Floats, effort: Effort
    ) -> Solution | None:
        """The best weights found, or None if none. The subproblem's arms and base must span."""


@dataclass(frozen=True)
class Engine:
    name: str
    solve: Solve
    interruptible: bool  # whether it asks `should_stop` while it works
