"""The interface of an engine, which optimises the weights on a small set of arms."""

from dataclasses import dataclass
from typing import Protocol

from solvers.criteria.base import Criterion
from solvers.numerics.arrays import Floats
from solvers.numerics.design_space import Subproblem
from solvers.stopping import ShouldStop


@dataclass(frozen=True)
class Solution:
    """The weights that an engine found on a set of arms, and a dual matrix to prove them with."""

    weights: Floats
    dual: Floats


@dataclass(frozen=True)
class Effort:
    """How accurately an engine should solve, how far off its start is, and when it must stop.

    A gap is 1 less the proven efficiency.
    """

    looseness: float  # roughly the gap of the starting weights
    gap: float  # the gap that is good enough
    should_stop: ShouldStop


class SolveFunction(Protocol):
    """The signature of an engine's function, which optimises the weights on a small set of arms."""

    def __call__(
        self, criterion: Criterion, subproblem: Subproblem, start: Floats, effort: Effort
    ) -> Solution | None:
        """Return the best weights found, or None. The subproblem's arms and base must span."""


@dataclass(frozen=True)
class Engine:
    """A named method for optimising the weights on a small set of arms: Newton's, or CVXPY."""

    name: str
    solve: SolveFunction
    interruptible: bool  # whether it asks `should_stop` while it works
