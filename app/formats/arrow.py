"""Reads Parquet and Arrow IPC files through PyArrow, a batch of rows at a time."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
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
_LEAST_CELL_BYTES = 2  # as in CSV; a null or a flag may take next to none
_CELLS_AT_ONCE = 2**20
_TOP_ROWS = 64  # from which a file's width is judged
_SPARE_BYTES = 2**28  # for the reader's own use
_BUFFER_BYTES = 2**18  # of each column, so that a huge row group is never read at once
_UNNAMED_INDEX = re.compile(r"__(index_level_\d+|null_dask_index)__")  # as pandas and Dask store it


def read_arrow(file: BinaryIO, field: str) -> Cells:
    """Return the whole table of a Parquet or Arrow file."""
    source = _Source(file, field, is_whole=True)
    return Cells.joined(source.pieces(), lambda _: source.stated_rows)


def arrow_pieces(file: BinaryIO, field: str) -> Iterator[Cells]:
    """Yield the same some rows at a time, for a table that is never held as a whole."""
    return _Source(file, field, is_whole=False).pieces()


def count_row_groups(file: BinaryIO) -> list[int] | None:
    """Return the rows in each row group, if it is a Parquet file."""
    from pyarrow.parquet import read_metadata

    file.seek(0)
    if file.read(len(_PARQUET)) != _PARQUET:
        return None
    with _Source(file, "arms", is_whole=False, is_trusted=True).refusing_damage():
        stated = read_metadata(file)
    return [stated.row_group(at).num_rows for at in range(stated.num_row_groups)]


def own_arrow_pieces(file: BinaryIO, groups: range | None, keeps_index: bool) -> Iterator[Cells]:
    """Yield the user's own pool, of any size, in pieces; of Parquet, only these row groups.

    With `keeps_index`, an unnamed pandas index is the first column, and has no heading.
    """
    return _Source(file, "arms", False, True, groups, keeps_index).pieces()


class _Source:
    """A file. Unless it is trusted, its size is checked as it states it, and as it unpacks."""

    def __init__(
        self,
        file: BinaryIO,
        field: str,
        is_whole: bool,
        is_trusted: bool = False,
        groups: range | None = None,
        keeps_index: bool = False,
    ) -> None:
        self._file, self._field, self._is_whole = file, field, is_whole
        self._is_trusted, self._groups, self._keeps_index = is_trusted, groups, keeps_index
        is_sheet = field not in (*_POOLS, "table")
        self._most_bytes = MAX_UNPACKED_SHEET_BYTES if is_sheet else MAX_UNPACKED_BYTES
        self.stated_rows = 0

    def pieces(self) -> Iterator[Cells]:
        import pyarrow as pa

        cells, headings = None, None
        with self.refusing_damage():
            for table in self._tables():
                if headings is None:
                    headings = self._headings(table.schema)
                table = table.select(list(headings)).rename_columns(list(headings.values()))
                yield (cells := cells_of_frame(table, self._field, cells))
        pa.default_memory_pool().release_unused()
        if cells is None:
            raise InvalidRequest(f"{self._field}: it has no rows of data.")

    def _headings(self, schema: Any) -> dict[int, str]:
        """Return the columns to read, by position. A pandas index is read as that of a frame is."""
        import pyarrow as pa

        headings = dict(enumerate(schema.names))
        stated = (schema.pandas_metadata or {}).get("index_columns", ())
        index = [at for at, name in headings.items() if name in stated]
        unnamed = [at for at, name in headings.items() if _UNNAMED_INDEX.fullmatch(name)]
        first = {at: headings[at] for at in index if at not in unnamed}
        if self._keeps_index and len(unnamed) == 1 and not first:
            first = {unnamed[0]: ""}
        elif self._is_whole and len(unnamed) == 1 and not first:
            tables = self._tables([headings[unnamed[0]]])
            labels = pa.concat_tables(tables).column(0)
            first = {unnamed[0]: ""} if len(labels.unique()) == len(labels) else {}
        return first | {at: name for at, name in headings.items() if at not in unnamed}

    def _tables(self, columns: list[str] | None = None) -> Iterator[Any]:
        """Yield the rows as Arrow tables of plain types, in a size that is quick to convert."""
        import pyarrow as pa

        batches, held = self._batches(columns), list[Any]()
        rows = cells = size = waiting = 0
        most_memory = 2 * self._most_bytes + _SPARE_BYTES
        while True:
            with nullcontext() if self._is_trusted else memory_limit(most_memory):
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
        # A map of the whole file would count towards the memory in use.
        source = (
            pa.OSFile(self._file.name) if self._is_trusted else pa.BufferReader(mapped(self._file))
        )
        options = pa.ipc.IpcReadOptions(use_threads=False)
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

        buffer = _BUFFER_BYTES if self._is_trusted else 0
        file = ParquetFile(
            source, buffer_size=buffer, pre_buffer=False, page_checksum_verification=True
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

    def _check(self, rows: int, cells: int, size: int) -> None:
        if self._is_trusted:
            return
        if self._field in _POOLS:
            check_size(rows, 1, self._field)
        check_cells(rows if self._is_whole else 0, cells // max(rows, 1), self._field)
        if max(size, cells * _LEAST_CELL_BYTES) > self._most_bytes:
            raise self._too_large()

    def _too_large(self) -> TooLarge:
        return TooLarge(
            f"{self._field}: a Parquet or Arrow file may unpack to at most "
            f"{self._most_bytes // 2**20:,} MiB."
        )

    @contextmanager
    def refusing_damage(self) -> Iterator[None]:
        """A damaged file may fail with any error, in the reader or in what it has read."""
        try:
            yield
        except (ServiceError, SolverError):
            raise
        except MemoryError:
            raise self._too_large() from None
        except Exception:
            raise InvalidRequest(
                f"{self._field}: the Parquet or Arrow file is damaged, or cut short, or encrypted; "
                "with curl, send it with --data-binary."
            ) from None


def _rows_at_once(rows: int, cells: int, columns: int) -> int:
    """Each column of a batch has a fixed cost, so a wide table needs more cells at once."""
    return max(_CELLS_AT_ONCE * rows // max(cells, 1), 8 * columns, 1)


def _count_cells(column: Any) -> int:
    """A null list takes as many as the others."""
    import pyarrow.compute as pc

    column = getattr(column, "storage", column)
    if not is_list_of_numbers(column.type):
        return len(column)
    longest: int | None = pc.max(pc.list_value_length(column)).as_py()
    return len(column) * (longest or getattr(column.type, "list_size", 0) or 1)


def _plain(column: Any) -> Any:
    """Return a column in a type whose size in memory shows how much it holds."""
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
        # No table has a use for it, but it may be ignored. Its cells say "struct", or the like.
        return pa.repeat(str(kind).partition("<")[0], len(column))
    return column
