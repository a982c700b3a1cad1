"""Answers an evaluation request: scores a design that the user already has."""

from dataclasses import replace

import numpy as np

from solvers.answers.design import Evaluation, TermPower, power_notes
from solvers.answers.display import Rows, finite
from solvers.design.evaluation import evaluate_design
from solvers.design.exact.without_grid import score_runs
from solvers.errors import InvalidProblem
from solvers.fit.power import planned_power
from solvers.numerics.arrays import Ints, distinct_rows
from solvers.quoting import listed, quoted
from solvers.requests.blocking import hard_factors, scores_on_list, scores_on_region
from solvers.requests.costs import costs_of_runs, read_costs, refuse_free_runs
from solvers.requests.design_spec import EvaluationSpec
from solvers.requests.model_notes import model_notes
from solvers.requests.pools import is_listable, pool_of, pool_of_points, read_pool, refuse_if_given
from solvers.requests.problems import pulls_elsewhere, read_problem, with_region_moments
from solvers.requests.regions import read_model, read_region
from solvers.requests.runs import read_pulls, refuse_far_settings
from solvers.requests.subjects import subjects_pool
from solvers.sizes import MAX_RUNS
from solvers.space.blocks import Blocking
from solvers.space.candidates import Points
from solvers.space.distances import Cube, least_distance
from solvers.space.factors import settings_of
from solvers.space.lattice import fine_grid
from solvers.space.pool import Pool
from solvers.space.region import Region
from solvers.space.runs import Runs
from solvers.stopping import ShouldStop

_MOST_GRID_POINTS = 50_000  # it is solved once for each criterion
_MOST_DISTANCE_WORK = 2e10  # about two seconds
_SUM_SLACK = 0.005  # of an inequality's range: a sheet may show thirds as 0.333


def evaluate_runs(spec: EvaluationSpec, should_stop: ShouldStop) -> Evaluation:
    """Score the request's runs under each criterion, against the best design on the same pool."""
    region = read_region(spec) if spec.subjects is None else None
    grid, has_pool = None, spec.blocks is None
    if region is None:
        pool = read_pool(spec) if spec.subjects is None else subjects_pool(spec)
        refuse_if_given(spec, ["hard_to_change"], "it needs factors, not a list")
    else:
        model = read_model(spec, region.factors)
        if region.continuous and has_pool:
            grid = fine_grid(region, model, _MOST_GRID_POINTS)
        has_pool &= grid is not None if region.continuous else is_listable(region, model)
        if grid is not None:
            pool = pool_of(Points(region.factors, grid.values), model)
        else:
            pool = read_pool(spec) if has_pool else pool_of_points(model, region)
    if spec.run_sheet is None:
        runs, notes = read_pulls(spec.pulls or {}, "pulls", spec, pool)
    else:
        runs, notes = read_pulls(spec.run_sheet, "run_sheet", spec, pool)
    refuse_far_settings(runs, pool)
    notes = [*pool.notes, *model_notes(pool, spec.intercept), *notes, *_outside(region, runs)]
    if not has_pool:
        return _without_bounds(spec, pool, region, runs, notes)

    problem = read_problem(spec, pool, int(runs.counts.sum()))
    elsewhere = pulls_elsewhere(runs, pool)
    if pool.subjects and runs.counts.sum() != len(pool.subjects.names):
        raise InvalidProblem(
            f"pulls: give one run for each of the {len(pool.subjects.names):,} subjects."
        )
    cost = None
    if (costs := read_costs(spec, pool)) is not None:
        cost = float(f"{costs_of_runs(spec, pool, runs) @ runs.counts:.12g}")
        if pool.subjects is None:
            refuse_free_runs(pool, costs)
            problem = replace(problem, costs=costs, spend=cost or None)
            notes.append("It is compared with the best design of the same cost.")
    if region is not None and grid is not None:
        problem = with_region_moments(problem, pool.need_factors("factors").model, region)
        notes.append(f"It is compared with the best design on a grid with {grid.description}.")
    elif elsewhere:
        notes.append(
            f"{elsewhere.pulls.sum():,.0f} of the runs are at settings that the pool does not "
            "have. They count, but the design is compared with the best one within the pool."
        )
    if runs.blocks is not None:
        notes.append("The runs' blocks were not counted; for that, give blocks.")
    result = evaluate_design(problem, runs.pulls(pool), should_stop, elsewhere)
    power = _power(spec, pool, runs)
    return Evaluation(
        **vars(result),
        cost=cost,
        least_distance=_least_distance(pool, runs),
        power=power,
        sigma=spec.sigma,
        delta=spec.delta,
        notes=notes + power_notes(power),
        read_as=pool.read_as,
        units=pool.units or None,
    )


def _power(spec: EvaluationSpec, pool: Pool, runs: Runs) -> Rows[TermPower] | None:
    return None if spec.effect is None else planned_power(spec, pool, [runs])


