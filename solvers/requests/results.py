"""Reads the input of an analysis: the runs with their responses, and the pool to predict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Flags, Floats, Ints
from solvers.quoting import listed, quoted
from solvers.requests.analysis_spec import AnalysisSpec, EstimateSpec
from solvers.requests.covariates import subjects_covariates, with_covariates_held
from solvers.requests.own_pool import pool_of_settings, pool_of_vectors
from solvers.requests.pools import modelled_columns, pool_of, pool_to_predict, stated_columns
from solvers.requests.regions import read_region
from solvers.requests.runs import (
    check_counts,
    conditions_in,
    planned_columns,
    refuse_far_settings,
    refuse_other_totals,
    runs_in_dataset,
    runs_in_list,
)
from solvers.space.candidates import Points, nearest
from solvers.space.factors import Factor
from solvers.space.formulas import response_in
from solvers.space.model_matrix import INTERCEPT, Model
from solvers.space.pool import Pool
from solvers.space.region import Region
from solvers.space.runs import Runs
from solvers.tables.dataset import Column, Dataset, Role
from solvers.tables.headings import ARM, BLOCK, REWARD, SUBJECT, VARIANCE, loose
from solvers.tables.results import Measured, open_sheet, own_vectors, read_results
from solvers.tables.table import Table

_SAME_LEVEL = 0.1  # of a factor's half width: 151 for 150 is no level of its own


@dataclass(frozen=True)
class Results:
    """The data that a model is fitted to: runs, responses, blocks, covariates and the pool."""

    pool: Pool
    region: Region | None  # None where only the pool's arms can be run
    runs: Runs  # those that have any response
    responses: dict[str, Floats]  # for each of the runs; NaN where it lacks this one
    trials: Floats
    is_kept: Flags  # for each run that was given, whether it is among `runs`
    left_out: list[str]  # where the other runs stand in the input, such as "row 7"
    read_as: dict[str, Role] | None
    notes: list[str]
    is_own_pool: bool = False  # whether the pool is only what the sheet shows to have been run
    covariates: Sequence[Column] = ()  # with the runs' order, if that is given
    units: dict[str, str] = field(default_factory=dict)
    blocks: dict[str, Ints] = field(default_factory=dict)  # each way in which runs are grouped
    run_order: Column | None = None  # if a heading gives it, and the request does not
    rounds: Ints | None = None  # each run's round, if the results are a study's


def results_in_request(spec: EstimateSpec) -> Results:
    """Read and check the results in an estimate request's `observations` or `run_sheet`."""
    return _checked(spec, _observed(spec)) if spec.run_sheet is None else _in_sheet(spec)


def analysis_pool(spec: AnalysisSpec, most_listed: float = math.inf) -> Pool:
    """Return the pool of arms at which an analysis predicts the response.

    Its model vectors are unweighted, even for a logistic or Poisson model.
    """
    return pool_to_predict(_unweighted(spec), most_listed)


def results_in(
    spec: AnalysisSpec, measured: Measured, responses: Sequence[str], planned: Pool | None
) -> Results:
    """Build checked `Results` from a table that has been read.

    If no pool was `planned`, the table's own distinct runs become the pool.
    """
    dataset, plain = measured.runs, _unweighted(spec)
    if planned is None and dataset.blocks and not dataset.all("number", "category"):
        # Only the variances are wanted, as in a gauge study.
        pool, region = Pool(np.ones((1, 1)), ["mean"], [INTERCEPT]), None
        runs = replace(conditions_in(dataset), arms=np.zeros(len(dataset), dtype=np.int64))
    elif planned is None and not dataset.one("names"):
        pool, region, runs = pool_of_settings(plain, dataset)
    else:
        pool, region = planned or pool_of_vectors(plain, dataset), read_region(spec)
        runs = runs_in_dataset(dataset, pool)
    results = Results(
        pool,
        region,
        runs,
        {name: column.values for name in responses if (column := dataset.find(name))},
        _trial_counts(dataset),
        measured.is_kept,
        measured.left_out,
        (pool.read_as or {}) | dataset.read_as,
        [*pool.notes, *dataset.notes],
        is_own_pool=planned is None,
        covariates=dataset.all("covariate", "order"),
        units=pool.units | dataset.units,
        blocks={column.name: column.codes for column in dataset.blocks},
        run_order=None if dataset.one("order") else dataset.run_order,
    )
    return _checked(spec, results)


