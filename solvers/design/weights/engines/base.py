"""The interface of an engine, which optimises the weights on a small set of arms."""

from dataclasses import dataclass
from typing import Protocol

from solvers.criteria.base import Criterion
from solvers.numerics.arrays import Floats
from solvers.numerics.design_space import Subproblem
from solvers.stopping import ShouldStop


@dataclass(frozen=True)
class Solution:
    """The weights that an optimiser found, and the dual solution that bounds their efficiency."""

    weights: Floats
    dual: Floats


@dataclass(frozen=True)
class Effort:
    """Options for optimising weights: the accuracy wanted, the start's accuracy, and when to stop.

    Accuracy is measured by the gap, which is 1 minus the proven efficiency.
    """

    looseness: float  # roughly the gap of the starting weights
    gap: float  # the gap that is good enough
    should_stop: ShouldStop


class SolveFunction(Protocol):
    """The signature of an engine's function, which optimises the weights on a small set of arms."""

    def __call__(
        self, criterion: Criterion, subproblem: Subproblem, start: Floats, effort: Effort
    ) -> Solution | None:
        """Optimise the weights from `start`, and return the best found, or None on failure.

        The subproblem must allow a nonsingular information matrix.
        """


@dataclass(frozen=True)
class Engine:
    """A named method for optimising the weights on a small set of arms: Newton's, or CVXPY."""

    name: str
    solve: SolveFunction
    interruptible: bool  # whether it asks `should_stop` while it works
