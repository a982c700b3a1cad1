"""Reads a pool of arms from local files, of any number and size, a part at a time."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO

from app.errors import InvalidRequest, ServiceError
from app.formats import arrow, npy
from app.formats.files import file_pieces, first_bytes
from solvers.errors import SolverError
from solvers.numerics.arrays import Numbers
from solvers.numerics.blocks import PART_CELLS, Names, Part, RowBlocks, parts_of, read_rows
from solvers.numerics.dask_blocks import DaskBlocks
from solvers.quoting import listed
from solvers.requests.pool_spec import PoolSpec
from solvers.requests.pools import read_pool
from solvers.space.large_pool import LargePool
from solvers.space.pool import Pool
from solvers.tables.cells import Cells
from solvers.tables.factor_roles import is_remarks
from solvers.tables.summary_rows import refuse_summary_rows
from solvers.tables.table import Table

_FIRST_ROWS = 100
_ON_CURL = re.compile(r"; with curl, [^.]*")
_SCHEDULER_TIMEOUT = 10  # seconds


@dataclass(frozen=True)
class PoolFiles:
    """The local files that hold a pool of arms, and optionally a Dask scheduler to read them with.

    Only the command line makes one: the server never opens a path or an address that it is sent.
    """

    paths: Sequence[Path]
    scheduler: str | None = None

    @property
    def needs_parts(self) -> bool:
        """Whether even a small pool must be read in parts: it has several files, or uses Dask."""
        return len(self.paths) > 1 or self.scheduler is not None

    def first_rows(self, worksheet: object) -> Cells | Numbers:
        """Return the first rows of the first file, from which the pool's columns are worked out."""
        with _opened(self._with_rows[0]) as file:
            if _is_npy(file):
                return npy.map_npy(file)[:_FIRST_ROWS].copy()
            return next(_cells(file, None, worksheet, self._has_index))

    def pool(self, spec: PoolSpec) -> LargePool:
        """Return the pool in all the files, as a `LargePool` whose rows are read on demand.

        `spec` is the request, with the result of `first_rows` as its arms.
        """
        if spec.arms is None:
            raise InvalidRequest(
                "candidates: with a model, the table must be one file that fits in memory."
            )
        first = read_pool(spec.model_copy(update={"intercept": None}))
        reader = _Reader(first, spec, self._has_index)
        parts = [
            part for path in self._with_rows for part in reader.parts(path, self._row_groups[path])
        ]
        if self.scheduler is not None:
            _connect(self.scheduler)
        kind = RowBlocks if self.scheduler is None else DaskBlocks
        return LargePool(first, kind(parts, first.vectors.shape[1]))

    @cached_property
    def _row_groups(self) -> dict[Path, list[int] | None]:
        """The sizes of each Parquet file's row groups, from its footer; None for other formats."""
        sizes = {}
        for path in self.paths:
            with _opened(path) as file:
                sizes[path] = arrow.row_group_sizes(file)
        return sizes

    @cached_property
    def _with_rows(self) -> Sequence[Path]:
        """The pool's paths, leaving out Parquet files with no rows unless every file is one."""
        empty = {p for p, sizes in self._row_groups.items() if sizes is not None and not sum(sizes)}
        return [path for path in self.paths if path not in empty] or self.paths

    @cached_property
    def _has_index(self) -> bool:
        """Whether the files have an unnamed pandas index that can serve as the arms' names.

        Its labels must all differ in the first rows of the first two files, so an index that
        restarts in each file does not count.
        """
        labels = []
        for path in self._with_rows[:2]:
            with _opened(path) as file:
                if not first_bytes(file).startswith(arrow.MAGICS):
                    return False
                cells = next(arrow.local_arrow_pieces(file, None, keeps_index=True))
            if not cells.headings or cells.headings[0]:
                return False
            labels += cells.series(0).to_list()
        return len(set(labels)) == len(labels)


