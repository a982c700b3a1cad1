"""The design method for space-filling designs, which need no model and have no proof."""

from dataclasses import replace

import numpy as np

from solvers.criteria.registry import SPREAD
from solvers.design.result import AllocationResult, DesignResult
from solvers.design.spread.in_region import spread_in_region
from solvers.design.spread.subset import deal
from solvers.errors import InvalidProblem, ProblemTooLarge
from solvers.numerics.arrays import Floats, Ints, distinct_rows
from solvers.numerics.span import check_entries, find_span
from solvers.plans.by_search import on_settings
from solvers.plans.plan import DesignRequest, OnPlan, Plan, Task
from solvers.requests.pools import pool_of_points
from solvers.requests.runs import refuse_far_settings
from solvers.sizes import check_size
from solvers.space.distances import Cube, least_distance
from solvers.space.runs import Runs
from solvers.stopping import ShouldStop

MOST_EARLIER_RUNS = 20_000


def by_spreading(request: DesignRequest, should_stop: ShouldStop, on_plan: OnPlan) -> Plan:
    """Find a space-filling (maximin) design: runs as far as possible from each other.

    They also keep away from any existing runs.
    """
    spec, space, offered = request.spec, request.space, 0
    if space is None or (_names_arms(spec.existing) and space.is_listable):
        pool = request.pool()
    else:
        pool = pool_of_points(space.model, space.region)
    task = request.on(pool)
    made, cube, seed = _earlier(task), Cube.of_pool(pool), spec.seed or 0
    check_size(spec.size + len(made), len(cube), "budget")
    earlier = made.points(pool)
    if space is None:
        check_entries(pool.vectors)
        pulls, elsewhere = made.pulls(pool), cube.of(earlier[made.elsewhere])
        random = np.random.default_rng(seed)
        arms = deal(
            lambda own: cube.of(pool.points(own)), pulls, elsewhere, spec.size, random, should_stop
        )
        repeats = np.bincount(arms, minlength=len(pool))[arms] + pulls[arms]
    else:
        runs = spread_in_region(space.region, spec.size, earlier, seed, should_stop)
        task, arms, offered = on_settings(task, space, runs)
        alike = distinct_rows(np.vstack([runs, earlier]))[1]
        repeats = np.bincount(alike)[alike[: len(runs)]].astype(float)
    if spec.max_pulls is not None and repeats.max() > spec.max_pulls:
        raise InvalidProblem(
            f"budget: with max_pulls at {spec.max_pulls}, fewer than {spec.size} runs are left."
        )
    distance = least_distance(cube.of(task.pool.points(arms)), cube.of(earlier))
    rows = np.vstack([task.pool.vectors[np.unique(arms)], made.vectors(pool)])
    result = _result(arms, distance, rows)
    task = replace(task, notes=[*task.notes, *_notes(request, result, rows.shape[1])])
    plan = task.solved(result, offered=offered)
    return plan.stopped() if should_stop() else plan


def _names_arms(existing: object) -> bool:
    """Return whether any existing run is identified by its arm rather than by factor settings."""
    if isinstance(existing, list):
        return any(run.settings is None for run in existing)
    return isinstance(existing, dict)


def _earlier(task: Task) -> Runs:
    """Return the runs that were already made, with a separate entry for each repeat."""
    pool, made = task.pool, task.made or Runs(np.arange(0))
    if made.counts.sum() > MOST_EARLIER_RUNS:
        raise ProblemTooLarge(
            f"existing: a spread design may follow at most {MOST_EARLIER_RUNS:,} runs."
        )
    refuse_far_settings(made, pool)
    which = made.each_repeat()
    settings = pool.values(made.arms) if made.settings is None else made.settings
    return Runs(made.arms[which], None if settings is None else settings[which])


def _result(arms: Ints, distance: float, rows: Floats) -> DesignResult:
    """Build the result of a space-filling design, whose value is the least distance between runs.

    `arms` has each run's arm, and the rank reported is that of `rows`.
    """
    support, pulls = np.unique(arms, return_counts=True)
    return DesignResult(
        criterion=SPREAD,
        status="best_found",
        value=distance,
        efficiency=None,
        rank=find_span(rows).rank if rows.any() else 0,
        solver="exchange",
        iterations=0,
        criteria={},
        support=support,
        weights=pulls / len(arms),
        allocation=AllocationResult("exact", len(arms), pulls, len(arms), distance, None, np.inf),
    )


def _notes(request: DesignRequest, result: DesignResult, terms: int) -> list[str]:
    notes = []
    if result.value == 0:
        notes.append("There are too few different settings for all the runs, so some are repeats.")
    if result.rank < terms and not request.spec.omits("model", "mean"):
        notes.append(
            f"These runs tell apart only {result.rank} of the model's {terms} terms. To fit it, "
            "add runs, or plan for the model (`criterion=D`)."
        )
    return notes
