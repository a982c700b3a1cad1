"""Converts Python objects to cells: data frames, arrays and lists of records."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Numbers
from solvers.quoting import printable
from solvers.tables.cells import Cells, check_cells

if TYPE_CHECKING:
    import polars as pl

    from solvers.tables.cells import Values

_CELLS_AT_ONCE = 1_000_000


def is_frame(value: object) -> bool:
    """Return whether a value is a data frame, such as one of pandas, Polars or Arrow."""
    import narwhals as nw

    return nw.dependencies.is_into_dataframe(value) or nw.dependencies.is_polars_lazyframe(value)


def cells_of_frame(native: Any, field: str, above: Cells | None = None) -> Cells:
    """Convert a pandas, Polars or Arrow data frame to cells.

    A pandas index is read too, unless it only counts the rows. Lists of numbers in a column `x`
    become the columns `x_0`, `x_1` and so on. `above` is the previous batch, if the frame continues
    a table.
    """
    import narwhals as nw

    try:
        frame = nw.from_native(native).lazy().collect()
    except nw.exceptions.DuplicateError:
        raise InvalidProblem(f"{field}: two columns have the same heading.") from None
    check_cells(len(frame), len(frame.columns), field)
    index = nw.maybe_get_index(frame)
    if index is not None and None not in index.names and not set(index.names) & set(frame.columns):
        return cells_of_frame(native.reset_index(), field)
    start = 0 if above is None else above.rows_above + len(above.kinds)
    headings: list[str] = []
    columns: list[Values] = []
    if index is not None and index.is_unique and not np.array_equal(index, np.arange(len(frame))):
        headings.append("")
        columns.append([str(label) for label in index])
    for column in frame.iter_columns():
        if (vectors := _vectors(column, field, start)) is None:
            headings.append(str(column.name))
        else:
            check_cells(len(frame), len(headings) + vectors.shape[1], field)
            headings += [f"{column.name}_{at}" for at in range(vectors.shape[1])]
        columns.append(_values(column) if vectors is None else vectors)
    if above is not None and headings != above.headings:
        raise InvalidProblem(f"{field}[{start}]: from here on, its lists have another length.")
    return replace(Cells.of_columns(columns, headings), rows_above=start)


def is_list_of_numbers(arrow_type: Any) -> bool:
    """Return whether an Arrow type is a list of integers or of floats."""
    from pyarrow import types

    tests = types.is_list, types.is_large_list, types.is_fixed_size_list
    return any(test(arrow_type) for test in tests) and (
        types.is_floating(arrow_type.value_type) or types.is_integer(arrow_type.value_type)
    )


def _vectors(column: Any, field: str, rows_above: int) -> Numbers | None:
    """Return a column of lists of numbers as a matrix (NaN for nulls), or else None."""
    import narwhals as nw

    is_listed = column.dtype == nw.Object and isinstance(
        next(iter(column.drop_nulls()), None), list | tuple | np.ndarray
    )
    if not (is_listed or column.dtype in (nw.List, nw.Array)):
        return None
    import pyarrow as pa
    import pyarrow.compute as pc

    try:
        lists = column.to_arrow()
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # a column of objects may hold anything
        return None
    if not is_list_of_numbers(lists.type):
        return None
    lengths = pc.list_value_length(lists).fill_null(-1).to_numpy()
    is_given = lengths >= 0
    width = int(lengths[is_given][0]) if is_given.any() else getattr(lists.type, "list_size", 0)
    if (is_odd := is_given & (lengths != width)).any():
        row = int(is_odd.argmax())
        raise InvalidProblem(
            f"{field}[{rows_above + row}].{printable(str(column.name)[:40])}: its length is "
            f"{lengths[row]}, but that of the lists above is {width}."
        )
    if not width:
        return None
    check_cells(len(lists), width, field)
    given: Numbers = pc.list_flatten(lists).to_numpy(zero_copy_only=False).reshape(-1, width)
    if is_given.all():
        return given
    vectors = np.full((len(lists), width), np.nan, np.result_type(given, np.float32))
    vectors[is_given] = given
    return vectors


def _values(column: Any) -> "Values":
    """Return a frame's column as an array, or as text or objects if floats cannot hold it."""
    import narwhals as nw

    dtype = column.dtype
    if dtype == nw.Boolean and not column.null_count():
        return np.asarray(column.to_numpy(), dtype=bool)
    if dtype.is_numeric():
        is_plain = dtype.is_float() or dtype.is_integer()  # Arrow refuses to round a long integer
        values = (column if is_plain else column.cast(nw.Float64)).to_numpy()
        numbers = np.asarray(values, np.float32 if dtype == nw.Float32 else np.float64)
        if dtype.is_float() or not (np.abs(numbers) >= 2**53).any():
            return numbers
    # In pandas, a column of objects that seems to be text may hold anything further down.
    is_objects = column.implementation.is_pandas_like() and column.to_native().dtype == object
    if dtype == nw.String and not is_objects:
        texts: pl.Series = column.to_polars()
        return texts
    cells = zip(column.to_list(), column.is_null().to_list(), strict=True)
    is_category = dtype in (nw.Categorical, nw.Enum)
    return [None if is_null else str(cell) if is_category else cell for cell, is_null in cells]


def frame_pieces(native: Any, field: str) -> Iterator[Cells]:
    """Yield a data frame's cells in batches of rows, leaving out any pandas index."""
    import narwhals as nw

    frame, cells = nw.from_native(native).lazy().collect(), None
    step = 1 + _CELLS_AT_ONCE // max(len(frame.columns), 1)
    for start in range(0, max(len(frame), 1), step):
        piece = nw.maybe_reset_index(frame[start : start + step]).to_native()
        yield (cells := cells_of_frame(piece, field, cells))


def cells_of_array(array: Numbers) -> Cells:
    """Convert a matrix to cells, under the headings `x0`, `x1` and so on."""
    headings = [f"x{column}" for column in range(array.shape[1])]
    return replace(Cells.of_columns(list(array.T), headings), is_literal=True)


def cells_of_records(records: Sequence[Mapping[str, Any]], field: str) -> Cells:
    """Convert a list of dicts to cells, with a row for each dict and a column for each key."""
    headings = list(dict.fromkeys(heading for record in records for heading in record))
    check_cells(len(records), len(headings), field)
    columns = [[record.get(heading) for record in records] for heading in headings]
    return replace(Cells.of_columns(columns, headings), is_literal=True)
