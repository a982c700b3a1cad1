"""Reads .xlsx, .xls and .ods workbooks, through calamine."""

import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

from app.errors import InvalidRequest, ServiceError, TooLarge
from app.formats.json_text import parse_json
from app.formats.xlsx import MAX_CELLS, PLAN, PLAN_HEADINGS, POOL, RUNS
from app.formats.xlsx_metadata import SheetMetadata, read_sheet_metadata
from solvers.errors import Question, UnclearRoles
from solvers.quoting import listed, quoted
from solvers.tables.cells import Cells
from solvers.tables.notation import NUMBER

_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
MAGICS = _ZIP, _OLD_EXCEL
MAX_UNPACKED_BYTES = 256 * 2**20

_Rows = list[list[Any]]


@dataclass(frozen=True)
class PlannedRuns:
    """A run-sheet workbook that nextarm wrote, as read: the runs, and the request behind them."""

    runs: Cells
    plan: dict[str, Any]  # the fields of the request that planned the runs


@dataclass(frozen=True)
class _Worksheet:
    rows: _Rows
    merged: list[tuple[tuple[int, int], tuple[int, int]]]  # each merged range's corners

    @property
    def has_table(self) -> bool:
        """Whether the sheet seems to hold data: at least two of its first rows have a number."""
        top = Cells.of_columns(list(zip(*self.rows[:1000], strict=True)))
        return bool((top.kinds & NUMBER).any(axis=1).sum() > 1)


def read_workbook(file: BinaryIO, field: str, worksheet: object) -> Cells | PlannedRuns:
    """Read the table in an .xlsx, .xls or .ods workbook.

    `worksheet` names the sheet to read; by default it is the only one with data. A workbook that
    nextarm wrote gives `PlannedRuns`, which also holds the request that it was planned from.
    """
    with _refusing_damage(field):
        archive = zipfile.ZipFile(file) if file.read(len(_ZIP)) == _ZIP else None
        if archive and sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise TooLarge(
                f"{field}: a workbook may unpack to at most {MAX_UNPACKED_BYTES // 2**20} MiB; "
                "save it as CSV."
            )
        file.seek(0)
        sheets = _read_sheets(file, field)
    plan = None
    if PLAN in sheets and sheets[PLAN].rows[0][0] == PLAN_HEADINGS[0]:
        plan = _read_plan(sheets.pop(PLAN), sheets.pop(POOL, None))
        worksheet = worksheet or (RUNS if RUNS in sheets else None)
    name = _choose(sheets, field, worksheet)
    with _refusing_damage(field):
        metadata = read_sheet_metadata(archive, name) if archive else SheetMetadata()
    notes = [f"The sheet {quoted(name)} was read."] if len(sheets) > 1 and not worksheet else []
    cells = _cells(sheets[name], metadata, field, notes)
    return cells if plan is None else PlannedRuns(cells, plan)


@contextmanager
def _refusing_damage(field: str) -> Iterator[None]:
    """Within this context, turn any failure to read a workbook into an error for the user.

    That includes a panic in calamine's Rust code, which is not an `Exception`.
    """
    try:
        yield
    except (ServiceError, KeyboardInterrupt):
        raise
    except BaseException as error:
        if "limit exceeded" in str(error):  # calamine's own, which has no class of its own
            raise _too_wide(field) from None
        raise InvalidRequest(
            f"{field}: it is not an .xlsx, .xls or .ods workbook, or is damaged, or has a "
            "password; with curl, send it with --data-binary."
        ) from None


def _too_wide(field: str) -> TooLarge:
    return TooLarge(f"{field}: a workbook may span at most {MAX_CELLS:,} cells.")


def _read_sheets(file: BinaryIO, field: str) -> dict[str, _Worksheet]:
    """Read a workbook's visible, non-empty worksheets, and return them by name.

    The plan and pool sheets that nextarm writes are read even if they are hidden.
    """
    import python_calamine as calamine

    sheets, room = {}, MAX_CELLS
    with calamine.load_workbook(file) as workbook:
        for about in workbook.sheets_metadata:
            is_shown = about.visible == calamine.SheetVisibleEnum.Visible
            if about.typ != calamine.SheetTypeEnum.WorkSheet or not (
                is_shown or about.name in (PLAN, POOL)
            ):
                continue
            try:
                sheet = workbook.get_sheet_by_name(about.name, load_merged_cells=True)
                merged = sheet.merged_cell_ranges
            except calamine.MergedCellsNotSupported:  # in .ods
                sheet, merged = workbook.get_sheet_by_name(about.name, load_merged_cells=False), []
            if sheet.end is None:
                continue
            if (room := room - (sheet.end[0] + 1) * (sheet.end[1] + 1)) < 0:
                raise _too_wide(field)
            rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
            sheets[about.name] = _Worksheet(
                [[c.value if type(c) is calamine.CellError else c for c in row] for row in rows],
                merged,
            )
    return sheets


