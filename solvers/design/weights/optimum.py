"""The result of a search for the optimal weights."""

from collections.abc import Callable
from dataclasses import dataclass

from solvers.criteria.base import Criterion
from solvers.design.weights.certificate import Certificate, certify
from solvers.numerics.arrays import Ints
from solvers.numerics.design_space import DesignMeasure, DesignSpace
from solvers.stopping import Status


@dataclass(frozen=True)
class Optimum:
    """The best weights that a search found, with their certificate and how the search ended.

    The certificate is in terms of `criterion`, which may be an easier equivalent of the one asked.
    """

    criterion: Criterion
    space: DesignSpace
    certificate: Certificate
    anchor: Ints | None  # arms that span and can meet the constraints, if the search needed any
    rounds: int
    status: Status
    engine: str

    def certify(self, design: DesignMeasure) -> Certificate:
        """Prove a lower bound on the efficiency of another design that is close to this optimum.

        The bound comes from the criterion's gradient at that design or, where that is unreliable,
        from this optimum's own dual solution.
        """
        own, criterion = self.certificate, self.criterion
        implied = criterion.dual(self.space.information(design))
        dual = own.dual if implied is None or criterion.allows_singular else implied
        return certify(criterion, self.space, design, dual, own.working)


# A callback for progress. It is given the round's number, the proven efficiency, whether the next
# step cannot be interrupted, and a function that returns the best design so far.
OnRound = Callable[[int, float, bool, Callable[[], Optimum]], None]
