"""Reads a request's pool of arms: vectors, a grid of factors, or a table of candidates."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from solvers.errors import InvalidProblem
from solvers.fields import ParsedVectors
from solvers.numerics.arrays import Numbers
from solvers.numerics.intercept import columns_of_ones
from solvers.numerics.span import as_arms, as_matrix
from solvers.requests.analysis_spec import AnalysisSpec, StudySpec
from solvers.requests.design_spec import DesignGoalSpec
from solvers.requests.guesses import parameter_names
from solvers.requests.parts import MAX_LEVELS
from solvers.requests.pool_spec import PoolSpec
from solvers.requests.regions import (
    components,
    inequalities,
    means_of,
    read_factors,
    read_model,
    read_region,
)
from solvers.sizes import MAX_NAME, MAX_NUMBERS, check_size
from solvers.space.candidates import (
    MAX_COMBINATIONS,
    CandidateList,
    Candidates,
    Grid,
    GridPoints,
    Points,
    grid_size,
)
from solvers.space.expressions import factors_in
from solvers.space.factors import Values
from solvers.space.formulas import is_named, names_in, response_in
from solvers.space.large_pool import LargePool
from solvers.space.lattice import lattice
from solvers.space.model_matrix import INTERCEPT, Model
from solvers.space.pool import Factorial, Pool
from solvers.space.region import Region
from solvers.tables.cells import Cells
from solvers.tables.dataset import Dataset
from solvers.tables.frames import cells_of_array, cells_of_records
from solvers.tables.headings import REWARD, VARIANCE
from solvers.tables.pools import read_candidate_table, read_vector_table
from solvers.tables.roles import Stated
from solvers.tables.sheet import free_heading
from solvers.tables.table import Table

_MOST_PREDICTED = 2000


def read_pool(spec: PoolSpec, any_powers: bool = False) -> Pool:
    """Return every arm that a request offers, from its `arms`, `factors` or `candidates`.

    A grid of factors must be small enough to list. `any_powers` lets the formula have a term such
    as x² even if x has too few planned levels for it. An analysis needs that, as more may have been
    run.
    """
    if (region := read_region(spec)) is not None:
        allows = region.allows if len(region.bounds) else None
        grid = Grid(region.factors, region.exclude, allows)
        return pool_of(grid, _model(spec, region, any_powers))
    if spec.candidates is not None:
        return _candidate_table(spec)
    if spec.arms is None:
        raise InvalidProblem("arms: give arms, factors or candidates.")
    if isinstance(spec.arms, Cells | Dataset):
        pool = _vector_table(spec.arms, spec)
    elif isinstance(spec.arms, LargePool):
        pool = spec.arms.gathered()
    elif isinstance(spec.arms, ParsedVectors):
        pool = replace(read_vectors(spec.arms.matrix, "arms"), names=spec.arms.names)
    else:
        pool = read_vectors(spec.arms, "arms")
    if pool.vectors.ndim > 2 and (
        not isinstance(spec, DesignGoalSpec) or isinstance(spec, StudySpec)
    ):
        raise InvalidProblem(
            "arms: those of several rows can be planned but not analysed; to estimate, give each "
            "row as an arm."
        )
    return with_intercept(pool) if spec.intercept else pool


def pool_to_predict(spec: PoolSpec, most_listed: float = math.inf) -> Pool:
    """Return the arms at which an analysis predicts the response.

    Continuous factors get a coarse grid. A grid that is too large to list gives a placeholder,
    marked `is_partial`.
    """
    if (region := read_region(spec)) is None:
        return read_pool(spec)
    model = _model(spec, region, any_powers=True)
    is_small = grid_size(region.factors) <= most_listed or spec.variances is not None
    if not region.continuous and is_small and is_listable(region, model):
        return read_pool(spec, any_powers=True)
    grid = lattice(region, _MOST_PREDICTED, finest=11) if region.continuous else None
    if grid is not None and len(grid.values):
        return pool_of(Points(region.factors, grid.values), model)
    refuse_if_given(spec, ["variances"], "there are too many combinations of the factors to list")
    return replace(pool_of_points(model, region), is_partial=True)


def pool_of(candidates: Candidates, model: Model) -> Pool:
    """Return the pool whose arms are these candidate settings, with the model's vector for each."""
    check_size(len(candidates), model.width, "factors", model.guess_count)
    return Pool(model.arms(candidates), None, model.names, Factorial(candidates, model))


