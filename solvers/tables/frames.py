"""Cells from what a program holds: a data frame, an array, or a list of settings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Numbers
from solvers.tables.cells import Cells, check_cells

_CELLS_AT_ONCE = 1_000_000


def is_frame(value: object) -> bool:
    import narwhals as nw

    return nw.dependencies.is_into_dataframe(value) or nw.dependencies.is_polars_lazyframe(value)


def cells_of_frame(native: Any, field: str) -> Cells:
    """Of pandas, Polars or Arrow. A pandas index is read too, unless it only counts."""
    import narwhals as nw

    try:
        frame = nw.from_native(native).lazy().collect()
    except nw.exceptions.DuplicateError:
        raise InvalidProblem(f"{field}: two columns have the same heading.") from None
    check_cells(len(frame), len(frame.columns), field)
    headings = [str(name) for name in frame.columns]
    columns = list(map(_values, frame.iter_columns()))
    index = nw.maybe_get_index(frame)
    if index is not None and None not in index.names and not set(index.names) & set(frame.columns):
        return cells_of_frame(native.reset_index(), field)
    if index is not None and index.is_unique and not np.array_equal(index, np.arange(len(frame))):
        headings.insert(0, "")
        columns.insert(0, [str(label) for label in index])
    return Cells.of_columns(columns, headings)


def _values(column: Any) -> Numbers | list[Any]:
    """Return a frame's column as an array, unless floats would lose something of it."""
    import narwhals as nw

    if column.dtype == nw.Boolean and not column.null_count():
        return np.asarray(column.to_numpy(), dtype=bool)
    if column.dtype.is_numeric():
        numbers = np.asarray(column.cast(nw.Float64).to_numpy())
        if column.dtype.is_float() or not (np.abs(numbers) >= 2**53).any():
            return numbers
    cells = zip(column.to_list(), column.is_null().to_list(), strict=True)
    is_category = column.dtype in (nw.Categorical, nw.Enum)
    return [None if is_null else str(cell) if is_category else cell for cell, is_null in cells]


def frame_pieces(native: Any, field: str) -> Iterator[Cells]:
    """The same some rows at a time, without a pandas index."""
    import narwhals as nw

    frame = nw.from_native(native).lazy().collect()
    step = 1 + _CELLS_AT_ONCE // max(len(frame.columns), 1)
    for start in range(0, max(len(frame), 1), step):
        piece = nw.maybe_reset_index(frame[start : start + step]).to_native()
        yield replace(cells_of_frame(piece, field), rows_above=start)


def cells_of_array(array: Numbers) -> Cells:
    headings = [f"x{column}" for column in range(array.shape[1])]
    return replace(Cells.of_columns(list(array.T), headings), is_literal=True)


def cells_of_records(records: Sequence[Mapping[str, Any]], field: str) -> Cells:
    headings = list(dict.fromkeys(heading for record in records for heading in record))
    check_cells(len(records), len(headings), field)
    columns = [[record.get(heading) for record in records] for heading in headings]
    return replace(Cells.of_columns(columns, headings), is_literal=True)
