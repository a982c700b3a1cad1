"""Converts a Python caller's arguments, such as frames and arrays, into a request's fields."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
from pydantic import BaseModel

from solvers.answers.design import Run
from solvers.errors import InvalidProblem
from solvers.numerics.blocks import RowBlocks
from solvers.numerics.dask_blocks import DaskBlocks
from solvers.numerics.span import as_matrix
from solvers.sizes import is_within_limits
from solvers.space.large_pool import LargePool
from solvers.space.pool import Pool
from solvers.tables.frames import cells_of_frame, is_frame

_MATRICES = ("arms", "candidates", "targets")
_TABLES = (*_MATRICES, "observations", "pulls", "run_sheet", "existing", "subjects")
_SHEET_FOR = {"observations": "run_sheet", "pulls": "run_sheet"}


def fields_of(keywords: Mapping[str, Any], first: object, first_field: str) -> dict[str, Any]:
    """Convert a Python call's arguments into the fields of a request.

    `first` is the positional argument, or None, and `first_field` is the field that it fills.
    """
    fields: dict[str, Any] = {}
    for name, value in [*keywords.items(), (first_field, first)]:
        if value is None:
            continue
        if name == "arms" and _is_records(value):
            name = "candidates"
        if isinstance(value, PathLike | bytes) or (name in _TABLES and _is_file_name(value)):
            raise InvalidProblem(
                f"{name}: give a table, not a file; pandas.read_csv or read_excel reads one."
            )
        if hasattr(value, "to_dask_array"):
            raise InvalidProblem(f"{name}: give a Dask frame's to_dask_array(), or its compute().")
        if name == "observations" and isinstance(value, Mapping | np.ndarray):
            raise InvalidProblem("observations: give a frame, whose headings name the factors.")
        if is_frame(value) or isinstance(value, str):
            name = _SHEET_FOR.get(name, name)
        if np.ma.is_masked(value):
            raise InvalidProblem(f"{name}: some entries are masked; fill them, or drop their rows.")
        if name in fields:
            raise InvalidProblem(f"{name}: it is given twice.")
        if is_frame(value):
            fields[name] = cells_of_frame(value, name)
        elif name in _MATRICES and (large := _as_large_pool(value, name)) is not None:
            fields[name] = large if name == "arms" else large.gathered().vectors
        else:
            is_matrix = name in _MATRICES and isinstance(value, np.ndarray)
            fields[name] = value if is_matrix else plain(value)
    return fields


def _as_large_pool(value: Any, field: str) -> LargePool | None:
    """Return a sparse matrix, a Dask array or an array too large to copy, as blocks of rows."""
    is_sparse = hasattr(value, "tocsr")
    is_dask = hasattr(value, "rechunk") and hasattr(value, "dask")
    is_large = (
        isinstance(value, np.ndarray) and value.ndim == 2 and not is_within_limits(*value.shape)
    )
    if not (is_sparse or is_dask or (is_large and field == "arms")):
        return None
    # A made-up row stands for the first, as reading one could start work on a cluster.
    first = as_matrix(np.zeros((min(1, value.shape[0]), *value.shape[1:]), value.dtype), field)
    blocks = (DaskBlocks if is_dask else RowBlocks).of_matrix(value.tocsr() if is_sparse else value)
    return LargePool(Pool(first + 1), blocks)


def _is_file_name(value: object) -> bool:
    return isinstance(value, str) and "\n" not in value


def _is_records(value: object) -> bool:
    return isinstance(value, list | tuple) and bool(value) and isinstance(value[0], Mapping)


def plain(value: Any) -> Any:
    """Convert a value to JSON's types: tuples, ranges, arrays and series become lists."""
    if type(value) in (float, int, str):
        return value
    if isinstance(value, Run):
        return value.model_dump(exclude={"reward"}) | {"reward": plain(value.reward)}
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    to_list = getattr(value, "tolist", None) or getattr(value, "to_list", None)
    return to_list() if to_list else value