def _choose(sheets: Mapping[str, _Worksheet], field: str, wanted: object) -> str:
    """Return the name of the sheet that was asked for, or of the only one that holds a table."""
    if not sheets:
        raise InvalidRequest(f"{field}: the workbook is empty.")
    if wanted is not None:
        names = [name for name in sheets if name.casefold() == str(wanted).casefold()]
        if not names:
            raise InvalidRequest(
                f"worksheet: {quoted(str(wanted)[:80])} is not one of {listed(list(sheets))}."
            )
        return names[0]
    names = [name for name, sheet in sheets.items() if sheet.has_table] or list(sheets)
    if len(names) > 1:
        raise UnclearRoles(
            f"{field}: the workbook has several sheets with data ({listed(names)}); name the one "
            "to read (`worksheet`).",
            [Question("", ["worksheet"])],
        )
    return names[0]


def _cells(sheet: _Worksheet, metadata: SheetMetadata, field: str, notes: list[str]) -> Cells:
    """Convert a sheet to cells, leaving out rows of totals and noting hidden rows and columns."""
    rows, totals = sheet.rows, _rows_of_totals(sheet.rows, metadata)
    for formula in metadata.formulas:
        if formula.saved is None and formula.row not in totals:
            raise InvalidRequest(
                f"{field}: the formula in {formula.column}{formula.row} was saved with no value; "
                "have a spreadsheet program calculate the workbook, and save it again."
            )
    for row in totals:
        rows[row - 1] = [None] * len(rows[0])
    merged = _fill_merged_cells(sheet)
    hidden_rows = [r for r in metadata.hidden_rows if r <= len(rows) and any(rows[r - 1])]
    places = range(1, len(rows[0]) + 1)
    hidden_columns = [c for c in places if any(c in span for span in metadata.hidden_columns)]
    for numbers, what in (
        (sorted(totals), "Rows of totals are left out"),
        (hidden_rows, "Hidden or filtered rows are read like the rest, unless they are deleted"),
        (
            hidden_columns,
            "Hidden columns are read like the rest, unless you leave them out (`ignore`)",
        ),
    ):
        if numbers:
            notes.append(f"{what}: {listed(list(map(str, numbers)))}.")
    cells = Cells.of_columns(list(zip(*rows, strict=True)))
    return replace(cells, notes=notes, merged_columns=merged)


def _rows_of_totals(rows: _Rows, metadata: SheetMetadata) -> set[int]:
    """Return the rows, from 1, whose only numbers are SUBTOTALs, as under an Excel table."""
    counts = Counter(formula.row for formula in metadata.formulas if formula.is_total)
    return {
        row
        for row, count in counts.items()
        if 0 < row <= len(rows) and _count_numbers(rows[row - 1]) <= count
    }


def _fill_merged_cells(sheet: _Worksheet) -> frozenset[int]:
    """Copy each vertically merged data cell into all its rows, and return the columns affected."""
    rows, columns, room = sheet.rows, set(), MAX_CELLS
    is_data = [bool(_count_numbers(row)) for row in rows] if sheet.merged else []
    for (top, left), (bottom, right) in sheet.merged:
        if left == right < len(rows[0]) and top < min(bottom, len(rows)) and is_data[top]:
            columns.add(left)
            below = rows[top + 1 : bottom + 1]
            if (room := room - len(below)) < 0:  # only if they overlap, which Excel forbids
                break
            for row in below:
                row[left] = rows[top][left]
    return frozenset(columns)


def _count_numbers(row: Sequence[Any]) -> int:
    return sum(type(cell) in (int, float) for cell in row)


def _read_plan(plan: _Worksheet, pool: _Worksheet | None) -> dict[str, Any]:
    """Return the request's fields that `write_workbook` stored in the plan and pool sheets."""
    fields = {
        str(name): parse_json(
            "".join(map(str, filter(None, parts))).encode(errors="replace"),
            f"the workbook's {PLAN}, {quoted(str(name)[:80])}",
        )
        for name, *parts in plan.rows[1:]
        if name is not None
    }
    if pool is not None:
        headings = [str(heading) for heading in pool.rows[0] if heading is not None]
        rows = [row[: len(headings)] for row in pool.rows[1:] if row.count(None) < len(row)]
        cells = Cells.of_columns(list(zip(*rows, strict=True)), headings)
        fields |= {"arms": replace(cells, is_literal=True), "names": True}
    return fields
