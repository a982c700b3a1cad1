"""A design problem, as the caller states it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from solvers.numerics.arrays import Floats, Ints, Numbers
from solvers.numerics.limits import Constraint

Rounding = Literal["ceil", "exact"]
SolverName = Literal["auto", "newton", "gradient", "cvxpy"]


@dataclass(frozen=True)
class OtherPulls:
    """Pulls of vectors that are not among the arms."""

    rows: Floats
    pulls: Floats
    variances: Floats


@dataclass(frozen=True)
class DesignProblem:
    """What to solve. `solve_design` checks every field, and their combination."""

    arms: Numbers  # one row an arm; never written to or copied whole
    criterion: str = "D"  # in either letter case
    targets: Numbers | None = None  # one row a target
    budget: int | None = None
    precision: float | None = None
    rounding: Rounding = "ceil"
    max_pulls: int | None = None  # counts existing pulls too
    prove: bool = False  # whether to prove the exact design the best, by branch and bound
    existing: Numbers | None = None  # pulls already made, one count for each arm
    existing_elsewhere: OtherPulls | None = None
    constraints: Sequence[Constraint] = ()
    variances: Numbers | None = None  # one for each arm
    coefficient_scale: Floats | None = None  # B, for A and E to be about Bθ
    region_root: Floats | None = None  # K, for I to average with KKᵀ in place of the arms' xxᵀ
    prior: Floats | None = None  # rows whose information is there before any pull
    likely_support: Ints | None = None  # arms to try alone first
    runs: Ints | None = None  # the arm of each run, if the exact design is found already
    runs_may_change: bool = False  # whether a search of the pool may replace them
    starts: Sequence[Ints] = ()  # for the exact search: the arm of each run of some designs
    tie_break: Callable[[Ints, Ints], float | None] | None = (
        None  # of arms and pulls; the least wins
    )
    sigma: float = 1.0
    delta: float = 0.05
    solver: SolverName = "auto"
    tolerance: float = 1e-6
    arm_names: Sequence[str] | None = None  # only for messages
    target_names: Sequence[str] | None = None
