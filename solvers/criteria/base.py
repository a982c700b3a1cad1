"""What a criterion supplies to the engines, the certificate and the exchange search.

Each criterion is a *score* φ(M): concave, proportional to M, larger is better, and 0 where M
cannot estimate what the criterion asks for. Efficiency is a ratio of scores.

A *dual* is a matrix F with φ(M) ≤ tr(FᵀMF) for every M. The right side is linear in the weights,
so one pass over the pool turns any dual into an upper bound on the best score.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from solvers.criteria.local_model import LocalModel
from solvers.numerics.arrays import Floats
from solvers.numerics.information import Information
from solvers.numerics.space import DesignSpace
from solvers.numerics.vectors import Vectors

if TYPE_CHECKING:
    import cvxpy as cp


@dataclass(frozen=True)
class ConicModel:
    objective: "cp.Minimize | cp.Maximize"
    constraints: "list[cp.Constraint]"
    read_dual: Callable[[], Floats]  # after the solve; valid however inaccurate that was


class Criterion(ABC):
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
        """An orthonormal basis of what a design must be able to estimate."""
        return np.eye(self.arms.span.rank) if self.targets is self.arms else self.targets.directions

    @property
    def allows_singular(self) -> bool:
        return len(self.directions.T) < self.arms.span.rank

    @property
    def estimand(self) -> str:
        """What a design must estimate, for messages."""
        return "the targets" if self.allows_singular else "every coefficient"

    def score(self, information: Information) -> float:
        if not information.estimates(self.directions):
            return 0.0
        return self.score_of_root(information.root)

    def scores_of_roots(self, roots: Floats) -> Floats:
        """Return `score_of_root` for each of several designs."""
        return np.array([self.score_of_root(root) for root in roots])

    def dual(self, information: Information) -> Floats | None:
        """The dual that the weights themselves imply, if the score has a gradient there."""
        return None

    def rough_dual(self, root: Floats) -> Floats:
        """A dual that suits a design some way from the optimum."""
        return self.local_model(0.1).expand(root.T, root).dual

    def equivalent(self, space: DesignSpace) -> "Criterion":
        """An easier criterion with the same optimum, whose efficiency bounds hold for this one."""
        return self

    @property
    def eigenvalue_axes(self) -> Floats | None:
        """K, if the score is the largest t with M ⪰ t·KKᵀ."""
        return None

    def narrowed(self, information: Information, previous: "Criterion | None") -> "Criterion":
        """A cheaper criterion that agrees with this near `information`, and never scores less."""
        return self

    @abstractmethod
    def score_of_root(self, root: Floats) -> float:
        """φ(M), where root·rootᵀ inverts M on all that has to be estimated."""

    @abstractmethod
    def value(self, score: float) -> float:
        """The figure that is reported for a positive score, in the caller's units."""

    @abstractmethod
    def guide(self) -> "SmoothCriterion":
        """A smooth criterion with a similar optimum, to start from."""

    @abstractmethod
    def local_model(self, looseness: float) -> LocalModel:
        """For the Newton engine, which starts about `looseness` short of the optimum."""

    @abstractmethod
    def conic_model(self, matrix: "cp.Expression", root: Floats) -> ConicModel:
        """For the CVXPY engine, in terms of `matrix` = rootᵀ M root."""


class WorstCaseCriterion(Criterion):
    """A criterion whose score is one over the worst of some variances.

    Its vectors are in the coordinates of `root`, where M = I.
    """

    @abstractmethod
    def mean_spread(self, root: Floats) -> Floats:
        """K, where tr(KᵀM⁻¹K) is a mean of the variances that favours the worst."""

    @abstractmethod
    def scores_after(self, root: Floats, gain: Floats, loss: Floats) -> Floats:
        """The score where M⁻¹ = I − ggᵀ + llᵀ, for each row g of `gain` and l of `loss`."""


class SmoothCriterion(Criterion):
    """A criterion whose score has a gradient wherever M is not singular."""

    # Multiplying each weight by its price to this power never lowers the score.
    step_power: ClassVar[float]

    def guide(self) -> "SmoothCriterion":
        return self

    @property
    def variance_loadings(self) -> Floats | None:
        """K, if the score is 1/tr(KᵀM⁻¹K). With None, a search for whole runs goes by det M."""
        return None

    def dual(self, information: Information) -> Floats | None:
        return None if information.is_singular else self.gradient(information.root)

    @abstractmethod
    def gradient(self, root: Floats) -> Floats:
        """F with FFᵀ the gradient of φ at M = (root·rootᵀ)⁻¹. It is a dual."""
