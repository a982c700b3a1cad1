"""The problem on vectors that a request states."""

from dataclasses import replace

import numpy as np

from solvers.errors import InvalidProblem, TooFewRuns
from solvers.numerics.arrays import Floats, Numbers
from solvers.numerics.intercept import columns_of_ones
from solvers.numerics.limits import Constraint
from solvers.numerics.linalg import semidefinite_root
from solvers.problem import DesignProblem, OtherPulls
from solvers.requests.pools import read_vectors
from solvers.requests.runs import planned_columns, runs_in_dataset
from solvers.requests.spec import GoalSpec, PoolSpec, WeightLimit
from solvers.sizes import check_size
from solvers.space.factors import values_of
from solvers.space.model_matrix import INTERCEPT, Model
from solvers.space.moments import region_moments
from solvers.space.pool import Pool
from solvers.space.region import Region
from solvers.space.runs import Runs
from solvers.tables.cells import Cells
from solvers.tables.pools import read_vector_table
from solvers.tables.results import read_made_runs
from solvers.tables.table import Table


def read_problem(spec: GoalSpec, pool: Pool, runs: int) -> DesignProblem:
    """`runs` is 0 if their number is not stated."""
    targets, constraints = read_targets(spec, pool), spec.constraints or []
    check_size(len(pool), len(constraints), "constraints")
    return DesignProblem(
        arms=pool.vectors,
        arm_names=pool.names,
        coefficient_scale=pool.factorial.model.even_scale() if pool.factorial else None,
        targets=targets.vectors if targets else None,
        target_names=targets.names if targets else None,
        variances=None if spec.variances is None else pool.per_arm(spec.variances, 1, "variances"),
        constraints=[
            _constraint(limit, pool, runs, f"constraints[{number}]")
            for number, limit in enumerate(constraints)
        ],
        prior=prior_rows(spec, pool),
        sigma=spec.sigma,
        delta=spec.delta,
    )


def prior_rows(spec: PoolSpec, pool: Pool) -> Floats | None:
    """√ridge·I, without the row of a column that is all ones."""
    if spec.ridge is None:
        return None
    terms = pool.vectors.shape[1]
    check_size(terms, terms, "ridge")
    if pool.factorial is None:
        is_intercept = columns_of_ones(pool.vectors)
    else:
        is_intercept = np.array(pool.factorial.model.names) == INTERCEPT
    return np.asarray(np.sqrt(spec.ridge) * np.eye(terms)[~is_intercept])


def with_region_moments(problem: DesignProblem, model: Model, region: Region) -> DesignProblem:
    """So that I averages over the whole region, not over a grid on it."""
    return replace(problem, region_root=semidefinite_root(region_moments(model, region)[1]))


def pulls_elsewhere(runs: Runs, pool: Pool, every: bool = False) -> OtherPulls | None:
    """Those at settings that the pool does not have, or `every` one."""
    which = np.arange(len(runs)) if every else runs.elsewhere
    if runs.repeats is not None:
        which = which[runs.repeats[which] > 0]
    if not len(which):
        return None
    check_size(len(which), pool.vectors.shape[1], "settings")
    return OtherPulls(
        runs.vectors(pool, which),
        runs.counts[which],
        np.ones(len(which)) if runs.variances is None else runs.variances[which],
    )


def read_targets(spec: GoalSpec, pool: Pool) -> Pool | None:
    given = spec.targets
    if given is None:
        return None
    if isinstance(given, Cells):
        table = Table(given, "targets", decimal=spec.decimal)
        if pool.factorial:
            made = read_made_runs(table, planned_columns(pool))
            return Pool(runs_in_dataset(made.runs, pool).vectors(pool))
        given, _ = read_vector_table(table, {}, None)
    if not isinstance(given, list):
        targets = read_vectors(given, "targets")
    elif settings := [target for target in given if isinstance(target, dict)]:
        model = pool.need_factors("targets").model
        check_size(len(settings), len(model.names), "targets")
        values = [values_of(model.factors, at, f"targets[{n}]") for n, at in enumerate(settings)]
        return Pool(model.rows(np.array(values, dtype=float)))
    else:
        targets = read_vectors([target for target in given if isinstance(target, list)], "targets")
    if spec.intercept and targets.vectors.shape[1] == pool.vectors.shape[1] - 1:
        return Pool(np.column_stack([np.ones(len(targets)), targets.vectors]), targets.names)
    return targets


def limit_notes(spec: GoalSpec, problem: DesignProblem) -> list[str]:
    """Point out each limit on a mean that can never bind, as it may be meant for the total."""
    notes = []
    for number, (limit, read) in enumerate(
        zip(spec.constraints or (), problem.constraints, strict=True)
    ):
        least, most = float(np.min(read.coefficients)), float(np.max(read.coefficients))
        is_idle = limit.max is not None and limit.max >= most and limit.where is None
        if is_idle or (limit.min is not None and limit.min < least and limit.max is None):
            side, total = ("max", "at_most") if is_idle else ("min", "at_least")
            notes.append(
                f"constraints[{number}].{side} can never bind: it limits the mean over the runs, "
                f"which lies between {least:g} and {most:g}. To limit the total, use {total}."
            )
    return notes


def _constraint(limit: WeightLimit, pool: Pool, runs: int, field: str) -> Constraint:
    """Restate limits on a total as limits on the mean."""
    coefficients, low, high = _coefficients(limit, pool, field), limit.min, limit.max
    for side, share, total in (("max", high, "at_most"), ("min", low, "at_least")):
        if limit.where is not None and share is not None and share > 1:
            raise InvalidProblem(
                f"{field}.{side}: it is a share of the runs, from 0 to 1; for a number of runs, "
                f"use {total}."
            )
    if not limit.counts_runs:
        return Constraint(coefficients, low, high)
    if not runs:
        raise InvalidProblem(f"{field}: at_most and at_least need a budget, or blocks.")
    least, most = runs * float(coefficients.min()), runs * float(coefficients.max())
    slack = 1e-12 * max(abs(least), abs(most))
    at_least = -np.inf if limit.at_least is None else limit.at_least
    at_most = np.inf if limit.at_most is None else limit.at_most
    if at_least > at_most:
        raise InvalidProblem(f"{field}: its at_least is above its at_most.")
    if at_least > most + slack or at_most < least - slack:
        raise TooFewRuns(
            f"{field} is impossible: its total over {runs:,} runs lies between {least:g} and "
            f"{most:g}."
        )
    if limit.at_least is not None:
        low = max(at_least / runs, -np.inf if low is None else low)
    if limit.at_most is not None:
        high = min(at_most / runs, np.inf if high is None else high)
    return Constraint(coefficients, low, high)


def _coefficients(limit: WeightLimit, pool: Pool, field: str) -> Numbers:
    if limit.where is None:
        return pool.per_arm(limit.coefficients or [], 0, f"{field}.coefficients")
    field += ".where"
    return pool.need_factors(field).candidates.matching(limit.where, field)