def check_response_in_model(model: str | None, responses: Sequence[str]) -> None:
    """Refuse a formula whose left side is not a response. `y` and `reward` may stand for any."""
    named = response_in(model or "")
    if named and loose(named) not in ("y", REWARD, *map(loose, responses)):
        raise InvalidProblem(
            f"model: it is a formula for {quoted(named)}, but response is {quoted(responses[0])}."
        )


def _unweighted(spec: AnalysisSpec) -> AnalysisSpec:
    """Return a copy of the request with the Gaussian family, so that its pool is not weighted.

    A logistic or Poisson design weights the model vectors, but a fit needs them as they are.
    """
    return spec.model_copy(update={"family": "gaussian"})


def _checked(spec: AnalysisSpec, results: Results) -> Results:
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
    """Return a pool of the same settings, with the vectors of another model."""
    new = pool_of(pool.need_factors("model").candidates, model)
    return replace(pool, vectors=new.vectors, columns=new.columns, factorial=new.factorial)


def _observed(spec: EstimateSpec) -> Results:
    pool, given = analysis_pool(spec), spec.observations or []
    is_kept = np.array([run.reward is not None for run in given])
    if not is_kept.any():
        raise InvalidProblem("observations: no run has a reward.")
    made = [run for run in given if run.reward is not None]
    runs = runs_in_list(made, "observations", pool, np.flatnonzero(is_kept).tolist())
    return Results(
        pool,
        read_region(spec),
        runs,
        {spec.responses[0]: np.array([run.reward for run in made])},
        np.array([run.trials for run in made], dtype=float),
        is_kept,
        [f"observations[{at}]" for at in np.flatnonzero(~is_kept).tolist()],
        pool.read_as,
        pool.notes,
        units=pool.units,
        blocks={} if runs.blocks is None else {BLOCK: runs.blocks},
    )


def _in_sheet(spec: EstimateSpec) -> Results:
    """Read the results in a request's table, settling the role of each column on the way."""
    assert spec.run_sheet is not None
    pool = analysis_pool(spec) if spec.has_pool and spec.factors is None else None
    wanted = [*spec.responses, response_in(spec.model or "") or REWARD, REWARD]
    wanted += (pool.factor_names if pool else spec.factors) or [ARM]
    table = open_sheet(spec.run_sheet, "run_sheet", spec.decimal, wanted)
    responses = _responses(spec, table)
    covariates, notes = _covariates(spec, table, responses)
    in_formula = {loose(name) for names in modelled_columns(spec).values() for name in names}
    has_treatment = bool(in_formula - set(map(loose, covariates)))
    modelled = [name for name in covariates if has_treatment and loose(name) in in_formula]
    labelled = [name for name in spec.categories or () if name in covariates]
    if modelled and spec.factors is not None:
        spec = _on_own_pool(spec)
    elif spec.factors is not None:
        own = [name for name in spec.categories or () if name not in labelled]
        spec = spec.model_copy(update={"categories": own})
        pool = analysis_pool(spec)
    if notes and spec.omits("ignore", "block") and loose(SUBJECT) not in in_formula:
        spec = spec.model_copy(update={"ignore": [SUBJECT]})
    stated = _stated_roles(spec, table, responses, [c for c in covariates if c not in modelled])
    planned = None
    if pool is not None:
        planned, stated["categories"] = planned_columns(pool), labelled
    elif spec.omits("model", "categories", "mean", "mixture", "region"):
        planned = own_vectors(table, stated)
    else:
        stated |= _model_roles(spec, stated)
    results = results_in(spec, read_results(table, stated, planned), responses, pool)
    results = replace(results, notes=[*results.notes, *notes])
    return _for_a_typical_subject(results, modelled) if modelled else results


def _stated_roles(
    spec: EstimateSpec, table: Table, responses: list[str], covariates: list[str]
) -> dict[str, list[str]]:
    """Return the columns that the request names, by the field that gives them their role."""
    stated = {"response": responses, "covariates": covariates}
    stated |= {name: [own] for name in ("trials", "order") if (own := getattr(spec, name))}
    stated["block"] = spec.stated_blocks
    return stated | {name: list(own) for name, own in stated_columns(spec, table).items()}


