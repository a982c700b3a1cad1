"""The input of a solve: an optimal-design problem on a pool of vectors, with all its options."""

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
# Rates an exact design from its arms and their pulls. Of equally good designs, the lowest wins.
TieBreak = Callable[[Ints, Ints], float | None]


@dataclass(frozen=True)
class OtherPulls:
    """Observations that were already made at vectors which are not in the pool of arms."""

    rows: Floats
    pulls: Floats
    variances: Floats


@dataclass(frozen=True)
class Guesses:
    """Several guesses at the true model or its parameters, for a design that is robust to them.

    Each guess gives every arm its own features. The guesses' columns stand side by side in the arms
    and the targets.
    """

    widths: Sequence[int]  # the number of columns of each guess
    weights: Floats  # the guesses' prior probabilities, which add up to 1
    robust: Robust = "average"


@dataclass(frozen=True)
class WholePool:
    """The span and the size of a large pool, for a problem whose arms are a shortlist from it."""

    span: Span
    count: int


@dataclass(frozen=True)
class DesignProblem:
    """An optimal-design problem: the candidate vectors (arms), a criterion and the options.

    `solve_design` checks every field, and their combination.
    """

    arms: Numbers  # arm × column, or arm × row × column; never written to
    criterion: str = "D"  # in either letter case
    targets: Numbers | None = None  # one row a target
    interest: Flags | None = None  # in place of targets: the columns whose coefficients matter
    guesses: Guesses | None = None
    budget: int | None = None
    costs: Numbers | None = None  # of one pull of each arm; with `spend`, in place of a budget
    spend: float | None = None  # the most that the pulls may cost
    # Treatments per subject: the arms come in groups of this size, and each group gets one pull.
    choices: int | None = None
    precision: float | None = None
    rounding: Rounding = "ceil"
    max_pulls: int | None = None  # counts existing pulls too
    prove: bool = False  # whether to prove the exact design the best, by branch and bound
    sensitivity: bool = False  # whether the result has each arm's sensitivity
    existing: Numbers | None = None  # pulls already made, one count for each arm
    existing_elsewhere: OtherPulls | None = None
    constraints: Sequence[Constraint] = ()
    variances: Numbers | None = None  # one for each arm
    coefficient_scale: Floats | None = None  # a matrix B: criteria A and E judge Bθ, and not θ
    region_root: Floats | None = None  # a matrix K: criterion I takes KKᵀ as the mean of xxᵀ
    prior: Floats | None = None  # rows whose information is there before any pull
    likely_support: Ints | None = None  # arms that may be the whole support, and are tried first
    runs: Ints | None = None  # the arm of each run, if the exact design is found already
    runs_may_change: bool = False  # whether a search of the pool may replace `runs`
    starts: Sequence[Ints] = ()  # designs for the exact search to start from, as each run's arm
    tie_break: TieBreak | None = None
    sigma: float = 1.0
    delta: float = 0.05
    solver: SolverName = "auto"
    tolerance: float = 1e-6
    whole_pool: WholePool | None = None
    arm_names: Sequence[str] | None = None  # only for messages
    target_names: Sequence[str] | None = None

    @property
    def is_stacked(self) -> bool:
        """Whether the arms are held as a stack of matrices, and not as one vector each.

        That is so with several guesses at the model, with arms of several rows, and when only some
        coefficients are of interest.
        """
        return np.ndim(self.arms) == 3 or self.guesses is not None or self.interest is not None

    @property
    def widths(self) -> Sequence[int]:
        """The number of columns under each guess at the model, or of the only model."""
        return np.shape(self.arms)[-1:] if self.guesses is None else self.guesses.widths
