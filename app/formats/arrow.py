"""Reads Parquet and Arrow IPC files through PyArrow, a batch of rows at a time."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, BinaryIO

from app.errors import InvalidRequest, ServiceError, TooLarge
from app.formats.mapping import mapped
from app.formats.memory import memory_limit
from solvers.errors import SolverError
from solvers.sizes import check_size
from solvers.tables.cells import Cells, check_cells
from solvers.tables.frames import cells_of_frame, is_list_of_numbers

MEDIA_TYPES = (
    "application/vnd.apache.parquet",
    "application/vnd.apache.arrow.file",
    "application/vnd.apache.arrow.stream",
)
# A CSV heading may be PAR1 too, but no control character follows it.
MAGICS = _PARQUET, _ARROW_FILE, _ARROW_STREAM = b"PAR1\x15", b"ARROW1\0\0", b"\xff\xff\xff\xff"

MAX_UNPACKED_BYTES = 2**30
MAX_UNPACKED_SHEET_BYTES = 64 * 2**20
_POOLS = "arms", "candidates"
_LEAST_CELL_BYTES = 2  # charged for each cell, since Arrow packs nulls and booleans into bits
_CELLS_AT_ONCE = 2**20
_TOP_ROWS = 64  # read first, to estimate the number of cells in a row
_SPARE_BYTES = 2**28  # for the reader's own use
_UNNAMED_INDEX = re.compile(r"__(index_level_\d+|null_dask_index)__")  # as pandas and Dask store it


def read_arrow(file: BinaryIO, field: str) -> Cells:
    """Read a whole Parquet or Arrow file into cells. `field` names the file in messages."""
    reader = _LimitedReader(file, field, is_whole=True)
    return Cells.joined(reader.pieces(), lambda _: reader.stated_rows)


def arrow_pieces(file: BinaryIO, field: str) -> Iterator[Cells]:
    """Yield a Parquet or Arrow file's cells in batches of rows, without holding the whole table."""
    return _LimitedReader(file, field, is_whole=False).pieces()


def row_group_sizes(file: BinaryIO) -> list[int] | None:
    """Return the number of rows in each row group of a Parquet file, or None for other formats."""
    from pyarrow.parquet import read_metadata

    file.seek(0)
    if file.read(len(_PARQUET)) != _PARQUET:
        return None
    with _refusing_damage("arms"):
        stated = read_metadata(file)
    return [stated.row_group(at).num_rows for at in range(stated.num_row_groups)]


def local_arrow_pieces(file: BinaryIO, groups: range | None, keeps_index: bool) -> Iterator[Cells]:
    """Yield the cells of a pool in a local Parquet or Arrow file in batches, with no size limit.

    `groups` picks the row groups of a Parquet file. With `keeps_index`, an unnamed pandas index is
    the first column, and has no heading.
    """
    return _LocalReader(file, groups, keeps_index).pieces()


