"""The results of solving and of evaluating a design, and the progress reports of a solve."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from solvers.numerics.arrays import Floats, Ints
from solvers.problem import Rounding
from solvers.stopping import ExactStatus, Status

_PROVEN = 1e-6  # a design within this of the best counts as optimal

Result = TypeVar("Result")
Other = TypeVar("Other")


@dataclass(frozen=True)
class BrokenConstraint:
    """A constraint that the optimal weights obey, but that rounding up to whole pulls violates."""

    index: int
    value: float  # Σ coefficients · pulls / total
    min: float | None
    max: float | None


@dataclass(frozen=True)
class GuessEfficiencies:
    """A design's worst and median efficiency over several guesses at the model.

    Each efficiency is against the best design for that guess alone.
    """

    count: int
    worst: float
    median: float


@dataclass(frozen=True)
class AllocationResult:
    """A design as a whole number of pulls for each arm, with its value and efficiency.

    `value` and `efficiency` are those of the pulls, and not of the weights that they came from.
    """

    rounding: Rounding
    budget: int  # as given, or as found for a precision or a spend
    pulls: Ints  # in step with the result's `support`
    total: int
    value: float
    efficiency: float | None
    error_bound: float  # over the targets if there are any, else over the arms
    broken_constraints: tuple[BrokenConstraint, ...] = ()
    exact_efficiency: float | None = None  # a proven bound, against the best design of this size
    guesses: GuessEfficiencies | None = None

    @property
    def status(self) -> ExactStatus | None:
        """Whether an exact design is proven `optimal`, or only the `best_found`; else None."""
        if self.rounding != "exact":
            return None
        return "optimal" if (self.exact_efficiency or 0) >= 1 - _PROVEN else "best_found"


@dataclass(frozen=True)
class Sensitivities:
    """Each arm's sensitivity, and the bound that none exceeds if the weights are optimal.

    This is the check of the equivalence theorem of optimal design.
    """

    values: Floats  # one for each arm; under D, its prediction variance xᵀM⁻¹x
    bound: float


@dataclass(frozen=True)
class DesignResult:
    """A solve's result: the weights, their value and proven efficiency, and any whole pulls."""

    criterion: str
    status: Status
    value: float
    efficiency: float | None  # a proven lower bound; a solve on a pool always has one
    rank: int
    solver: str
    iterations: int  # rounds of solving on a working set and pricing the pool
    criteria: dict[str, float | None]  # D, G, A, E and its own; None where it is singular
    support: Ints  # ascending indices of the arms that have weight or pulls
    weights: Floats  # in step with `support`
    allocation: AllocationResult | None
    guesses: GuessEfficiencies | None = None
    sensitivities: Sensitivities | None = None


@dataclass(frozen=True)
class SolveProgress(Generic[Result]):
    """A progress report from a running solve, which can also give the best design so far."""

    round: int
    efficiency: float
    # The next step cannot be interrupted: a caller that may kill the process takes `result()` now.
    blocking: bool
    # Builds the whole answer for the best design so far, with the status `time_limit`.
    result: Callable[[], Result]

    def then(self, convert: Callable[[Result], Other]) -> "SolveProgress[Other]":
        """Return the same progress report, with `convert` applied to the result that it builds."""
        return SolveProgress(
            self.round, self.efficiency, self.blocking, lambda: convert(self.result())
        )


@dataclass(frozen=True)
class EvaluationResult:
    """How good a given design is under each criterion."""

    status: Status  # `optimal` if every optimum that it was compared with met the tolerance
    rank: int  # of the pool
    design_rank: int
    total: int
    criteria: dict[str, float | None]  # None where the design is singular
    efficiency: dict[str, float]  # proven lower bounds; 0 where the design is singular
    error_bound: float | None
    guesses: dict[str, GuessEfficiencies] | None = None  # by criterion


OnProgress = Callable[[SolveProgress[DesignResult]], None]
