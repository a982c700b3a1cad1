"""The design methods that construct or search for whole runs, without solving for weights."""

from dataclasses import replace

import numpy as np

from solvers.criteria.registry import find_criterion
from solvers.design.exact.list_search import search_list
from solvers.design.exact.region_search import centre_runs, search_region
from solvers.design.exact.without_grid import orthogonal_weights, score_runs
from solvers.design.result import AllocationResult, DesignResult
from solvers.design.run_scores import RunScores
from solvers.errors import TooFewRuns
from solvers.numerics.arrays import Ints, union
from solvers.plans.plan import DesignRequest, FactorSpace, OnPlan, Plan, Task
from solvers.requests.blocking import (
    check_enough_plots,
    hard_factors,
    planned_blocking,
    scores_on_list,
    scores_on_region,
)
from solvers.requests.pools import pool_of_points
from solvers.solve import solve_design
from solvers.space.candidates import grid_size
from solvers.space.factors import Values
from solvers.stopping import ShouldStop, first_half

SMALL_GRID = 2000  # points; up to this size, exchanging whole runs in the listed grid is cheap
_LISTED_CHOICES = 800
_FOR_PERCENTILES = 5000  # settings, which stand for a region


def needs_no_pool(request: DesignRequest) -> bool:
    """Whether to search the factors' region directly, without listing its grid as a pool.

    That is so if the grid is too large to list, or if it is a large two-level one, where Hadamard's
    inequality bounds the efficiency as well as optimal weights would.
    """
    if (space := request.space) is None:
        return False
    factors = space.region.factors
    is_large = grid_size(factors) > SMALL_GRID and all(len(f.levels) == 2 for f in factors)
    is_bounded = request.criterion in (("D", "A") if space.region.continuous else ("D", "A", "I"))
    is_plain = request.may_be_orthogonal and request.spec.solver == "auto"
    return (is_large and is_bounded and is_plain) or not space.is_listable


def by_construction(request: DesignRequest, should_stop: ShouldStop, on_plan: OnPlan) -> Plan:
    """Return the known orthogonal design for the request, which is optimal with no search."""
    space, runs = request.space, request.construction
    assert space is not None and runs is not None
    task = request.on(pool_of_points(space.model, space.region, runs))
    return _bounded(task, space, runs, runs, "construction")


def by_search(request: DesignRequest, should_stop: ShouldStop, on_plan: OnPlan) -> Plan:
    """Find a design by coordinate exchange, which moves the runs' settings about the region.

    The plan's pool holds only the settings that were found.
    """
    space = request.space
    assert space is not None
    task = request.on(pool_of_points(space.model, space.region))
    runs, scores = find_runs(task, space, should_stop)
    task = replace(task, problem=scores.problem)
    if request.may_be_orthogonal and request.criterion in score_runs(space.model, runs).efficiency:
        plan = _bounded(task, space, runs, orthogonal_weights(space.model), "exchange")
    else:
        task, arms, offered = on_settings(task, space, runs)
        plan = task.solved(scores.result(arms, runs), arms, offered)
    return plan.stopped() if should_stop() else plan


def find_runs(task: Task, space: FactorSpace, should_stop: ShouldStop) -> tuple[Values, RunScores]:
    """Search the region for the best runs. Return their settings, and the scorer that was used."""
    spec, model, region = task.spec, space.model, space.region
    blocking, hard = planned_blocking(spec), hard_factors(spec, region)
    scores = scores_on_region(spec, task.problem, task.pool, region, blocking, task.made)
    _check_enough_runs(task, scores, hard)
    centres = spec.center_points or 0
    runs = search_region(scores.objective(), model, region, spec.size, hard, centres, should_stop)
    _check_found(task, scores, runs, should_stop)
    return runs, scores


def by_list_search(request: DesignRequest, should_stop: ShouldStop, on_plan: OnPlan) -> Plan:
    """Find a blocked design by exchanging runs for arms of a listed pool.

    Unlike a search of the region, it honours each arm's cap, cost and variance.
    """
    spec, space = request.spec, request.space
    if space is not None and spec.omits("constraints", "variances", "costs", "existing"):
        # The whole region is searched better than a list, and its design may keep to the cap.
        plan = by_search(request, first_half(should_stop), on_plan)
        if plan.result.allocation and plan.result.allocation.pulls.max() <= (spec.max_pulls or 0):
            return plan
    task = request.on(request.pool())
    blocking, hard, fixed = planned_blocking(spec), [], np.full(spec.size, -1)
    most = np.full(len(task.pool), spec.max_pulls or spec.size)
    if spec.max_pulls and task.problem.existing is not None:
        most = np.maximum(most - task.problem.existing, 0).astype(np.int64)
    arms = _worth_listing(task, most, should_stop)
    if space is not None:
        hard = hard_factors(spec, space.region)
        centred, centres = centre_runs(space.region, spec.center_points or 0, spec.size, blocking)
        if len(centred):
            task, fixed[centred] = task.with_settings(centres)
    scores = scores_on_list(spec, task.problem, task.pool, blocking, task.made)
    _check_enough_runs(task, scores, hard)
    candidates = task.pool.factorial.candidates if task.pool.factorial else None
    constraints = task.problem.constraints
    found = search_list(
        scores.objective(), arms, most, constraints, fixed, candidates, hard, should_stop
    )
    runs = found[:, None].astype(float)
    _check_found(task, scores, runs, should_stop)
    plan = replace(task, problem=scores.problem).solved(scores.result(found, runs), found)
    return plan.stopped() if should_stop() else plan


