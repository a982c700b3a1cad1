"""Score a design that the user already has against the best one under each criterion."""

import math

import numpy as np
from numpy.typing import ArrayLike

from solvers.criteria.registry import CRITERIA
from solvers.design.allocation import broken_constraints
from solvers.design.checks import checked_counts
from solvers.design.guesses import PerGuessOptima
from solvers.design.prepared import PreparedProblem
from solvers.design.result import EvaluationResult, GuessEfficiencies
from solvers.design.weights.optimum import Optimum
from solvers.errors import InvalidProblem
from solvers.numerics.design_space import DesignMeasure
from solvers.numerics.information import Information
from solvers.problem import DesignProblem, OtherPulls
from solvers.stopping import ShouldStop, Status


def evaluate_design(
    problem: DesignProblem,
    pulls: ArrayLike,
    should_stop: ShouldStop | None = None,
    elsewhere: OtherPulls | None = None,
) -> EvaluationResult:
    """Score a given design, as a count of pulls for each arm, under every criterion that applies.

    Each efficiency compares the design with the optimal weights for the problem's targets,
    variances and constraints. If arms have costs, `problem.spend` must be the design's total cost,
    and the comparison is with the optimal weights for that amount.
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
    spent = problem.spend or total
    budget = None if problem.prior is None else spent
    space, information = prepared.space(budget), Information.of(root / math.sqrt(spent))
    values: dict[str, float | None] = {}
    efficiencies: dict[str, float] = {}
    optima: dict[str, Optimum] = {}
    guesses: dict[str, GuessEfficiencies] = {}
    for kind in filter(prepared.takes, CRITERIA.values()):
        name, criterion = kind.name, prepared.criterion(kind)
        values[name], efficiencies[name] = None, 0.0
        if (score := criterion.score(information)) == 0:
            continue
        values[name], certainty = criterion.value(space.per_pull(score)), 1.0
        if problem.guesses is not None:
            own = PerGuessOptima.of(prepared, kind, budget, should_stop)
            guesses[name] = own.efficiencies(information, space)
            if problem.guesses.robust == "worst":
                criterion, certainty = own.worst, own.efficiency
        solved = name if space.is_stacked else criterion.equivalent(space).name
        if solved not in optima:
            optima[solved] = prepared.optimise(criterion, space, should_stop, lambda *_: None)
        best = optima[solved].certificate
        ratio = criterion.score(information) / criterion.score(best.information)
        efficiencies[name] = min(1.0, certainty * best.efficiency * ratio)

    unproven: list[Status] = [each.status for each in optima.values() if each.status != "optimal"]
    error_bound = prepared.error_bound(information, spent)
    return EvaluationResult(
        status=unproven[-1] if unproven else "optimal",
        rank=space.rank,
        design_rank=information.rank,
        total=int(total),
        criteria=values,
        efficiency=efficiencies,
        error_bound=error_bound if math.isfinite(error_bound) else None,
        guesses=guesses or None,
    )
