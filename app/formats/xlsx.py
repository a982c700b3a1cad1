"""Writes Excel workbooks, through openpyxl. A run sheet's workbook also stores its request."""

import io
import json
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from app.errors import TooLarge
from solvers.tables.escaping import escape_cell
from solvers.tables.sheet import Cell, Sheet

if TYPE_CHECKING:
    from openpyxl import Workbook

MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
MAX_CELLS = 10_000_000
MAX_COLUMNS = 16_384  # Excel's own

RUNS, PLAN, POOL = "runs", "plan", "pool"
PLAN_HEADINGS = ("nextarm field", "value, as JSON")
_LONGEST_CELL = 30_000  # Excel's limit is 32,767
# XML cannot hold control characters, so workbooks write them as _x0007_.
_NEEDS_ESCAPE = re.compile("_(?=x[0-9A-Fa-f]{4}_)|[\x00-\x08\x0b-\x1f\ufffe\uffff]")


def write_workbook(
    name: str,
    sheet: Sheet,
    plan: Mapping[str, Any] | None = None,
    pool: Sheet | None = None,
) -> bytes:
    """Return the bytes of an .xlsx workbook that holds `sheet` in a worksheet called `name`.

    `plan` (the fields of the request) and `pool` (its arms) go into worksheets of their own, so
    that the filled-in workbook can be analysed without repeating the request.
    """
    from openpyxl import Workbook

    if len(sheet.headings) > MAX_COLUMNS or len(sheet.headings) * len(sheet.rows) > MAX_CELLS // 2:
        raise TooLarge(
            f"accept: a workbook may have at most {MAX_COLUMNS:,} columns and "
            f"{MAX_CELLS // 2:,} cells; ask for CSV."
        )
    workbook = Workbook(write_only=True)
    _add_sheet(workbook, name, sheet)
    if plan is not None:
        texts = {field: json.dumps(value, ensure_ascii=False) for field, value in plan.items()}
        rows = [
            [field, *(text[at : at + _LONGEST_CELL] for at in range(0, len(text), _LONGEST_CELL))]
            for field, text in texts.items()
        ]
        _add_sheet(workbook, PLAN, Sheet(PLAN_HEADINGS, rows))
    if pool is not None:
        _add_sheet(workbook, POOL, pool)
    file = io.BytesIO()
    workbook.save(file)
    return file.getvalue()


def _add_sheet(workbook: "Workbook", name: str, sheet: Sheet) -> None:
    """Add a worksheet with a frozen header row, in which no text can run as a formula."""
    from openpyxl.cell import WriteOnlyCell

    written = workbook.create_sheet(name)
    written.freeze_panes = "A2"

    def cell(value: Cell) -> object:
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(written, _NEEDS_ESCAPE.sub(lambda c: f"_x{ord(c[0]):04X}_", value))
        # openpyxl would take "=1" for a formula and "#N/A" for an error; so would Excel, on edit.
        text.data_type = "s"
        if escape_cell(value) != value:
            text.quotePrefix = True
        return text

    for row in (sheet.headings, *sheet.rows):
        written.append([cell(value) for value in row])
