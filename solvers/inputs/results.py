"""What an analysis is given: runs with their responses, and the pool to predict."""

from dataclasses import dataclass, replace

import numpy as np

from solvers.errors import InvalidProblem
from solvers.inputs.own_pool import own_candidates, own_vectors
from solvers.inputs.pools import pool_of, pool_to_predict
from solvers.inputs.regions import read_region
from solvers.inputs.result_sheet import ResultSheet
from solvers.inputs.run_checks import check_counts, refuse_far_settings, refuse_other_totals
from solvers.inputs.runs import runs_in_list, runs_in_sheet
from solvers.models.candidates import Points, nearest
from solvers.models.factors import Factor
from solvers.models.model_matrix import Model
from solvers.models.pool import Pool
from solvers.models.region import Region
from solvers.models.run_sheet import VARIANCE
from solvers.models.runs import Runs
from solvers.numerics.arrays import Flags, Floats
from solvers.spec import EstimateSpec
from solvers.tables.roles import Role

_SAME_LEVEL = 0.1  # of a factor's half width: 151 for 150 is no level of its own


@dataclass(frozen=True)
class Results:
    pool: Pool
    region: Region | None  # None where only the pool's arms can be run
    runs: Runs  # those that have any response
    responses: dict[str, Floats]  # for each of the runs; NaN where it lacks this one
    trials: Floats
    is_kept: Flags  # for each run that was given, whether it is among `runs`
    left_out: list[str]  # the places of the others
    read_as: dict[str, Role] | None
    notes: list[str]
    is_own_pool: bool = False  # whether the pool is only what the sheet shows to have been run


def read_results(spec: EstimateSpec) -> Results:
    # A design's vectors are weighted by the family at the guesses; a fit's are not.
    plain = spec.model_copy(update={"family": "gaussian"})
    results = _observed(plain) if spec.run_sheet is None else _in_sheet(plain)
    pool, runs = results.pool, results.runs
    if results.region is not None and results.region.components:
        refuse_other_totals(runs, pool, results.region.total)
    if spec.family != "gaussian":
        trials = results.trials if spec.family == "binomial" else None
        for name, counts in results.responses.items():
            check_counts(name, counts, trials, runs.place)
    if not results.is_own_pool:
        refuse_far_settings(runs, pool)
        pool = _as_it_was_run(pool, runs)
    return replace(results, pool=pool, runs=replace(runs, variances=_variances(spec, pool, runs)))


def with_model(pool: Pool, model: Model) -> Pool:
    new = pool_of(pool.need_factors("model").candidates, model)
    return replace(pool, vectors=new.vectors, columns=new.columns, factorial=new.factorial)


def _observed(spec: EstimateSpec) -> Results:
    pool, given = pool_to_predict(spec), spec.observations or []
    is_kept = np.array([run.reward is not None for run in given])
    if not is_kept.any():
        raise InvalidProblem("observations: no run has a reward.")
    made = [run for run in given if run.reward is not None]
    return Results(
        pool,
        read_region(spec),
        runs_in_list(made, "observations", pool, np.flatnonzero(is_kept).tolist()),
        {spec.responses[0]: np.array([run.reward for run in made])},
        np.array([run.trials for run in made], dtype=float),
        is_kept,
        [f"observations[{at}]" for at in np.flatnonzero(~is_kept).tolist()],
        pool.read_as,
        pool.notes,
    )


def _in_sheet(spec: EstimateSpec) -> Results:
    planned = pool_to_predict(spec) if spec.has_pool else None
    sheet = ResultSheet(spec, planned)
    region: Region | None
    if planned is None and not sheet.has_vectors:
        pool, region, runs = own_candidates(spec, sheet)
    else:
        pool, region = planned or own_vectors(spec, sheet), read_region(spec)
        runs = runs_in_sheet(sheet.table, pool, sheet.block_column(pool))
    read_as, notes = sheet.reading(pool, is_planned=planned is not None)
    return Results(
        pool,
        region,
        runs,
        sheet.responses,
        sheet.trials,
        sheet.is_kept,
        sheet.left_out,
        read_as,
        notes,
        is_own_pool=planned is None,
    )


def _as_it_was_run(pool: Pool, runs: Runs) -> Pool:
    """The squares of `quadratic` follow the runs' levels. A huge grid gives way to the runs."""
    if pool.factorial is None or runs.settings is None:
        return pool
    model = planned = pool.factorial.model
    if planned.is_linear:
        counts = list(map(_levels_run, planned.factors, runs.settings.T))
        model = Model(planned.text, planned.factors, counts, planned.components)
    if pool.is_partial:
        distinct = Points(model.factors, np.unique(runs.settings, axis=0))
        return replace(pool_of(distinct, model), is_partial=True)
    return pool if model.terms == planned.terms else with_model(pool, model)


def _levels_run(factor: Factor, values: Floats) -> int:
    if not factor.is_numeric:
        return len(factor.levels)
    distinct = np.unique(values)
    planned = factor.level_values[nearest(factor.level_values, distinct)]
    is_planned = np.abs(planned - distinct) <= _SAME_LEVEL * factor.half_width
    return len(np.unique(np.where(is_planned, planned, distinct)))


def _variances(spec: EstimateSpec, pool: Pool, runs: Runs) -> Floats | None:
    variances, field = runs.variances, VARIANCE
    if spec.variances is not None:
        variances, field = pool.per_arm(spec.variances, 1, "variances"), "variances"
    if variances is not None and not (variances.min() >= 1e-50 and variances.max() <= 1e50):
        raise InvalidProblem(f"{field}: each must be positive, between 1e-50 and 1e50.")
    if spec.variances is None or variances is None:
        return variances
    if len(elsewhere := runs.elsewhere):
        raise InvalidProblem(
            f"{runs.place(int(elsewhere[0]))}: variances has none for these settings, which are "
            f"not in the pool; give each run's in a column {VARIANCE} instead."
        )
    return variances[runs.arms]
