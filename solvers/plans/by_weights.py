"""The usual design method: optimal weights on a listed pool, and whole runs made from them."""

from dataclasses import replace

import numpy as np

from solvers.criteria.registry import find_criterion
from solvers.design.exact.classical import constructions
from solvers.design.exact.without_grid import least_aliased
from solvers.numerics.arrays import Ints
from solvers.plans.by_search import SMALL_GRID, find_runs
from solvers.plans.description import aliasing_of
from solvers.plans.plan import DesignRequest, FactorSpace, OnPlan, Plan, Task
from solvers.plans.refine import refined_support
from solvers.requests.parts import MAX_SEARCHED_RUNS
from solvers.requests.problems import pulls_elsewhere, with_region_moments
from solvers.solve import solve_design
from solvers.space.candidates import NOT_FOUND, Grid, grid_size
from solvers.space.factors import Values
from solvers.space.lattice import FINE_STEPS, Lattice
from solvers.stopping import ShouldStop, first_half

_MOST_TERMS_FOR_TIES = 48
_FEW_LEVELS = 3


def by_weights(request: DesignRequest, should_stop: ShouldStop, on_plan: OnPlan) -> Plan:
    """Solve for the optimal weights on the listed pool, and for whole runs if there is a budget.

    The weights guide the search for the runs, and prove how efficient they are.
    """
    task, was_stopped = request.on(request.pool()), False
    if (space := request.space) is not None:
        if not task.problem.is_stacked and _suits_search(request, space):
            runs = find_runs(task, space, first_half(should_stop))[0]
            was_stopped = first_half(should_stop)()
            task, arms = task.with_settings(runs)
            # A search along lines can miss a curve's narrow peak, or the best of a mixture's many
            # faces. The weights find those.
            may_miss = not space.model.is_polynomial or space.region.at_most is not None
            may_change = may_miss and not task.spec.center_points
            task = replace(
                task, problem=replace(task.problem, runs=arms, runs_may_change=may_change)
            )
        if space.grid is not None:
            task = _off_grid(task, space, space.grid, first_half(should_stop))
    problem = task.problem
    if task.pool.factorial and request.is_exact and problem.runs is None:
        has_few_terms = task.pool.vectors.shape[1] <= _MOST_TERMS_FOR_TIES
        tie_break = aliasing_of(task) if has_few_terms else None
        problem = replace(problem, starts=_classical_starts(task), tie_break=tie_break)
    plan = task.solved(
        solve_design(problem, should_stop, lambda so_far: on_plan(so_far.then(task.solved)))
    )
    return plan.stopped() if was_stopped else plan


def _suits_search(request: DesignRequest, space: FactorSpace) -> bool:
    """Whether the runs are better found by moving their settings than by picking from the pool."""
    spec, factors = request.spec, space.region.factors
    is_free = not spec.is_per_arm and request.is_exact
    has_few_levels = all(f.is_numeric or len(f.levels) <= _FEW_LEVELS for f in factors)
    is_large = space.grid is not None or (grid_size(factors) > SMALL_GRID and has_few_levels)
    is_searchable = 0 < spec.size <= MAX_SEARCHED_RUNS and request.criterion in ("D", "A", "I")
    return bool(spec.center_points) or (is_free and is_large and is_searchable)


def _off_grid(task: Task, space: FactorSpace, grid: Lattice, should_stop: ShouldStop) -> Task:
    """Return the task with better settings, found between the grid's points, added to its pool.

    It also notes which grid the efficiency is proven against. No settings are added for a coarse
    grid, a maximin design, or a request with values for each arm.
    """
    note = (
        f"The efficiency is proven against a grid with {grid.description}, together with the "
        "settings in this answer."
    )
    problem = task.problem
    if problem.guesses is None or find_criterion(problem.criterion).takes_targets:
        problem = with_region_moments(problem, space.model, space.region)
    task = replace(task, problem=problem, notes=[*task.notes, note])
    # The worst guess is judged against its own optimum, which a few settings do not have.
    is_worst = problem.guesses is not None and problem.guesses.robust == "worst"
    if grid.steps < FINE_STEPS or task.spec.is_per_arm or is_worst:
        return task
    task, arms = task.with_settings(_refined(task, space, grid, should_stop))
    return replace(task, problem=replace(task.problem, likely_support=arms))


def _refined(task: Task, space: FactorSpace, grid: Lattice, should_stop: ShouldStop) -> Values:
    """Return the settings that the optimal design uses, fine-tuned between the grid's points."""
    problem, made = task.problem, task.made if task.problem.budget else None
    # The targets of G would be the few settings of each small solve.
    is_like_d = problem.criterion.upper() == "G" and problem.targets is None
    weights_only = replace(
        problem,
        arms=problem.arms[: len(grid.values)],
        criterion="D" if is_like_d else problem.criterion,
        precision=None,
        rounding="ceil",
        runs=None,
        existing=None,
        existing_elsewhere=None if made is None else pulls_elsewhere(made, task.pool, every=True),
        prior=problem.prior if problem.budget else None,
    )
    return refined_support(weights_only, space.model, space.region, grid, should_stop)


def _classical_starts(task: Task) -> list[Ints]:
    """Return textbook designs, such as fractional factorials, from which to start the search.

    Each is given as the arm of each run. A design with a run that is not in the pool is left out.
    """
    factorial, budget = task.pool.need_factors("factors"), task.spec.budget
    is_plain = isinstance(factorial.candidates, Grid) and factorial.model.is_linear
    if not is_plain or budget is None or task.made is not None:
        return []
    designs = least_aliased(factorial.model, constructions(factorial.model, budget))
    return [arms for arms in map(factorial.candidates.find, designs) if np.all(arms != NOT_FOUND)]