def pool_of_points(model: Model, region: Region, values: Values | None = None) -> Pool:
    """Return a pool of the distinct rows of `values`, without listing the region's whole grid.

    Arms on a grid are named by their index in it. With no `values` the pool has one arbitrary
    point, which is enough to read runs by their settings.
    """
    values = region.sample(1, np.random.default_rng(0)) if values is None else values
    points = GridPoints(model.factors, np.unique(values, axis=0))
    is_grid = region.is_whole_grid and not region.continuous and points.is_on_grid()
    return replace(
        pool_of(points, model), names=list(map(str, points.indices())) if is_grid else None
    )


def is_listable(region: Region, model: Model) -> bool:
    """Whether the region's combinations of levels are few enough to list as a pool."""
    size = grid_size(region.factors)
    return size <= MAX_COMBINATIONS and size * model.width <= MAX_NUMBERS


def refuse_if_given(spec: PoolSpec, fields: Sequence[str], cause: str) -> None:
    """Raise InvalidProblem with `cause` if the request sets any of `fields`."""
    for field in fields:
        if getattr(spec, field, None):
            raise InvalidProblem(f"{field}: {cause}.")


def _model(spec: PoolSpec, region: Region, any_powers: bool) -> Model:
    has_formula = any_powers and not is_named(spec.model or "linear")
    return read_model(
        spec, region.factors, [MAX_LEVELS] * len(region.factors) if has_formula else None
    )


def with_intercept(pool: Pool) -> Pool:
    """Return the pool with a first column of ones, unless it already has a column of ones."""
    if pool.vectors.ndim > 2:
        raise InvalidProblem("intercept: with arms of several rows, write the column of ones in.")
    return pool if columns_of_ones(pool.vectors).any() else _with_ones(pool)


def large_with_intercept(large: LargePool) -> LargePool:
    """Add a first column of ones to a pool that is read in blocks, unless it already has one.

    If the first arms have a column of ones, the whole pool is read once to check the others.
    """
    blocks, may_have_ones = large.blocks, columns_of_ones(large.first.vectors).any()
    if may_have_ones and blocks.fold(lambda b: columns_of_ones(b.rows), lambda a, b: a & b).any():
        return large
    large.blocks.add_ones()
    return replace(large, first=_with_ones(large.first))


def _with_ones(pool: Pool) -> Pool:
    labels = pool.columns or [f"x{column}" for column in range(pool.vectors.shape[1])]
    vectors = np.insert(pool.vectors, 0, 1, axis=1)
    return replace(pool, vectors=vectors, columns=[free_heading(INTERCEPT, labels), *labels])


