"""A design problem, as the caller states it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from solvers.numerics.arrays import Flags, Floats, Ints, Numbers
from solvers.numerics.limits import Constraint
from solvers.numerics.span import Span

Rounding = Literal["ceil", "exact"]
SolverName = Literal["auto", "newton", "gradient", "cvxpy"]
Robust = Literal["average", "worst"]


@dataclass(frozen=True)
class OtherPulls:
    """Pulls of vectors that are not among the arms."""

    rows: Floats
    pulls: Floats
    variances: Floats


@dataclass(frozen=True)
class Guesses:
    """Several guesses at the truth, whose columns stand side by side in the arms and targets."""

    widths: Sequence[int]  # how many columns each has
    weights: Floats  # they add up to 1
    robust: Robust = "average"


@dataclass(frozen=True)
class WholePool:
    """The pool of which a problem's arms are only a shortlist."""

    span: Span
    count: int


@dataclass(frozen=True)
class DesignProblem:
    """What to solve. `solve_design` checks every field, and their combination."""

    arms: Numbers  # arm × column, or arm × row × column; never written to
    criterion: str = "D"  # in either letter case
    targets: Numbers | None = None  # one row a target
    interest: Flags | None = None  # instead: the columns whose coefficients matter
    guesses: Guesses | None = None
    budget: int | None = None
    costs: Numbers | None = None  # in place of a budget: of one pull of each arm
    spend: float | None = None  # the most that the pulls may cost
    choices: int | None = None  # each so many arms in turn are one subject's, who gets one of them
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
    whole_pool: WholePool | None = None
    arm_names: Sequence[str] | None = None  # only for messages
    target_names: Sequence[str] | None = None

    @property
    def is_stacked(self) -> bool:
        """Whether it has guesses, arms of several rows, or only some coefficients that matter."""
        return np.ndim(self.arms) == 3 or self.guesses is not None or self.interest is not None

    @property
    def widths(self) -> Sequence[int]:
        """How many columns each guess has."""
        return np.shape(self.arms)[-1:] if self.guesses is None else self.guesses.widths