class _Reader(ABC):
    """Converts a Parquet or Arrow file to cells. Subclasses open the file and limit its size."""

    _buffer_bytes = 0

    def __init__(self, file: BinaryIO, field: str, groups: range | None = None) -> None:
        self._file, self._field, self._groups = file, field, groups
        self.stated_rows = 0

    @abstractmethod
    def _open(self) -> Any:
        """Return the file as an input stream of PyArrow's."""

    @abstractmethod
    def _keeps_unnamed_index(self, stored_name: str) -> bool:
        """Return whether an unnamed pandas index, stored under this name, becomes a column."""

    @abstractmethod
    def _check(self, rows: int, cells: int, size: int) -> None:
        """Refuse the file if this many rows, cells or unpacked bytes are over the limits."""

    @abstractmethod
    def _memory_limit(self) -> AbstractContextManager[None]:
        """Return a context manager that applies any memory limit while one batch is unpacked."""

    def pieces(self) -> Iterator[Cells]:
        """Yield the file's cells in batches of rows. Refuse a file that has no rows."""
        import pyarrow as pa

        cells, headings = None, None
        with _refusing_damage(self._field):
            for table in self._tables():
                if headings is None:
                    headings = self._headings(table.schema)
                table = table.select(list(headings)).rename_columns(list(headings.values()))
                yield (cells := cells_of_frame(table, self._field, cells))
        pa.default_memory_pool().release_unused()
        if cells is None:
            raise InvalidRequest(f"{self._field}: it has no rows of data.")

    def _headings(self, schema: Any) -> dict[int, str]:
        """Return the heading of each column to read, by position, with any pandas index first."""
        headings = dict(enumerate(schema.names))
        stated = (schema.pandas_metadata or {}).get("index_columns", ())
        index = [at for at, name in headings.items() if name in stated]
        unnamed = [at for at, name in headings.items() if _UNNAMED_INDEX.fullmatch(name)]
        first = {at: headings[at] for at in index if at not in unnamed}
        if len(unnamed) == 1 and not first and self._keeps_unnamed_index(headings[unnamed[0]]):
            first = {unnamed[0]: ""}
        return first | {at: name for at, name in headings.items() if at not in unnamed}

    def _tables(self, columns: list[str] | None = None) -> Iterator[Any]:
        """Yield the rows as Arrow tables of simple types, in a size that is quick to convert."""
        import pyarrow as pa

        batches, held = self._batches(columns), list[Any]()
        rows = cells = size = waiting = 0
        while True:
            with self._memory_limit():
                if (batch := next(batches, None)) is None:
                    break
                batch.validate(full=True)
                rows, cells = rows + len(batch), cells + sum(map(_count_cells, batch.columns))
                self._check(rows, cells, size + batch.nbytes)
                plain = pa.record_batch(list(map(_plain, batch.columns)), batch.schema.names)
            self._check(rows, cells, size := size + max(batch.nbytes, plain.nbytes))
            if not len(plain):
                continue
            held.append(plain)
            step = _rows_at_once(rows, cells, plain.num_columns)
            if 2 * (waiting := waiting + len(plain)) > step:
                table, held, waiting = pa.Table.from_batches(held), [], 0
                yield from (table.slice(start, step) for start in range(0, len(table), step))
        if held:
            yield pa.Table.from_batches(held)

    def _batches(self, columns: list[str] | None) -> Iterator[Any]:
        import pyarrow as pa

        self._file.seek(0)
        start = self._file.read(len(_ARROW_FILE))
        source, options = self._open(), pa.ipc.IpcReadOptions(use_threads=False)
        if start.startswith(_PARQUET):
            yield from self._parquet_batches(source, columns)
            return
        if start == _ARROW_FILE:
            reader = pa.ipc.open_file(source, options=options)
            self.stated_rows = reader.count_rows()
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = pa.ipc.open_stream(source, options=options)
        yield from (batch.select(columns) if columns else batch for batch in batches)

    def _parquet_batches(self, source: Any, columns: list[str] | None) -> Iterator[Any]:
        from pyarrow.parquet import ParquetFile

        file = ParquetFile(
            source,
            buffer_size=self._buffer_bytes,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        which = self._groups or range(file.num_row_groups)
        groups = list(map(file.metadata.row_group, which))
        rows = sum(group.num_rows for group in groups) if self._groups else file.metadata.num_rows
        self.stated_rows = rows
        self._check(rows, rows, size := sum(group.total_byte_size for group in groups))
        # The footer counts the cells too, but PyArrow aborts the process if that part is damaged.
        top = next(file.iter_batches(_TOP_ROWS, list(which), use_threads=False), None)
        cells = rows * sum(map(_count_cells, top.columns)) // len(top) if top else 0
        self._check(rows, cells, size)
        step = _rows_at_once(rows, cells, file.metadata.num_columns)
        read = 0
        for batch in file.iter_batches(step, list(which), columns, use_threads=False):
            read += len(batch)
            yield batch
        if read != rows:
            raise ValueError("some rows are lost")


class _LimitedReader(_Reader):
    """Reads an untrusted file, and checks its size both as the file states it and as it unpacks."""

    def __init__(self, file: BinaryIO, field: str, is_whole: bool) -> None:
        """Set up the reader. `is_whole` says that the caller will keep every batch in memory."""
        super().__init__(file, field)
        self._is_whole = is_whole

    def _open(self) -> Any:
        import pyarrow as pa

        return pa.BufferReader(mapped(self._file))

    def _keeps_unnamed_index(self, stored_name: str) -> bool:
        """Return whether to keep an unnamed pandas index as a column.

        It is kept only if the whole table is being read, and the index's labels are all different.
        """
        import pyarrow as pa

        if not self._is_whole:
            return False
        labels = pa.concat_tables(self._tables([stored_name])).column(0)
        return len(labels.unique()) == len(labels)

    def _check(self, rows: int, cells: int, size: int) -> None:
        if self._field in _POOLS:
            check_size(rows, 1, self._field)
        check_cells(rows if self._is_whole else 0, cells // max(rows, 1), self._field)
        if max(size, cells * _LEAST_CELL_BYTES) > _most_bytes(self._field):
            raise _too_large(self._field)

    def _memory_limit(self) -> AbstractContextManager[None]:
        return memory_limit(2 * _most_bytes(self._field) + _SPARE_BYTES)


class _LocalReader(_Reader):
    """Reads a pool from the user's own disk. The file is trusted, and may have any size."""

    _buffer_bytes = 2**18  # for each column, so that a huge row group is never read at once

    def __init__(self, file: BinaryIO, groups: range | None, keeps_index: bool) -> None:
        super().__init__(file, "arms", groups)
        self._keeps_index = keeps_index

    def _open(self) -> Any:
        import pyarrow as pa

        # A map of the whole file would count towards the memory in use.
        return pa.OSFile(self._file.name)

    def _keeps_unnamed_index(self, stored_name: str) -> bool:
        return self._keeps_index

    def _check(self, rows: int, cells: int, size: int) -> None:
        pass

    def _memory_limit(self) -> AbstractContextManager[None]:
        return nullcontext()


def _most_bytes(field: str) -> int:
    """Return the limit in bytes on the decompressed size of the file in this request field.

    A run sheet has a lower limit than a pool of arms or a table of data.
    """
    return MAX_UNPACKED_BYTES if field in (*_POOLS, "table") else MAX_UNPACKED_SHEET_BYTES


def _too_large(field: str) -> TooLarge:
    return TooLarge(
        f"{field}: a Parquet or Arrow file may unpack to at most "
        f"{_most_bytes(field) // 2**20:,} MiB."
    )


@contextmanager
def _refusing_damage(field: str) -> Iterator[None]:
    """Turn any error from reading a file into a refusal, since damage can cause any error."""
    try:
        yield
    except (ServiceError, SolverError):
        raise
    except MemoryError:
        raise _too_large(field) from None
    except Exception:
        raise InvalidRequest(
            f"{field}: the Parquet or Arrow file is damaged, or cut short, or encrypted; "
            "with curl, send it with --data-binary."
        ) from None


def _rows_at_once(rows: int, cells: int, columns: int) -> int:
    """Return how many rows to convert in one batch.

    Each column of a batch has a fixed cost, so a wide table needs more cells at once.
    """
    return max(_CELLS_AT_ONCE * rows // max(cells, 1), 8 * columns, 1)


def _count_cells(column: Any) -> int:
    """Return how many table cells an Arrow column will expand to.

    A column of lists of numbers counts as its number of rows times the length of its longest list.
    """
    import pyarrow.compute as pc

    column = getattr(column, "storage", column)
    if not is_list_of_numbers(column.type):
        return len(column)
    longest: int | None = pc.max(pc.list_value_length(column)).as_py()
    return len(column) * (longest or getattr(column.type, "list_size", 0) or 1)


def _plain(column: Any) -> Any:
    """Convert an Arrow column to a simple type, decoding dictionary and extension types.

    Dates and times become text. The result's size in memory then shows how much data it holds.
    """
    import pyarrow as pa
    from pyarrow import types

    kind = column.type
    if isinstance(kind, pa.BaseExtensionType) and kind != pa.uuid():
        return _plain(column.storage)
    if types.is_dictionary(kind):
        levels = _plain(column.dictionary)
        is_number = types.is_integer(levels.type) or types.is_floating(levels.type)
        return (levels.cast(pa.large_string()) if is_number else levels).take(column.indices)
    if types.is_duration(kind):
        return column.cast(pa.duration("us"), safe=False)
    is_moment = types.is_timestamp(kind) or types.is_date(kind) or types.is_time(kind)
    if is_moment or types.is_string(kind) or types.is_string_view(kind):
        return column.cast(pa.large_string())
    if types.is_binary_view(kind):
        return column.cast(pa.large_binary())
    if types.is_float16(kind):
        return column.cast(pa.float32())
    if types.is_nested(kind) and not is_list_of_numbers(kind):
        # A nested column is of no use, but the request may ignore it. Its cells name its type.
        return pa.repeat(str(kind).partition("<")[0], len(column))
    return column
