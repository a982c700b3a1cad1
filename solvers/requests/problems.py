"""Reads a request's targets, constraints, guesses and prior into a `DesignProblem`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from solvers.errors import InvalidProblem, TooFewRuns
from solvers.numerics.arrays import Flags, Floats, Numbers
from solvers.numerics.intercept import columns_of_ones
from solvers.numerics.limits import Constraint
from solvers.numerics.span import check_entries
from solvers.numerics.stacks import unit_rows
from solvers.problem import DesignProblem, Guesses, OtherPulls
from solvers.quoting import listed, quoted
from solvers.requests.costs import read_costs
from solvers.requests.design_spec import DesignGoalSpec
from solvers.requests.guesses import read_guesses
from solvers.requests.parts import WeightLimit
from solvers.requests.pool_spec import PoolSpec
from solvers.requests.pools import read_vectors
from solvers.requests.runs import planned_columns, runs_in_dataset
from solvers.sizes import check_size
from solvers.space.factors import values_of
from solvers.space.guess_table import GuessTable, guess_names
from solvers.space.model_matrix import INTERCEPT, Model
from solvers.space.moments import moment_roots
from solvers.space.nonlinear import Link, NonlinearModel
from solvers.space.pool import Pool
from solvers.space.region import Region
from solvers.space.run_sheet import vector_headings
from solvers.space.runs import Runs
from solvers.tables.cells import Cells
from solvers.tables.pools import read_vector_table
from solvers.tables.results import read_made_runs
from solvers.tables.table import Table


def read_problem(
    spec: DesignGoalSpec, pool: Pool, runs: int, spend: float | None = None
) -> DesignProblem:
    """Build the numerical design problem that a request states on this pool.

    `runs` is the number of runs, or 0 if that is not known. If both `runs` and `spend` are given,
    the limit on the total cost becomes one more constraint.
    """
    check_size(len(pool), len(spec.constraints or ()), "constraints")
    link, costs = _link_on_vectors(spec, pool), read_costs(spec, pool)
    tables = guess_tables(spec, pool)
    names = guess_names(tables) or [pool.columns or vector_headings(pool)]
    widths, is_spent = list(map(len, names)), spend is not None and not runs
    targets = None if spec.names_targets else read_targets(spec, pool)
    constraints = [
        _constraint(limit, pool, runs, is_spent, f"constraints[{number}]")
        for number, limit in enumerate(spec.constraints or ())
    ]
    if costs is not None and spend is not None and runs:
        constraints.append(_within_spend(costs, spend, runs))
    weights = np.concatenate([table.weights for table in tables]) if len(names) > 1 else None
    return DesignProblem(
        arms=_weighted(pool.vectors, link, "arms"),
        arm_names=pool.names,
        guesses=None if weights is None else Guesses(widths, weights, spec.robust),
        coefficient_scale=pool.factorial.model.even_scale() if pool.factorial else None,
        targets=_weighted(targets.vectors, link, "targets") if targets else None,
        target_names=targets.names if targets else None,
        interest=_named_columns(spec, pool, names) if spec.names_targets else None,
        variances=None if spec.variances is None else pool.per_arm(spec.variances, 1, "variances"),
        choices=pool.subjects.choices if pool.subjects else None,
        constraints=constraints,
        prior=prior_rows(spec, pool, widths),
        sigma=spec.sigma,
        delta=spec.delta,
    )


def guess_tables(spec: PoolSpec, pool: Pool) -> Sequence[GuessTable]:
    """Return the parameter guesses of a nonlinear or generalised linear model; else none."""
    if pool.factorial is not None:
        return pool.factorial.model.guess_tables
    return [link.guesses] if (link := _link_on_vectors(spec, pool)) else []


def _link_on_vectors(spec: PoolSpec, pool: Pool) -> Link | None:
    if pool.factorial is not None or spec.family == "gaussian":
        return None
    names = pool.columns or vector_headings(pool)
    return Link(spec.family, read_guesses(spec, spec.parameters, names, is_mean=False))


def _weighted(vectors: Numbers, link: Link | None, field: str) -> Numbers:
    """Weight the vectors for a logistic or Poisson model, once for each guess at its coefficients.

    With no `link`, the model is linear, and the vectors are returned unchanged.
    """
    if link is None:
        return vectors
    count, columns = link.guesses.values.shape
    if vectors.shape[-1] != columns:
        raise InvalidProblem(f"{field} must have {columns} numbers each, as the arms do.")
    check_size(len(vectors), vectors[0].size * count, field, vectors[0].size * count // columns)
    check_entries(vectors.reshape(-1, columns), field)
    if not np.isfinite(rows := link.rows(vectors)).all():
        raise InvalidProblem(f"parameters: the mean overflows at some of the {field}.")
    return rows


def _named_columns(spec: DesignGoalSpec, pool: Pool, names: Sequence[Sequence[str]]) -> Flags:
    """Return a mask of the coefficients that the request's `targets` lists by name.

    A term's name selects all its coefficients. `names` has the coefficients' names under each
    parameter guess, and the mask covers those lists end to end.
    """
    known = {name: [name] for own in names for name in own}
    if pool.factorial and not isinstance(model := pool.factorial.model, NonlinearModel):
        known |= {t.name: [model.names[at] for at in t.columns] for t in model.term_columns()}
    wanted: set[str] = set()
    for name in map(str, spec.targets if isinstance(spec.targets, list) else ()):
        if (columns := known.get(name) or known.get(":".join(name.split(":")[::-1]))) is None:
            raise InvalidProblem(
                f"targets: {quoted(name)} is not one of the coefficients ({listed(list(known))})."
            )
        wanted.update(columns)
    for own in names:
        if wanted.isdisjoint(own):
            raise InvalidProblem(f"targets: the mean with {listed(own)} has none of them.")
    return np.array([name in wanted for own in names for name in own])


def _within_spend(costs: Floats, spend: float, runs: int) -> Constraint:
    if (least := runs * float(costs.min())) > spend * (1 + 1e-12):
        raise InvalidProblem(f"spend: it is too small, as {runs:,} runs cost at least {least:g}.")
    return Constraint(costs, max=max(spend / runs, float(costs.min())))


def prior_rows(spec: PoolSpec, pool: Pool, widths: Sequence[int] = ()) -> Floats | None:
    """Return the `ridge` prior as rows of pseudo-observations, or None if there is no ridge.

    The rows are √ridge·I, without the intercept's. `widths` has each guess's number of columns.
    """
    if spec.ridge is None:
        return None
    widths = widths or pool.vectors.shape[-1:]
    check_size(max(widths), max(widths), "ridge")
    if pool.factorial is None:
        is_intercept = columns_of_ones(pool.vectors.reshape(-1, pool.vectors.shape[-1]))
    else:
        is_intercept = np.array(pool.factorial.model.names) == INTERCEPT
    return np.asarray(
        np.sqrt(spec.ridge) * unit_rows(~np.resize(is_intercept, sum(widths)), widths)
    )


def with_region_moments(problem: DesignProblem, model: Model, region: Region) -> DesignProblem:
    """Return the problem with the I criterion averaging over the whole region, not a grid on it."""
    return replace(problem, region_root=moment_roots(model, region))


def pulls_elsewhere(runs: Runs, pool: Pool, every: bool = False) -> OtherPulls | None:
    """Return the runs whose settings match no arm of the pool, as model vectors with counts.

    With `every`, all the runs are returned in that form. Return None if there are no such runs.
    """
    which = np.arange(len(runs)) if every else runs.elsewhere
    if runs.repeats is not None:
        which = which[runs.repeats[which] > 0]
    if not len(which):
        return None
    check_size(len(which), pool.vectors.shape[1], "settings", pool.guess_count)
    return OtherPulls(
        runs.vectors(pool, which),
        runs.counts[which],
        np.ones(len(which)) if runs.variances is None else runs.variances[which],
    )


def read_targets(spec: DesignGoalSpec, pool: Pool) -> Pool | None:
    """Return the points whose predictions matter (`targets`) as vectors, or None if not given."""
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
        check_size(len(settings), model.width, "targets", model.guess_count)
        values = [values_of(model.factors, at, f"targets[{n}]") for n, at in enumerate(settings)]
        return Pool(model.rows(np.array(values, dtype=float)))
    else:
        targets = read_vectors([target for target in given if isinstance(target, list)], "targets")
    if pool.guess_count > 1 and targets.vectors.shape[1] == len(pool.columns or ()):
        return replace(targets, vectors=np.tile(targets.vectors, pool.guess_count))
    if spec.intercept and targets.vectors.shape[1] == pool.vectors.shape[1] - 1:
        return Pool(np.column_stack([np.ones(len(targets)), targets.vectors]), targets.names)
    return targets


def limit_notes(spec: DesignGoalSpec, problem: DesignProblem) -> list[str]:
    """Return a warning for each constraint whose `min` or `max` every design would meet.

    Those fields limit a mean over the runs, so the user may have meant a total.
    """
    notes = []
    for number, (limit, read) in enumerate(
        zip(spec.constraints or (), problem.constraints, strict=False)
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


def _constraint(
    limit: WeightLimit, pool: Pool, runs: int, is_spent: bool, field: str
) -> Constraint:
    """Convert one of the request's `constraints` to the solver's `Constraint`.

    A limit on a total is divided by `runs`, to become a limit on the mean. With `is_spent`, the
    number of runs depends on their cost, so the total is kept as it is.
    """
    coefficients, low, high = _coefficients(limit, pool, field), limit.min, limit.max
    for side, share, total in (("max", high, "at_most"), ("min", low, "at_least")):
        if limit.where is not None and share is not None and share > 1:
            raise InvalidProblem(
                f"{field}.{side}: it is a share of the runs, from 0 to 1; for a number of runs, "
                f"use {total}."
            )
    if not limit.counts_runs:
        return Constraint(coefficients, low, high)
    at_least = -np.inf if limit.at_least is None else limit.at_least
    at_most = np.inf if limit.at_most is None else limit.at_most
    if at_least > at_most:
        raise InvalidProblem(f"{field}: its at_least is above its at_most.")
    if is_spent:
        return Constraint(coefficients, low, high, limit.at_least, limit.at_most)
    if not runs:
        raise InvalidProblem(f"{field}: at_most and at_least need a budget, a spend, or blocks.")
    least, most = runs * float(coefficients.min()), runs * float(coefficients.max())
    slack = 1e-12 * max(abs(least), abs(most))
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
