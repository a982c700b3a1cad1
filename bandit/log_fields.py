"""The request fields for a table of logged decisions: the table, and which column is what."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import Field, InstanceOf
from pydantic.json_schema import SkipJsonSchema

from bandit.errors import InvalidInput
from bandit.fields import StrictModel
from solvers.errors import Question, UnclearRoles
from solvers.fields import Headings, Name, SheetText
from solvers.numerics.arrays import Floats
from solvers.quoting import quoted
from solvers.requests.python_values import plain
from solvers.tables.cells import Cells
from solvers.tables.csv_text import csv_pieces
from solvers.tables.frames import frame_pieces, is_frame
from solvers.tables.headings import REWARD
from solvers.tables.logs import LoggedRows
from solvers.tables.table import Mark, Table

Missing = Literal["zero", "skip"]

_MOST_MISSING = 0.2


@dataclass(frozen=True)
class Pieces:
    """A table that may not fit in memory. Each call of `read()` yields all its chunks afresh."""

    read: Callable[[], Iterator[Cells]]


def as_field(value: Any) -> Any:
    """Convert a Python argument for a request: a data frame to a chunked table, else plain data."""
    return Pieces(lambda: frame_pieces(value, "table")) if is_frame(value) else plain(value)


def tables(given: str | Pieces, decimal: Mark | None, wanted: Sequence[str]) -> Iterator[Table]:
    """Yield CSV text or a chunked table as `Table` chunks.

    The `wanted` headings help to find the header row.
    """
    table = None
    pieces = (
        csv_pieces(io.BytesIO(given.encode(errors="replace")), "table")
        if isinstance(given, str)
        else given.read()
    )
    for cells in pieces:
        table = Table(cells, "table", True, decimal, wanted, above=table)
        if len(table):
            yield table


def missing_notes(missing: Missing | None, name: str, results: Floats) -> list[str]:
    """Return a note on how many rows of a column have no result, if any.

    Raises UnclearRoles if over a fifth are empty and `missing` is unset, as they may mean zero.
    """
    empty, rows = int(np.isnan(results).sum()), len(results)
    if missing is None and empty > _MOST_MISSING * rows:
        raise UnclearRoles(
            f"missing: {empty:,} of the {rows:,} cells of {quoted(name)} are empty; set missing to "
            "zero if they are no purchase or click, or else to skip.",
            [Question(name, ["missing"])],
        )
    return [f"Rows with no result of {quoted(name)} are left out: {empty:,}."] if empty else []


class LogFields(StrictModel):
    """The fields that give a table with a row for each decision, and name its columns.

    A session's own exported log needs only `table`.
    """

    table: SheetText | SkipJsonSchema[InstanceOf[Pieces]]
    """The text of the table."""
    arm: Name = "arm"
    """The heading of the column of arms."""
    response: Name = REWARD
    """The heading of the column of rewards."""
    context: Headings | None = None
    """The columns of the visitor's context. By default `context_0`, `context_1` and so on."""
    vector: Headings | None = None
    """The columns of the arm's vector. By default `vector_0`, `vector_1` and so on."""
    slot: Name | None = None
    """The column of the place in which the arm was shown. By default `slot`, if there is one."""
    ignore: Headings | None = None
    """Columns to leave out, even if their headings would give them a role."""
    missing: Missing | None = None
    """What an empty reward means. By default it is left out, if at most a fifth are empty."""
    decimal: Mark | None = Field(None, description="The decimal mark, for cells such as 1.250.")
    worksheet: Name | None = Field(None, description="Which of a workbook's sheets to read.")

    def tables(self) -> Iterator[Table]:
        return tables(self.table, self.decimal, [self.arm, self.response])


def rewards_of(log: LoggedRows, missing: Missing | None) -> tuple[Floats, list[str]]:
    """Return a log's rewards, with NaN for rows that are left out, and notes for the user."""
    rewards = log.numbers["response"]
    rewards = np.nan_to_num(rewards) if missing == "zero" else rewards
    name = next(heading for heading, role in log.read_as.items() if role == "response")
    notes = missing_notes(missing or ("skip" if log.is_ours else None), name, rewards)
    if np.isnan(rewards).all():
        raise InvalidInput(f"table: no row has a result of {quoted(name)}.")
    return rewards, [*log.notes, *notes]
