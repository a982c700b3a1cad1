"""Tables for output, which can be written as CSV, aligned text, HTML or a data frame."""

import csv
import html
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from solvers.quoting import printable
from solvers.tables.escaping import escape_cell
from solvers.tables.headings import loose, without_nul
from solvers.tables.notation import written_plainly

Cell = str | float | None

_ROWS_IN_NOTEBOOK = 60


@dataclass(frozen=True)
class Sheet:
    """A table for output: headings, and rows of text, numbers or None for an empty cell."""

    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def to_csv(self) -> str:
        """Return the table as CSV, escaping text that a spreadsheet would run as a formula."""
        lines: list[str] = []

        class Lines(io.StringIO):
            def write(self, line: str) -> int:
                # The writer's own line end makes it quote CR too, but shell tools trip over CR.
                lines.append(line.removesuffix("\r\n") + "\n")
                return len(line)

        def written(cell: Cell) -> str | None:
            if cell is None:
                return None
            return (
                escape_cell(without_nul(cell)) if isinstance(cell, str) else written_plainly(cell)
            )

        csv.writer(Lines()).writerows(map(written, row) for row in (self.headings, *self.rows))
        return "".join(lines)

    def to_text(self) -> str:
        """Return the table as plain text for a terminal, with text aligned left and numbers right.

        No cell is cut short, and none can act as an escape code.
        """
        is_text = [any(isinstance(cell, str) for cell in column) for column in self._columns()]
        lines = [[show(cell) for cell in row] for row in (self.headings, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "".join(
            "  ".join(
                cell.ljust(width) if text else cell.rjust(width)
                for cell, width, text in zip(line, widths, is_text, strict=True)
            ).rstrip()
            + "\n"
            for line in lines
        )

    def to_html(self) -> str:
        """Return the table's first rows as HTML, for display in a notebook."""

        def line(tag: str, cells: Sequence[Cell]) -> str:
            return "".join(f"<{tag}>{html.escape(show(cell))}</{tag}>" for cell in cells)

        body = "".join(f"<tr>{line('td', row)}</tr>" for row in self.rows[:_ROWS_IN_NOTEBOOK])
        more = f"<p>… {len(self.rows):,} rows</p>" if len(self.rows) > _ROWS_IN_NOTEBOOK else ""
        head = f"<thead><tr>{line('th', self.headings)}</tr></thead>"
        return f"<table>{head}<tbody>{body}</tbody></table>{more}"

    def to_frame(self, library: str) -> Any:
        """Return the table as a data frame of `library`, which is "pandas" or "polars".

        An empty column holds NaN, so that it is ready to take numbers.
        """
        columns = {
            heading: _one_type(column)
            for heading, column in zip(self.headings, self._columns(), strict=True)
        }
        return import_module(library).DataFrame(columns)

    def _columns(self) -> list[list[Cell]]:
        return [[row[at] for row in self.rows] for at in range(len(self.headings))]


def show(cell: Cell) -> str:
    """Format a cell for display: a float to six significant digits, and None as a dash."""
    if cell is None:
        return "-"
    if isinstance(cell, str):
        return printable(cell)
    return str(cell) if isinstance(cell, int) else f"{cell:.6g}"


def free_heading(wanted: str, taken: Iterable[str]) -> str:
    """Return the heading `wanted`, altered if need be so that it clashes with none in `taken`."""
    clashes = set(map(loose, taken))
    while loose(wanted) in clashes:
        wanted = "#" if wanted == "run" else f"{wanted}_"
    return wanted


def _one_type(column: list[Cell]) -> list[Cell]:
    """Return a column as floats, with None as NaN, unless it is all ints or has text."""
    if all(type(cell) is int for cell in column) or any(isinstance(cell, str) for cell in column):
        return column
    return [float("nan") if cell is None else float(cell) for cell in column]
