"""Detects a file's format from its first bytes, and reads the file with the matching reader."""

from collections.abc import Iterator
from typing import BinaryIO

from app.errors import InvalidRequest
from app.formats import arrow, npy, workbooks
from app.formats.workbooks import PlannedRuns
from solvers.numerics.arrays import Numbers
from solvers.tables.cells import Cells
from solvers.tables.csv_text import csv_pieces, read_csv

_GZIP = b"\x1f\x8b"


def first_bytes(file: BinaryIO) -> bytes:
    """Return a file's first 256 bytes, which identify its format, and rewind the file."""
    file.seek(0)
    start = file.read(256)
    file.seek(0)
    return start


def read_file(file: BinaryIO, field: str, worksheet: object) -> Cells | Numbers | PlannedRuns:
    """Read a CSV, workbook, Parquet, Arrow or `.npy` file, detecting the format from its content.

    A `.npy` file gives an array, a run-sheet workbook that nextarm wrote gives `PlannedRuns`, and
    any other gives cells. `field` names the file in messages, and `worksheet` picks a workbook's
    sheet.
    """
    start = first_bytes(file)
    if start.startswith(npy.MAGIC):
        return npy.read_npy(file)
    if start.startswith(arrow.MAGICS):
        return arrow.read_arrow(file, field)
    if start.startswith(workbooks.MAGICS):
        return workbooks.read_workbook(file, field, worksheet)
    if start.startswith(_GZIP):
        raise InvalidRequest(f"{field}: the file is compressed with gzip; unpack it first.")
    return read_csv(file, field)


def file_pieces(file: BinaryIO, field: str, worksheet: object) -> Iterator[Cells]:
    """Yield the cells of a table file in batches of rows. A workbook comes as a single batch."""
    start = first_bytes(file)
    if start.startswith(arrow.MAGICS):
        return arrow.arrow_pieces(file, field)
    if not start.startswith((npy.MAGIC, *workbooks.MAGICS, _GZIP)):
        return csv_pieces(file, field)
    return iter([read_table(file, field, worksheet)])


def read_table(file: BinaryIO, field: str, worksheet: object) -> Cells:
    """Read a CSV, workbook, Parquet or Arrow file into cells. Refuse a `.npy` array."""
    content = read_file(file, field, worksheet)
    cells = content.runs if isinstance(content, PlannedRuns) else content
    if not isinstance(cells, Cells):
        raise InvalidRequest(f"{field}: send it as CSV or .xlsx, or as Parquet or Arrow.")
    return cells


def csv_bytes(text: str) -> bytes:
    """Encode CSV text as UTF-8, with a byte order mark unless the text is all ASCII.

    Without the mark, Excel on Windows shows blé as blÃ©.
    """
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")
