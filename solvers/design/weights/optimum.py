"""What a search for the best weights hands back."""

from collections.abc import Callable
from dataclasses import dataclass

from solvers.criteria.base import Criterion
from solvers.design.weights.certificate import Certificate, certify
from solvers.numerics.arrays import Ints
from solvers.numerics.space import DesignMeasure, DesignSpace
from solvers.stopping import Status


@dataclass(frozen=True)
class Optimum:
    """The best design found. Its certificate is in terms of `criterion`."""

    criterion: Criterion
    space: DesignSpace
    certificate: Certificate
    anchor: Ints | None  # arms that span and can meet the constraints, if the search needed any
    rounds: int
    status: Status
    engine: str

    def certify(self, design: DesignMeasure) -> Certificate:
        """Certify a design close to this one, by the dual that it implies if that is reliable."""
        own, criterion = self.certificate, self.criterion
        implied = criterion.dual(self.space.information(design))
        dual = own.dual if implied is None or criterion.allows_singular else implied
        return certify(criterion, self.space, design, dual, own.working)


# Given the round, the efficiency, whether the next step blocks, and a way to the best so far.
OnRound = Callable[[int, float, bool, Callable[[], Optimum]], None]
