"""Score a design that the user already has against the best one under each criterion."""

import math

import numpy as np
from numpy.typing import ArrayLike

from solvers.criteria.registry import CRITERIA
from solvers.design.allocation import broken_constraints
from solvers.design.checks import checked_counts
from solvers.design.prepared import PreparedProblem
from solvers.design.result import EvaluationResult
from solvers.design.weights.optimum import Optimum
from solvers.errors import InvalidProblem
from solvers.numerics.information import Information
from solvers.numerics.space import DesignMeasure
from solvers.problem import DesignProblem, OtherPulls
from solvers.stopping import ShouldStop, Status


def evaluate_design(
    problem: DesignProblem,
    pulls: ArrayLike,
    should_stop: ShouldStop | None = None,
    elsewhere: OtherPulls | None = None,
) -> EvaluationResult:
    """Evaluate `pulls`, one count for each arm, under every criterion that applies.

    Efficiencies are against the best weights for the problem's targets, variances and constraints.
    """
    for field in ("budget", "precision", "max_pulls", "existing"):
        if getattr(problem, field) is not None:
            raise InvalidProblem(
                f"{field} has no part in an evaluation: pulls is the whole design."
            )
    prepared = PreparedProblem(problem)
    counts = checked_counts(pulls, "pulls", len(prepared.arms), problem.arm_names)
    root, total = prepared.root_of(counts, elsewhere)
    if total == 0:
        raise InvalidProblem("pulls must give at least one arm a pull.")
    pulled = np.flatnonzero(counts)
    design = DesignMeasure(pulled, counts[pulled] / max(counts.sum(), 1))
    # A constraint has no coefficients for pulls elsewhere.
    for broken in () if elsewhere else broken_constraints(prepared.problem, design):
        raise InvalidProblem(
            f"pulls break constraints[{broken.index}]: their shares total {broken.value:g} there."
        )

    should_stop = should_stop or (lambda: False)
    space = prepared.space(None if problem.prior is None else int(total))
    information = Information.of(root / math.sqrt(total))
    values: dict[str, float | None] = {}
    efficiencies: dict[str, float] = {}
    optima: dict[str, Optimum] = {}
    for name, kind in CRITERIA.items():
        if not kind.accepts(prepared.targets):
            continue
        criterion = prepared.criterion(kind)
        score = criterion.score(information)
        values[name], efficiencies[name] = None, 0.0
        if score == 0:
            continue
        solved = criterion.equivalent(space).name
        if solved not in optima:
            optima[solved] = prepared.optimise(criterion, space, should_stop, lambda *_: None)
        best = optima[solved].certificate
        values[name] = criterion.value(space.per_pull(score))
        efficiencies[name] = min(1.0, best.efficiency * score / criterion.score(best.information))

    unproven: list[Status] = [each.status for each in optima.values() if each.status != "optimal"]
    error_bound = prepared.error_bound(information, int(total))
    return EvaluationResult(
        status=unproven[-1] if unproven else "optimal",
        rank=space.rank,
        design_rank=information.rank,
        total=int(total),
        criteria=values,
        efficiency=efficiencies,
        error_bound=error_bound if math.isfinite(error_bound) else None,
    )
