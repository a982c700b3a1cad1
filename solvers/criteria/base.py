"""The interface that an optimality criterion offers to the solvers, and the terms they share.

M is a design's information matrix. A *root* is a matrix W with WWᵀ = M⁻¹.

Each criterion is a *score* φ(M): concave, proportional to M, larger is better, and 0 where M cannot
estimate what the criterion asks for. Efficiency is a ratio of scores, and the *gap* is 1 less the
proven efficiency.

A *dual* is a matrix F with φ(M) ≤ tr(FᵀMF) for every M. The right side is the sum of each arm's
weight times its *price* ‖xᵀF‖², so one pass over the pool turns any dual into an upper bound on the
best score. The price is the sensitivity function of the equivalence theorem.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from solvers.criteria.local_model import LocalModel
from solvers.numerics.arrays import Floats
from solvers.numerics.design_space import DesignSpace
from solvers.numerics.information import Information
from solvers.numerics.vectors import Vectors

if TYPE_CHECKING:
    import cvxpy as cp


@dataclass(frozen=True)
class ConicModel:
    """A criterion written for CVXPY: its objective, its constraints, and a way to read its dual."""

    objective: "cp.Minimize | cp.Maximize"
    constraints: "list[cp.Constraint]"
    read_dual: Callable[[], Floats]  # after the solve; valid however inaccurate that was


class Criterion(ABC):
    """An optimality criterion, such as D or A, which scores a design's information matrix.

    A higher score is better, and the ratio of two designs' scores is their relative efficiency. The
    module's docstring defines the terms that the methods use.
    """

    name: ClassVar[str]
    summary: ClassVar[str]
    takes_targets: ClassVar[bool] = False

    def __init__(self, arms: Vectors, targets: Vectors | None = None) -> None:
        self.arms = arms
        self.targets = arms if targets is None or not self.takes_targets else targets

    @classmethod
    def accepts(cls, targets: Vectors | None) -> bool:
        """Whether the criterion is defined with these targets, or with none."""
        return True

    @cached_property
    def directions(self) -> Floats:
        """An orthonormal basis of the combinations of coefficients that a design must estimate."""
        return np.eye(self.arms.span.rank) if self.targets is self.arms else self.targets.directions

    @property
    def allows_singular(self) -> bool:
        """Whether a singular design can estimate all that is asked, as for a few targets."""
        return len(self.directions.T) < self.arms.span.rank

    @property
    def estimand(self) -> str:
        """Words for what a design must estimate, to use in error messages."""
        return "the targets" if self.allows_singular else "every coefficient"

    def score(self, information: Information) -> float:
        """Return a design's score: higher is better, and 0 if it cannot estimate what is asked."""
        if not information.estimates(self.directions):
            return 0.0
        return self.score_of_root(information.root)

    def scores_of_roots(self, roots: Floats) -> Floats:
        """Score several designs, given a square root of each inverse information matrix."""
        return np.array([self.score_of_root(root) for root in roots])

    def dual(self, information: Information) -> Floats | None:
        """Return F, where FFᵀ is the score's gradient at a design, or None if there is none.

        F gives an upper bound: every information matrix M scores at most tr(FᵀMF).
        """
        return None

    def sensitivity_bound(self, score: float) -> float:
        """Return the equivalence theorem's bound on the arms' sensitivities, at an optimal score.

        An arm's sensitivity is the criterion's derivative with respect to its weight.
        """
        return self.value(score)

    def rough_dual(self, root: Floats) -> Floats:
        """Return a matrix F for which every information matrix M scores at most tr(FᵀMF).

        It is derived from a design that may be far from optimal, so the bound may be loose.
        """
        return self.local_model(0.1).expand(root.T, root).dual

    def equivalent(self, space: DesignSpace) -> "Criterion":
        """Return an easier criterion with the same optimum, or this one if there is none.

        The easier one's bounds on efficiency hold for this one too.
        """
        return self

    @property
    def eigenvalue_axes(self) -> Floats | None:
        """The axes K of an eigenvalue criterion such as E, and None for any other criterion.

        The score is then the largest t for which the information matrix M ⪰ t·KKᵀ.
        """
        return None

    def narrowed(self, information: Information, previous: "Criterion | None") -> "Criterion":
        """Return a cheaper relaxation of the criterion, such as G over only the worst targets.

        It agrees with this criterion near the given design, and never scores less. `previous` is
        the last such relaxation, which the new one extends.
        """
        return self

    @abstractmethod
    def score_of_root(self, root: Floats) -> float:
        """Return a design's score, given `root` with root·rootᵀ the inverse information matrix.

        For a singular design, a generalised inverse will do.
        """

    @abstractmethod
    def value(self, score: float) -> float:
        """Convert a positive score to the value that users see, such as a log determinant."""

    @abstractmethod
    def guide(self) -> "SmoothCriterion":
        """Return a differentiable criterion with a similar optimum, to find starting designs."""

    @abstractmethod
    def local_model(self, looseness: float) -> LocalModel:
        """Return a second-order approximation of the criterion, for Newton's method on the weights.

        `looseness` is roughly how far the starting design's efficiency falls short of 1.
        """

    @abstractmethod
    def conic_model(self, matrix: "cp.Expression", root: Floats) -> ConicModel:
        """Write the criterion as a conic program for CVXPY.

        `matrix` is the information matrix M in well-scaled coordinates: rootᵀ M root.
        """


class WorstCaseCriterion(Criterion):
    """A minimax criterion, such as G or E, whose score is one over the worst of some variances.

    Its methods take and return vectors in the coordinates of `root`, where the current design's
    information matrix M is the identity.
    """

    @abstractmethod
    def mean_spread(self, root: Floats) -> Floats:
        """Return a smooth stand-in for the worst variance, with which to rank exchanges of runs.

        It is a matrix K for which tr(KᵀM⁻¹K) is a mean of the variances that favours the worst.
        """

    @abstractmethod
    def scores_after(self, root: Floats, gain: Floats, loss: Floats) -> Floats:
        """Return the exact score after each of several exchanges of one run for another.

        Each exchange has a row g in `gain` and a row l in `loss`. In the coordinates of `root`, it
        changes the inverse information matrix from the identity to I − ggᵀ + llᵀ.
        """


class SmoothCriterion(Criterion):
    """A criterion, such as D or A, that is differentiable wherever the design is not singular."""

    # Multiplying each weight by its price to this power never lowers the score.
    step_power: ClassVar[float]

    def guide(self) -> "SmoothCriterion":
        return self

    @property
    def variance_loadings(self) -> Floats | None:
        """The combinations of coefficients whose variances the criterion sums, or None.

        They are the columns of a matrix K, and the score is 1/tr(KᵀM⁻¹K) for the information matrix
        M. The result is None for a criterion that is not such a sum; a search for exact designs
        then maximises det M.
        """
        return None

    def dual(self, information: Information) -> Floats | None:
        return None if information.is_singular else self.gradient(information.root)

    @abstractmethod
    def gradient(self, root: Floats) -> Floats:
        """Return a matrix F for which FFᵀ is the score's gradient in the information matrix.

        The gradient is taken at the matrix (root·rootᵀ)⁻¹. It also gives an upper bound: every
        information matrix M scores at most tr(FᵀMF).
        """
