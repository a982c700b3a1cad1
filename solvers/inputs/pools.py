"""The pool that a request offers: vectors, a grid of factors, or a table of candidates."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from solvers.analysis.intercept import columns_of_ones
from solvers.errors import InvalidProblem
from solvers.inputs.columns import columns_named, read_factors, role_notes
from solvers.inputs.regions import inequalities, read_model, read_region
from solvers.models.candidates import (
    MAX_COMBINATIONS,
    CandidateList,
    Candidates,
    Grid,
    GridPoints,
    Points,
    grid_size,
)
from solvers.models.expressions import factors_in
from solvers.models.factors import Values
from solvers.models.formulas import is_named, names_in, response_in
from solvers.models.lattice import lattice
from solvers.models.model_matrix import INTERCEPT, Model
from solvers.models.pool import Factorial, Pool
from solvers.models.region import Region
from solvers.models.run_sheet import REWARD, VARIANCE
from solvers.numerics.arrays import Numbers
from solvers.numerics.span import as_matrix
from solvers.sizes import MAX_NAME, MAX_NUMBERS, check_size
from solvers.spec import MAX_LEVELS, PoolSpec
from solvers.tables.cells import Cells
from solvers.tables.frames import cells_of_array, cells_of_records
from solvers.tables.header import loose
from solvers.tables.roles import Role, describe_roles, find_roles, read_names
from solvers.tables.sheet import free_heading
from solvers.tables.summaries import refuse_summary_rows
from solvers.tables.table import Table

_MOST_PREDICTED = 2000


def read_pool(spec: PoolSpec, any_powers: bool = False) -> Pool:
    """A region's must be listable. `any_powers`: the runs' levels will settle the model."""
    if (region := read_region(spec)) is not None:
        allows = region.allows if len(region.bounds) else None
        grid = Grid(region.factors, region.exclude, allows)
        return pool_of(grid, _model(spec, region, any_powers))
    if spec.candidates is not None:
        return _candidate_table(spec)
    if spec.arms is None:
        raise InvalidProblem("arms: give arms, factors or candidates.")
    if isinstance(spec.arms, Cells):
        pool = _vector_table(Table(spec.arms, "arms", spec.header, spec.decimal), spec.names)
    else:
        pool = read_vectors(spec.arms, "arms")
    return with_intercept(pool) if spec.intercept else pool


def pool_to_predict(spec: PoolSpec) -> Pool:
    """For an analysis: a coarse grid on continuous factors, and none where it would be huge."""
    if (region := read_region(spec)) is None:
        return read_pool(spec)
    model = _model(spec, region, any_powers=True)
    if not region.continuous and is_listable(region, model):
        return read_pool(spec, any_powers=True)
    grid = lattice(region, _MOST_PREDICTED, finest=11) if region.continuous else None
    if grid is not None and len(grid.values):
        return pool_of(Points(region.factors, grid.values), model)
    refuse_if_given(spec, ["variances"], "there are too many combinations of the factors to list")
    return replace(pool_of_points(model, region), is_partial=True)


def pool_of(candidates: Candidates, model: Model) -> Pool:
    check_size(len(candidates), len(model.names), "factors")
    return Pool(model.arms(candidates), None, model.names, Factorial(candidates, model))


def pool_of_points(model: Model, region: Region, values: Values | None = None) -> Pool:
    """The distinct ones among these settings, named by their places in a whole grid.

    With none it has any one, which is enough to read runs by their settings.
    """
    values = region.sample(1, np.random.default_rng(0)) if values is None else values
    points = GridPoints(model.factors, np.unique(values, axis=0))
    is_grid = region.is_whole_grid and not region.continuous and points.is_on_grid()
    return replace(
        pool_of(points, model), names=list(map(str, points.indices())) if is_grid else None
    )


def is_listable(region: Region, model: Model) -> bool:
    size = grid_size(region.factors)
    return size <= MAX_COMBINATIONS and size * len(model.names) <= MAX_NUMBERS


def refuse_if_given(spec: PoolSpec, fields: Sequence[str], cause: str) -> None:
    for field in fields:
        if getattr(spec, field, None):
            raise InvalidProblem(f"{field}: {cause}.")


def _model(spec: PoolSpec, region: Region, any_powers: bool) -> Model:
    has_formula = any_powers and not is_named(spec.model or "linear")
    return read_model(
        spec, region.factors, [MAX_LEVELS] * len(region.factors) if has_formula else None
    )


def with_intercept(pool: Pool) -> Pool:
    """A column of ones comes first, unless the arms have one."""
    if columns_of_ones(pool.vectors).any():
        return pool
    labels = pool.columns or [f"x{column}" for column in range(pool.vectors.shape[1])]
    vectors = np.column_stack([np.ones(len(pool)), pool.vectors])
    return replace(pool, vectors=vectors, columns=[free_heading(INTERCEPT, labels), *labels])


def read_vectors(given: list[list[float]] | dict[str, list[float]] | Numbers, field: str) -> Pool:
    if isinstance(given, np.ndarray):
        matrix = as_matrix(given, field)
        check_size(matrix.shape[0], matrix.shape[1], field)
        return Pool(matrix)
    names = list(given) if isinstance(given, dict) else None
    rows = list(given.values()) if isinstance(given, dict) else given
    if not rows or not rows[0]:
        raise InvalidProblem(f"{field}: give at least one vector, of at least one number.")
    for number, row in enumerate(rows):
        if len(row) != len(rows[0]):
            place = f"{field}.{names[number]}" if names else f"{field}[{number}]"
            raise InvalidProblem(
                f"{place}: its length is {len(row)}, but the first vector's is {len(rows[0])}."
            )
    check_size(len(rows), len(rows[0]), field)
    return Pool(np.array(rows, dtype=float), names)


def _vector_table(table: Table, names: bool | None) -> Pool:
    refuse_summary_rows(table)
    roles = find_roles(table, names)
    if roles[0] == "category" and len(roles) > 1 and "names" not in roles and names is None:
        roles[0] = "names"  # and reading them says why they are none
    columns = [column for column, role in enumerate(roles) if role in ("number", "category")]
    if not columns:
        raise InvalidProblem(
            "arms: the table has no column of numbers; for categories, give model."
        )
    check_size(len(table), len(columns), "arms")
    vectors = table.numbers(columns, _word_hint(table, roles))
    labels = [table.headings[column] for column in columns]
    has_labels = all(labels) and max(map(len, labels)) <= MAX_NAME
    return _from_table(Pool(vectors, None, labels if has_labels else None), table, roles)


def _word_hint(table: Table, roles: Sequence[Role]) -> str:
    if "category" in roles:
        return " (for a column of categories, give model, such as linear)"
    if not table.has_header:
        return " (if this row is the header, set header to true)"
    return "" if "names" in roles else " (if the first column holds names, set names to true)"


def _candidate_table(spec: PoolSpec) -> Pool:
    given, model = spec.candidates, spec.model or "linear"
    if isinstance(given, np.ndarray):
        given = cells_of_array(as_matrix(given, "candidates"))
    elif not isinstance(given, Cells):
        given = cells_of_records(given or [], "candidates")
    table = Table(given, "candidates", spec.header, spec.decimal)
    if not table.has_header:
        raise InvalidProblem(
            "candidates: with model, the table needs a header that names its columns; if its "
            "first row is one, set header to true."
        )
    refuse_summary_rows(table)
    categories = columns_named(table, spec.categories or (), "categories")
    modelled = modelled_columns(table, spec)
    reserved = {REWARD, VARIANCE, loose(response_in(model) or REWARD)}
    skipped = [at for at, heading in enumerate(table.headings) if loose(heading) in reserved]
    roles = find_roles(table, spec.names, categories, modelled or (), skipped)
    candidates = read_factors(table, roles, categories, modelled)
    pool = _from_table(pool_of(candidates, read_model(spec, candidates.factors)), table, roles)
    if pool.names is None and table.is_file:
        pool = replace(pool, names=[f"row {row}" for row in table.row_numbers.tolist()])
    return _without_excluded(pool, spec) if spec.exclude or spec.region else pool


def modelled_columns(table: Table, spec: PoolSpec) -> list[int] | None:
    """None if the model takes every one."""
    if spec.mean is not None:
        return columns_named(table, factors_in(spec.mean, spec.parameters or ()), "mean")
    named = names_in(spec.model or "linear")
    return None if named is None else columns_named(table, named, "model")


def _without_excluded(pool: Pool, spec: PoolSpec) -> Pool:
    factorial = pool.need_factors("exclude")
    table, allowed = factorial.candidates, np.ones(len(pool), dtype=bool)
    for number, settings in enumerate(spec.exclude or ()):
        allowed &= ~table.matching(settings, f"exclude[{number}]")
    allowed &= Region(table.factors, inequalities(spec)).allows(table.values(slice(None)))
    kept = np.flatnonzero(allowed)
    if not len(kept):
        raise InvalidProblem(f"{'region' if spec.region else 'exclude'}: no candidate is left.")
    return replace(
        pool,
        vectors=pool.vectors[kept],
        names=[pool.name(arm) for arm in kept.tolist()],
        factorial=replace(factorial, candidates=CandidateList(table.factors, table.values(kept))),
        rows=None if pool.rows is None else pool.rows[kept],
    )


def _from_table(pool: Pool, table: Table, roles: Sequence[Role]) -> Pool:
    names = read_names(table, roles.index("names")) if "names" in roles else None
    return replace(
        pool,
        names=names,
        rows=table.row_numbers if table.is_file else None,
        read_as=describe_roles(table, roles),
        notes=[*table.notes, *role_notes(table, roles, pool.factorial is not None)],
    )