def _model_roles(spec: EstimateSpec, stated: dict[str, list[str]]) -> dict[str, list[str]]:
    """Return the columns that the request's formula and mixture name, keyed by request field.

    The result is meant to be merged into `stated`, the columns that the other fields name.
    """
    roles = {name: list(own) for name, own in modelled_columns(spec).items()}
    if spec.mixture:
        field = "mixture" if any(roles.values()) else "numbers"
        roles[field] = [*stated.get(field, ()), *spec.mixture.components]
    return roles


def _for_a_typical_subject(results: Results, covariates: list[str]) -> Results:
    """Make the results predict with the formula's covariates held at typical values."""
    pool, runs, note = with_covariates_held(results.pool, results.runs, covariates)
    roles: dict[str, Role] = dict.fromkeys(covariates, "covariate")
    return replace(
        results,
        pool=pool,
        runs=runs,
        region=None,
        is_own_pool=False,
        read_as=(results.read_as or {}) | roles,
        notes=[*results.notes, note],
    )


def _covariates(
    spec: EstimateSpec, table: Table, responses: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Return the headings of the covariate columns, and any note for the user about them.

    They are the request's `covariates`, or else those found in a run sheet that assigns treatments
    to subjects.
    """
    if spec.covariates is not None:
        return spec.covariates, []
    taken = [*(spec.factors or ()), *(spec.numbers or ()), *(spec.ignore or ())]
    taken += [*spec.stated_blocks, *filter(None, [spec.order, spec.trials])]
    is_listed = not spec.omits("arms", "candidates")
    if is_listed or not (found := subjects_covariates(table, responses, taken)):
        return [], []
    return found, [
        f"The columns after {SUBJECT} are taken as covariates: {listed(found)}. If you set some "
        "of them, name only the others (`covariates`)."
    ]


def _on_own_pool(spec: EstimateSpec) -> EstimateSpec:
    """Return the request without `factors`, so that the pool is built from the table's rows.

    This is needed when the formula also names covariates. The categorical factors are moved to
    `categories`, so that they stay categorical.
    """
    own = (name for name in spec.categories or () if name in (spec.factors or ()))
    region = read_region(spec.model_copy(update={"categories": list(own)}))
    assert region is not None
    labelled = [factor.name for factor in region.factors if not factor.is_numeric]
    categories = list(dict.fromkeys([*(spec.categories or ()), *labelled]))
    return spec.model_copy(update={"factors": None, "exclude": None, "categories": categories})


def _responses(spec: EstimateSpec, table: Table) -> list[str]:
    """Return the responses' headings: as stated, or else the formula's left side, or `reward`."""
    named = response_in(spec.model or "")
    is_column = named is not None and table.find(named) is not None
    if spec.response is None:
        return [named if named and is_column else REWARD]
    check_response_in_model(spec.model, spec.responses)
    if named and is_column and loose(named) not in map(loose, spec.responses):
        raise InvalidProblem(f"model: it is a formula for {quoted(named)}, which is no response.")
    return spec.responses


def _trial_counts(dataset: Dataset) -> Floats:
    if (column := dataset.one("trials")) is None:
        return np.ones(len(dataset))
    trials = column.values
    if (is_wrong := ~((trials >= 1) & (trials <= 1e15) & (trials % 1 == 0))).any():
        dataset.refuse(int(is_wrong.argmax()), column, "trials are a whole number from 1 up")
    return trials


def _as_it_was_run(pool: Pool, runs: Runs) -> Pool:
    """Adapt the pool to the runs that were made.

    `quadratic` squares a factor only if three of its levels were run, and a grid that is too large
    to list is replaced by the runs' own settings.
    """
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
    """Count a factor's distinct levels in the runs, merging values near one planned level."""
    if not factor.is_numeric:
        return len(factor.levels)
    distinct = np.unique(values)
    planned = factor.level_values[nearest(factor.level_values, distinct)]
    is_planned = np.abs(planned - distinct) <= _SAME_LEVEL * factor.half_width
    return len(np.unique(np.where(is_planned, planned, distinct)))


def _variances(spec: AnalysisSpec, pool: Pool, runs: Runs) -> Floats | None:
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
