"""The criteria on offer. Schemas, the command line and the shared tests all read this list."""

from solvers.criteria.base import Criterion
from solvers.criteria.determinant import DOptimality
from solvers.criteria.eigenvalue import EOptimality
from solvers.criteria.trace import AOptimality, COptimality, IOptimality
from solvers.criteria.worst_prediction import GOptimality
from solvers.errors import InvalidProblem
from solvers.quoting import quoted

_CLASSES: tuple[type[Criterion], ...] = (
    DOptimality,
    GOptimality,
    AOptimality,
    EOptimality,
    IOptimality,
    COptimality,
)
CRITERIA = {criterion.name: criterion for criterion in _CLASSES}
# The criterion of a space-filling design. It has no class, as it is no function of the information.
SPREAD = "spread"

# Every answer gives its design's value under these.
REPORTED: tuple[type[Criterion], ...] = (DOptimality, GOptimality, AOptimality, EOptimality)


def find_criterion(name: str) -> type[Criterion]:
    """Return the class of the optimality criterion with this name, in either letter case."""
    for criterion in CRITERIA.values():
        if criterion.name.lower() == name.lower():
            return criterion
    raise InvalidProblem(
        f"criterion must be one of {', '.join(CRITERIA)}, not {quoted(name[:20])}; or {SPREAD}, "
        "for a space-filling design."
    )
