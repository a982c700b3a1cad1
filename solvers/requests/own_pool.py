"""Builds a pool from the rows of a table of results, when the request gives no pool."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import distinct_rows
from solvers.quoting import listed
from solvers.requests.analysis_spec import AnalysisSpec
from solvers.requests.parts import MAX_COMPONENTS, Mixture
from solvers.requests.pools import pool_of, with_intercept
from solvers.requests.regions import components, read_factors, read_model, region_of
from solvers.requests.runs import conditions_in
from solvers.space.candidates import CandidateList
from solvers.space.factors import Factor, Values
from solvers.space.pool import Pool
from solvers.space.region import Region
from solvers.space.runs import Runs
from solvers.tables.dataset import Dataset
from solvers.tables.patterns import constant_sum, usual_total


def pool_of_vectors(spec: AnalysisSpec, dataset: Dataset) -> Pool:
    """Return a pool of the distinct named arms in a table of results, with their vectors."""
    names, columns = dataset.one("names"), dataset.all("number")
    assert names is not None and names.levels is not None
    if not columns:
        raise InvalidProblem("run_sheet: its arms have no vectors; give the pool, or a model.")
    if "" in names.levels:
        row = int((names.values == names.levels.index("")).argmax())
        dataset.refuse(row, names, "the cell is empty")
    runs = np.unique(names.codes, return_index=True)[1]
    vectors = np.column_stack([column.values[runs] for column in columns])
    note = f"Only the {len(runs):,} arms that were run are predicted; for all, give the pool."
    labels = [column.name for column in columns]
    pool = Pool(vectors, list(map(str, names.levels)), labels, notes=[note])
    return with_intercept(pool) if spec.intercept else pool


def pool_of_settings(spec: AnalysisSpec, dataset: Dataset) -> tuple[Pool, Region, Runs]:
    """Return a pool of the distinct settings in a table of results, their region, and the runs."""
    if spec.exclude or spec.intercept is not None:
        raise InvalidProblem(f"{'exclude' if spec.exclude else 'intercept'}: it needs a pool.")
    listed_runs = read_factors(dataset)
    factors, values = listed_runs.factors, listed_runs.values(slice(None))
    mixture, notes = _stated_mixture(spec, dataset, listed_runs), []
    if mixture is None and spec.mean is None and (mixture := _found_mixture(factors, values)):
        notes = [
            f"{listed(mixture.components)} add up to {mixture.total:g} in every run, so they are "
            "fitted as a mixture."
        ]
    spec = spec.model_copy(update={"mixture": mixture})
    region = region_of(spec, factors)
    first_runs, arms = distinct_rows(values)
    distinct = values if len(first_runs) == len(values) else values[first_runs]
    pool = pool_of(CandidateList(factors, distinct), read_model(spec, factors))
    runs = replace(conditions_in(dataset), arms=arms, settings=values)
    return replace(pool, notes=notes), region, runs


def _stated_mixture(spec: AnalysisSpec, dataset: Dataset, runs: CandidateList) -> Mixture | None:
    """Return the request's mixture, spelt as in the table. The default total is the runs' own."""
    if spec.mixture is None:
        return None
    spelt = [c.name if (c := dataset.find(name)) else name for name in spec.mixture.components]
    mixture = spec.mixture.model_copy(update={"components": spelt})
    own = components(spec.model_copy(update={"mixture": mixture}), runs.factors)
    if "total" not in spec.mixture.model_fields_set:
        mixture.total = usual_total(runs.values(slice(None))[:, own])
    return mixture


def _found_mixture(factors: Sequence[Factor], values: Values) -> Mixture | None:
    """Detect a mixture: factors whose sum is the same in every run.

    An ordinary model with an intercept could estimate none of them.
    """
    numeric = [at for at, factor in enumerate(factors) if factor.is_numeric]
    found = constant_sum(values if len(numeric) == len(factors) else values[:, numeric])
    if found is None or len(found[0]) > MAX_COMPONENTS:
        return None
    return Mixture(components=[factors[numeric[at]].name for at in found[0]], total=found[1])