class _Reader:
    """Reads each file of a pool, giving its columns the roles that they have in the first file.

    It is pickled and sent to Dask workers.
    """

    def __init__(self, first: Pool, spec: PoolSpec, has_index: bool) -> None:
        self._has_index = has_index
        self._roles, self._columns = first.read_as, first.vectors.shape[1]
        self._header, self._decimal, self._worksheet = spec.header, spec.decimal, spec.worksheet

    def parts(self, path: Path, row_groups: list[int] | None) -> Iterator[Part]:
        """Split one file into parts, such as Parquet row groups, that can be read apart."""
        with _opened(path) as file:
            if _is_npy(file) != (self._roles is None):
                raise InvalidRequest("the files must all be tables, or all be .npy.")
            if self._roles is None:
                _, columns = shape = npy.map_npy(file).shape
                if columns != self._columns:
                    raise InvalidRequest(
                        f"it has {columns} columns, and the first file {self._columns}."
                    )
                yield from parts_of(shape, partial(_npy_rows, path))
                return
        if row_groups is None:  # without a footer, the rows can be counted only by reading them
            count = sum(len(rows) for rows, _ in self._table_rows(path, None, 0))
            yield Part(count, partial(self._table_rows, path, None, 0))
            return
        first = above = count = 0
        for end, rows in enumerate(row_groups, 1):
            count += rows
            if count * self._columns >= PART_CELLS or end == len(row_groups):
                yield Part(count, partial(self._table_rows, path, range(first, end), above))
                first, above, count = end, above + count, 0

    def _table_rows(
        self, path: Path, groups: range | None, rows_above: int
    ) -> Iterator[tuple[Numbers, Names | None]]:
        """Yield the vectors and the arms' names in a table file, in batches."""
        table, roles = None, self._roles or {}
        with _opened(path) as file:
            for cells in _cells(file, groups, self._worksheet, self._has_index):
                cells = replace(cells, rows_above=cells.rows_above + rows_above)
                table = Table(cells, "arms", self._header, self._decimal, above=table)
                if not len(table):
                    continue
                refuse_summary_rows(table)
                places = self._places(table)
                used = [places[label] for label, role in roles.items() if role == "number"]
                named = [places[label] for label, role in roles.items() if role == "names"]
                yield table.matrix(used), table.series(named[0]) if named else None

    def _places(self, table: Table) -> dict[str, int]:
        """Return the position in this table of each of the first file's columns, by label.

        Refuse a table that lacks a column in use, or that adds any column but remarks.
        """
        roles, columns = self._roles or {}, range(len(table.headings))
        own = {table.label(at): at for at in columns}
        found = {label: own[label] if label in own else table.find(label) for label in roles}
        places = {label: at for label, at in found.items() if at is not None}
        others = set(columns) - set(places.values())
        odd = [label for label, role in roles.items() if role != "ignored" and label not in places]
        if odd := odd + [table.label(at) for at in sorted(others) if not is_remarks(table, at)]:
            raise InvalidRequest(f"its columns differ from the first file's: {listed(odd)}.")
        return places


def _npy_rows(path: Path, rows: range) -> Iterator[tuple[Numbers, None]]:
    with _opened(path) as file:
        yield from read_rows(npy.map_npy(file), rows)


def _is_npy(file: BinaryIO) -> bool:
    return first_bytes(file).startswith(npy.MAGIC)


def _cells(
    file: BinaryIO, groups: range | None, worksheet: object, has_index: bool
) -> Iterator[Cells]:
    if first_bytes(file).startswith(arrow.MAGICS):
        return arrow.local_arrow_pieces(file, groups, has_index)
    return file_pieces(file, "arms", worksheet)


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    """Open a file, and put its path before the message of any error raised while it is open."""
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InvalidRequest(f"{path}: {error.strerror}.") from None
    except (ServiceError, SolverError) as error:
        raise InvalidRequest(f"{path}: {_ON_CURL.sub('', str(error))}") from None


def _connect(address: str) -> None:
    """Connect to the Dask scheduler at this address, and make it Dask's default."""
    try:
        from distributed import Client
    except ImportError:
        raise InvalidRequest("--scheduler: it needs Dask; install nextarm[dask].") from None
    connect: Callable[..., Any] = Client
    try:
        _clients.append(connect(address, timeout=_SCHEDULER_TIMEOUT))
    except (OSError, ValueError) as error:
        raise InvalidRequest(
            f"--scheduler: no Dask scheduler answers at {address}: {error}"
        ) from None


_clients: list[object] = []  # Dask holds its default client only weakly
