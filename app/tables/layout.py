"""Where the numbers are in a CSV pool: its separator, title, header and column of names."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from app.errors import InvalidRequest
from app.tables.arms import check_size
from app.tables.cells import SEPARATORS, Row, is_missing, is_number, split_rows

_SAMPLE_ROWS = 200
_NAME_LABELS = frozenset({"", "arm", "name", "id", "index", "label", "unnamed: 0"})
# Such as 1.2.3, 5% or $7: more likely a number gone wrong than a name.
_ALMOST_NUMBER = re.compile(r"[^\w#]{0,2}\d[\d.,]*\s?(?:[^\w\s]|\w{1,2})?")


@dataclass(frozen=True)
class Layout:
    separator: str
    first_row: int
    name_column: int | None
    number_columns: range
    labels: Row | None

    def label(self, column: int) -> str:
        return self.labels.cell(column) if self.labels else ""


def find_layout(lines: list[str], header: bool | None, names: bool | None) -> Layout:
    """`lines` is the start of the file. `header` and `names` override what it suggests."""
    lines = [line.removeprefix("# ") for line in lines]  # how NumPy writes a header
    separator = max(SEPARATORS + " ", key=lambda option: _fit(lines, option))
    rows = list(islice(split_rows(lines, separator), _SAMPLE_ROWS))
    if not rows:
        raise InvalidRequest("arms: the file is empty.")
    width = _usual_width(rows)
    check_size(1, width - 1, "arms")
    # A table need not start in a sheet's first column.
    left = min(_first_filled(row) for row in rows if len(row.cells) == width)

    labels, data = _split_header(rows, left, width, header)
    if not data:
        raise InvalidRequest(
            "arms: the file has no rows of numbers; with curl, send it with --data-binary, "
            "which keeps its line breaks."
        )
    if labels and len(labels.cells) == width - 1:
        # R's write.table gives the row names no label. Otherwise this was a title.
        labels = Row(labels.number, ["", *labels.cells]) if _has_row_names(data, left) else None
    # Rows that all end in empty cells are still as wide as their header.
    width = max(width, len(labels.cells) if labels else 0)
    if names is None:
        names = _has_names(labels, data, left, width)
    if names and not labels:
        # What looked like a title, directly above, may be an arm whose numbers are missing.
        above = [row for row in rows if row.number == data[0].number - 1]
        data = [row for row in above if separator in lines[row.number - 1].strip(" ")] + data
    if left + names == width:
        raise InvalidRequest("names: the file has no column of numbers beside the names.")
    columns = range(left + names, width)
    return Layout(separator, data[0].number, left if names else None, columns, labels)


def _fit(lines: list[str], separator: str) -> float:
    """The share of the cells that are numbers, if this separator splits the rows at all."""
    try:
        rows = list(islice(split_rows(lines, separator), _SAMPLE_ROWS))[-20:]
    except InvalidRequest:
        return -1
    if not rows or _usual_width(rows) == 1:
        return 0 if separator == "," else -1
    cells = [cell for row in rows for cell in row.cells if cell]
    return sum(map(is_number, cells)) / len(cells)


def _usual_width(rows: list[Row]) -> int:
    with_numbers = [row for row in rows if any(map(is_number, row.cells))]
    widths = Counter(len(row.cells) for row in with_numbers or rows)
    return max(widths, key=lambda width: (widths[width], width))


def _first_filled(row: Row) -> int:
    return next(column for column, cell in enumerate(row.cells) if cell)


def is_label(cell: str) -> bool:
    return not (is_number(cell) or is_missing(cell) or _ALMOST_NUMBER.fullmatch(cell))


def _split_header(
    rows: list[Row], left: int, width: int, header: bool | None
) -> tuple[Row | None, list[Row]]:
    """The header, if there is one, and the rows of data. A title is dropped."""
    top = 0
    while top < len(rows) and _is_text(rows[top], left, width):
        top += 1
    above, data = rows[:top], rows[top:]
    least = max(2, width - left - 1) if width - left > 1 else 1
    headers = [row for row in above if sum(map(bool, row.cells)) >= least]
    if header is False:
        return None, rows[rows.index(headers[0]) :] if headers else data
    if headers:
        # With no numbers anywhere, let the reader name the first cell that should be one.
        labels = headers[-1] if data else headers[0]
        return labels, rows[rows.index(labels) + 1 :]
    if data and (header or _is_numeric_header(data, left)):
        return data[0], data[1:]
    return None, data


def _is_text(row: Row, left: int, width: int) -> bool:
    """Whether a row is a title or a header. One mistyped cell does not make it so."""
    filled = [cell for cell in row.cells if cell]
    if len(row.cells) != width and is_label(filled[0]):
        return not (len(filled) > 2 and all(map(is_number, filled[1:])))
    if width - left > 1 and not is_number(row.cell(left)):
        filled = [cell for cell in row.cells[left + 1 :] if cell] or filled
        if not any(map(is_number, filled)) and not all(map(is_missing, filled)):
            return is_label(row.cell(left)) or any(map(is_label, filled))
    return 2 * sum(map(is_label, filled)) > len(filled)


def _is_numeric_header(rows: list[Row], left: int) -> bool:
    """pandas labels the columns of a plain matrix 0, 1, 2, and a spectrum has wavelengths."""
    first = rows[0].cells[left:]
    counting = [str(number) for number in range(len(first))]
    if len(first) > 1 and first == ["", *counting[:-1]]:
        return True
    if first and first[0] and first[0].casefold() in _NAME_LABELS:
        return True
    if first != counting or len(first) < 2 or len(rows) < 2:
        return False
    below = [cell for row in rows[1:] for cell in row.cells[left:]]
    all_decimals = not any(cell.lstrip("-").isdigit() for cell in below)
    if all_decimals and len(first) > 2:
        return True
    if all_decimals or len(first) > 2:
        raise InvalidRequest(
            f"row {rows[0].number}: {', '.join(first[:3])} could be an arm or the column numbers "
            "that pandas writes; set header to true or false."
        )
    return False


def _has_row_names(data: list[Row], left: int) -> bool:
    cells = [row.cell(left) for row in data]
    return len(set(cells)) == len(cells) and all(c.isdigit() or is_label(c) for c in cells)


def _has_names(labels: Row | None, data: list[Row], left: int, width: int) -> bool:
    """One number in the column makes it a column of numbers, whose other cells are mistakes."""
    if width - left == 1:
        return False
    cells = [row.cell(left) for row in data]
    if labels and labels.cell(left).casefold() in _NAME_LABELS:
        return (
            bool(labels.cell(left)) or not any(map(is_number, cells)) or _has_row_names(data, left)
        )
    return not any(map(is_number, cells)) and any(map(is_label, cells))