def _least_distance(pool: Pool, runs: Runs) -> float | None:
    """Return the distance between the closest two runs, with each range scaled to 0 to 1.

    It is None for a single run, or if there are too many different ones to compare.
    """
    points = runs.points(pool)[runs.counts > 0]
    if runs.counts.max(initial=0) > 1 or len(distinct_rows(points)[0]) < len(points):
        return 0.0
    cube = Cube.of_pool(pool)
    if len(points) ** 2 * (len(cube) + 40) > _MOST_DISTANCE_WORK:
        return None
    return finite(least_distance(cube.of(points)))


def _outside(region: Region | None, runs: Runs) -> list[str]:
    """Return a note that names the runs outside the region, if there are any."""
    if region is None or runs.settings is None or not len(region.bounds):
        return []
    is_outside = ~region.meets_inequalities(runs.settings, _SUM_SLACK)
    is_outside |= region.has_too_many(runs.settings)
    places = [runs.place(run) for run in np.flatnonzero(is_outside).tolist()]
    return [f"These lie outside the region: {listed(places)}."] if places else []


def _without_bounds(
    spec: EvaluationSpec, pool: Pool, region: Region | None, runs: Runs, notes: list[str]
) -> Evaluation:
    """Score runs in blocks, or on a grid too large to list, where no optimum can be solved for.

    The answer has the criteria's values, and only those efficiencies that have a closed form.
    """
    refuse_if_given(
        spec, ["constraints", "variances", "costs"], "it needs a listed pool, and no blocks"
    )
    repeats = runs.counts
    if not 0 < repeats.sum() <= MAX_RUNS or (region is not None and runs.settings is None):
        raise InvalidProblem(f"pulls: give from 1 to {MAX_RUNS:,} runs, by their settings.")
    which = runs.each_repeat()
    blocking = _blocking(spec, runs, which)
    bounds, error_bound = {}, None
    stated = replace(read_problem(spec, pool, len(which)), criterion="I")
    if stated.is_stacked:
        raise InvalidProblem(
            f"{'blocks' if spec.blocks else 'factors'}: several guesses, arms of several rows and "
            "targets by name need a pool that can be listed, and no blocks."
        )
    if region is None or runs.settings is None:
        values = runs.arms[which, None].astype(float)
        problem = scores_on_list(spec, stated, pool, blocking, None)
    else:
        model, values = pool.need_factors("factors").model, runs.settings[which]
        problem = scores_on_region(spec, stated, pool, region, blocking, None)
        if blocking is not None:
            _check_plots(spec, region, runs, which, blocking)
        elif spec.ridge is None and spec.targets is None and model.is_linear:
            scores = score_runs(model, values)
            bounds = scores.efficiency
            error_bound = scores.error_bound(model, len(values), spec.sigma, spec.delta)
    information = problem.information(values)
    criteria = problem.values(information, "DAEI")
    settings = None if runs.settings is None else runs.settings[which]
    power = _power(
        spec, pool, Runs(runs.arms[which], settings, blocking.blocks if blocking else None)
    )
    return Evaluation(
        status="optimal" if bounds else "best_found",
        rank=problem.rank,
        design_rank=information.rank,
        total=len(values),
        criteria=criteria,
        efficiency={name: bound for name, bound in bounds.items() if name in criteria},
        error_bound=error_bound,
        least_distance=_least_distance(pool, runs),
        sigma=spec.sigma,
        delta=spec.delta,
        power=power,
        notes=notes + power_notes(power),
        read_as=pool.read_as,
        units=pool.units or None,
    )


def _blocking(spec: EvaluationSpec, runs: Runs, which: Ints) -> Blocking | None:
    """Group the runs by their own block labels, or else by the request's block sizes in order."""
    if spec.blocks is None:
        return None
    sizes, ratio = spec.blocks.sizes or [], spec.blocks.variance_ratio
    if runs.blocks is not None:
        return Blocking(np.unique(runs.blocks[which], return_inverse=True)[1], ratio)
    if sum(sizes) != len(which):
        raise InvalidProblem(
            f"blocks: give each run its block, or sizes that add up to the {len(which)} runs."
        )
    return Blocking.in_turn(sizes, ratio)


def _check_plots(
    spec: EvaluationSpec, region: Region, runs: Runs, which: Ints, blocking: Blocking
) -> None:
    """Refuse a split plot in which a hard-to-change factor varies within a block."""
    assert runs.settings is not None
    values = runs.settings[which]
    leaders = values[blocking.leaders][blocking.blocks]
    for at in hard_factors(spec, region):
        factor = region.factors[at]
        # What was dialled may have come out a little off.
        differs = (
            np.abs(values[:, at] - leaders[:, at]) > 0.1 * factor.half_width * factor.is_numeric
        )
        if differs.any():
            run = int(differs.argmax())
            level = settings_of(region.factors, values[[run]])[0][factor.name]
            raise InvalidProblem(
                f"{runs.place(int(which[run]))}: {quoted(factor.name)} is hard to change, but is "
                f"{quoted(level)} here and otherwise in the same block."
            )
