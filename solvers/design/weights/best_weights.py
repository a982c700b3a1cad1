"""Choose the algorithm that suits a problem, and run it to find the optimal weights."""

from solvers.criteria.base import Criterion
from solvers.design.weights import first_order
from solvers.design.weights.engines.conic import CVXPY
from solvers.design.weights.engines.newton import NEWTON
from solvers.design.weights.optimum import OnRound, Optimum
from solvers.design.weights.spectral_start import spectral_start
from solvers.design.weights.start import trial_start
from solvers.design.weights.subjects import subjects_weights
from solvers.design.weights.working_set import WorkingSetSearch
from solvers.numerics.arrays import Ints
from solvers.numerics.design_space import DesignSpace
from solvers.stopping import ShouldStop

# From about here, gradient steps are the faster in `benchmarks.wide_pools`.
_WIDE_RANK = 36
_SPECTRAL_RANK = 28


def best_weights(
    criterion: Criterion,
    space: DesignSpace,
    solver: str,
    tolerance: float,
    likely_support: Ints | None,
    should_stop: ShouldStop,
    on_round: OnRound,
) -> Optimum:
    """Find and prove the best weights, with the engine that `solver` names or that suits best."""
    if space.limits.choices is not None:
        return subjects_weights(criterion, space, solver, tolerance, should_stop, on_round)

    def is_wide(rank: int) -> bool:
        return solver == first_order.NAME or (solver == "auto" and space.rank >= rank)

    start = None if likely_support is None else trial_start(criterion, space, likely_support)
    engine = CVXPY if solver == CVXPY.name and start is None else NEWTON
    if start is None and is_wide(_WIDE_RANK):
        easier = criterion.equivalent(space)
        if first_order.FirstOrderSearch.accepts(easier, space):
            return first_order.FirstOrderSearch(easier, space, tolerance, should_stop).run(on_round)
    is_free = not (space.limits.has_rows or len(space.base)) and space.limits.caps is None
    axes = criterion.eigenvalue_axes
    if start is None and is_wide(_SPECTRAL_RANK) and is_free and axes is not None:
        start = spectral_start(axes, space, should_stop)
    return WorkingSetSearch(criterion, space, engine, tolerance, should_stop, start).run(on_round)