def _worth_listing(task: Task, most: Ints, should_stop: ShouldStop) -> Ints:
    """Return the arms that the search for a blocked design should consider.

    That is all the allowed arms of a small pool. For a large pool, it is those of the best
    unblocked design, plus a random sample.
    """
    arms, count = np.flatnonzero(most), max(_LISTED_CHOICES, 2 * task.spec.size)
    if len(arms) <= count:
        return arms
    best = solve_design(replace(task.problem, tolerance=1e-3), first_half(should_stop)).support
    return union(best[most[best] > 0], np.random.default_rng(0).choice(arms, count, replace=False))


def _check_enough_runs(task: Task, scores: RunScores, hard: list[int]) -> None:
    spec, blocking = task.spec, scores.blocking
    if hard and blocking is not None and task.made is None and spec.ridge is None:
        check_enough_plots(task.pool.need_factors("factors").model, hard, len(blocking.sizes))
    fixed = len(blocking.sizes) if blocking is not None and blocking.ratio is None else 0
    repeated = max((spec.center_points or 0) - max(fixed, 1), 0)
    needed = scores.runs_needed + fixed + repeated
    if spec.size < needed and not scores.criterion.allows_singular:
        further = " further" if spec.existing is not None else ""
        counted = [f"one for each of the {fixed} fixed blocks"] if fixed else []
        if repeated:
            counted.append("the centre points")
        including = f", with {' and '.join(counted)}" if counted else ""
        raise TooFewRuns(
            f"{'blocks' if blocking else 'budget'}: {spec.size} runs are too few; the model needs "
            f"at least {needed}{further}{including}. Add runs, drop terms, or accept shrunken "
            "estimates (`ridge`)."
        )


def _check_found(task: Task, scores: RunScores, runs: Values, should_stop: ShouldStop) -> None:
    if scores.criterion.score(scores.information(runs)) == 0:
        remedy = "raise time_limit" if should_stop() else "add runs or blocks, or drop a term"
        raise TooFewRuns(
            f"{'blocks' if task.spec.blocks else 'budget'}: no design of {task.spec.size} runs was "
            f"found that estimates every coefficient; {remedy}."
        )


def on_settings(task: Task, space: FactorSpace, values: Values) -> tuple[Task, Ints, int]:
    """Return the task with its pool replaced by the distinct rows of settings in `values`.

    Two more results follow: each row's index in the new pool, and the size of the full factorial
    grid, which is 0 if the settings do not lie on a grid.
    """
    pool = pool_of_points(space.model, space.region, values)
    if task.spec.prediction_variance:
        sample = space.region.sample(_FOR_PERCENTILES, np.random.default_rng(0))
        task = replace(task, problem=replace(task.problem, arms=space.model.rows(sample)))
    offered = 0 if pool.names is None else grid_size(space.region.factors)
    return replace(task, pool=pool), np.unique(values, axis=0, return_inverse=True)[1], offered


def _bounded(
    task: Task, space: FactorSpace, runs: Values, optimal: Values | None, solver: str
) -> Plan:
    """Build the solved `Plan` for these runs, with an efficiency proven by Hadamard's inequality.

    If an `optimal` set of runs is known, its proportions are reported as the optimal weights.
    """
    spec, model, name = task.spec, space.model, find_criterion(task.spec.criterion).name
    weighted = runs if optimal is None else optimal
    task, arms, offered = on_settings(task, space, np.vstack([runs, weighted]))
    pulls, shares = (
        np.bincount(own, minlength=len(task.pool)) for own in np.split(arms, [len(runs)])
    )
    whole, ideal = score_runs(model, runs), score_runs(model, weighted)
    bound = whole.error_bound(model, len(runs), spec.sigma, spec.delta) or np.inf
    value, efficiency = whole.criteria[name] or 0.0, whole.efficiency[name]
    result = DesignResult(
        criterion=name,
        status="optimal" if 1 - ideal.efficiency[name] <= spec.tolerance else "best_found",
        value=ideal.criteria[name] or 0.0,
        efficiency=ideal.efficiency[name],
        rank=ideal.rank,
        solver=solver,
        iterations=0,
        criteria={each: ideal.criteria[each] for each in (*"DGAE", name)},
        support=np.arange(len(pulls)),
        weights=shares / len(weighted),
        allocation=AllocationResult(
            "exact", len(runs), pulls, len(runs), value, efficiency, bound, (), efficiency
        ),
    )
    return task.solved(result, offered=offered)