def read_vectors(given: Sequence[Any] | Mapping[str, Any] | Numbers, field: str) -> Pool:
    """Read a list, mapping or array of vectors as a pool.

    An arm may be a list of rows; arms with fewer rows than others are padded with zeros.
    """
    if isinstance(given, np.ndarray):
        matrix = as_arms(given) if field == "arms" else as_matrix(given, field)
        check_size(len(matrix), matrix[0].size, field, matrix[0].size // matrix.shape[-1])
        return Pool(matrix)
    names = list(given) if isinstance(given, Mapping) else None
    arms = list(given.values()) if isinstance(given, Mapping) else given
    has_rows = bool(arms and arms[0]) and isinstance(arms[0][0], list)
    first = arms[0][0] if has_rows else next(iter(arms), None)
    if not first:
        raise InvalidProblem(f"{field}: give at least one vector, of at least one number.")
    for number, arm in enumerate(arms):
        for row in (arm or [arm]) if has_rows else (arm,):
            if len(row) != len(first):
                place = f"{field}.{names[number]}" if names else f"{field}[{number}]"
                raise InvalidProblem(
                    f"{place}: its length is {len(row)}, but the first vector's is {len(first)}."
                )
    depth = max(map(len, arms)) if has_rows else 1
    check_size(len(arms), depth * len(first), field, depth)
    if has_rows:
        arms = [arm + [[0.0] * len(first)] * (depth - len(arm)) for arm in arms]
    return Pool(as_arms(np.array(arms, dtype=float)), names)


def _vector_table(given: Cells | Dataset, spec: PoolSpec) -> Pool:
    if isinstance(given, Dataset):
        vectors, dataset = np.column_stack([c.values for c in given.all("number")]), given
    else:
        table = Table(given, "arms", spec.header, spec.decimal)
        vectors, dataset = read_vector_table(table, stated_columns(spec, table), spec.names)
    labels = [column.name for column in dataset.all("number")]
    is_unheaded = any(re.fullmatch(r"column \d+", label) for label in labels)
    has_labels = not is_unheaded and max(map(len, labels)) <= MAX_NAME
    return _from_table(Pool(vectors, None, labels if has_labels else None), dataset)


def _candidate_table(spec: PoolSpec) -> Pool:
    given = spec.candidates
    if isinstance(given, np.ndarray):
        given = cells_of_array(as_matrix(given, "candidates"))
    elif isinstance(given, list):
        given = cells_of_records(given, "candidates")
    if isinstance(given, Cells):
        table = Table(given, "candidates", spec.header, spec.decimal)
        results = [REWARD, VARIANCE, response_in(spec.model or "") or REWARD]
        stated = {**stated_columns(spec, table), **modelled_columns(spec)}
        given = read_candidate_table(table, stated, spec.names, results)
    assert given is not None
    candidates = read_factors(given)
    pool = _from_table(pool_of(candidates, read_model(spec, candidates.factors)), given)
    if pool.names is None and pool.rows is not None:
        pool = replace(pool, names=[f"row {row}" for row in pool.rows.tolist()])
    is_limited = spec.exclude or spec.region or (spec.mixture and spec.mixture.at_most)
    return _without_excluded(pool, spec) if is_limited else pool


def stated_columns(spec: PoolSpec, table: Table) -> Stated:
    """Return the column names that the request lists in `ignore`, `numbers` and `categories`.

    If an analysis has both a pool table and a results table, names that `table` lacks are dropped,
    since they may belong to the other.
    """
    stated = {name: getattr(spec, name) or [] for name in ("ignore", "numbers", "categories")}
    if not (isinstance(spec, AnalysisSpec) and spec.table is not None):
        return stated
    return {name: [h for h in own if table.find(h) is not None] for name, own in stated.items()}


def modelled_columns(spec: PoolSpec) -> Stated:
    """Return the columns that the request's formula names, under the key `model` or `mean`.

    The list is empty for a named model such as `quadratic`, which uses every factor.
    """
    if means := means_of(spec):
        names = (factors_in(own.mean, parameter_names(own.mean, own.parameters)) for own in means)
        return {"mean": list(dict.fromkeys(chain.from_iterable(names)))}
    return {"model": list(names_in(spec.model or "linear") or ())}


def _without_excluded(pool: Pool, spec: PoolSpec) -> Pool:
    factorial = pool.need_factors("exclude")
    table, allowed = factorial.candidates, np.ones(len(pool), dtype=bool)
    for number, settings in enumerate(spec.exclude or ()):
        allowed &= ~table.matching(settings, f"exclude[{number}]")
    allowed &= Region(table.factors, inequalities(spec)).allows(table.values(slice(None)))
    field = "region" if spec.region else "exclude"
    if allowed.any() and spec.mixture and spec.mixture.at_most:
        amounts = table.values(slice(None))[:, components(spec, table.factors)]
        allowed &= np.count_nonzero(amounts, axis=1) <= spec.mixture.at_most
        field = "mixture.at_most"
    kept = np.flatnonzero(allowed)
    if not len(kept):
        raise InvalidProblem(f"{field}: no candidate is left.")
    return replace(
        pool,
        vectors=pool.vectors[kept],
        names=[pool.name(arm) for arm in kept.tolist()],
        factorial=replace(factorial, candidates=CandidateList(table.factors, table.values(kept))),
        rows=None if pool.rows is None else pool.rows[kept],
    )


def _from_table(pool: Pool, dataset: Dataset) -> Pool:
    """Add to a pool what its table says of it: names, row numbers, roles, units and notes."""
    names, places = dataset.one("names"), dataset.places
    return replace(
        pool,
        names=list(map(str, names.levels or ())) if names else None,
        rows=places.numbers if places.noun else None,
        read_as=dataset.read_as,
        units=dataset.units,
        notes=dataset.notes,
    )
