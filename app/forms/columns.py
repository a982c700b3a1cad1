"""Lists a table's columns, so that a form can ask for their roles. This runs in a worker."""

from pydantic import BaseModel, Field

from app.designs.submissions import Submission, read_body
from app.errors import InvalidRequest
from app.formats import workbooks
from app.formats.files import file_pieces, first_bytes, read_file
from solvers.fields import Name, Strict
from solvers.tables.cells import Cells
from solvers.tables.notation import NUMBER, TEXT
from solvers.tables.table import Table
from solvers.validation import validated

_MOST_VALUES = 50
_MOST_COLUMNS = 1000


class ColumnsOptions(Strict):
    """The fields of a request for a table's columns."""

    worksheet: Name | None = None


class ColumnSummary(BaseModel):
    """A column's heading, and a summary of its cells."""

    heading: str
    is_numeric: bool
    values: list[str] | None = Field(
        description=f"Its different cells; null for over {_MOST_VALUES}."
    )


class Columns(BaseModel):
    """A table's columns. Of a long CSV, Parquet or Arrow file, only the start is read."""

    columns: list[ColumnSummary]
    has_plan: bool = Field(description="Whether it is a workbook that carries its plan.")


def columns_of(submission: Submission) -> bytes:
    """Return the JSON answer that lists the columns of an uploaded table."""
    fields, files = read_body(submission)
    options = validated(ColumnsOptions.model_validate, {**fields, **submission.options})
    if len(files) != 1:
        raise InvalidRequest("table: send one file.")
    (file,) = files.values()
    content = (
        read_file(file, "table", options.worksheet)
        if first_bytes(file).startswith(workbooks.MAGICS)
        else next(file_pieces(file, "table", None))
    )
    cells = content.runs if isinstance(content, workbooks.PlannedRuns) else content
    assert isinstance(cells, Cells)
    table = Table(cells, "table", header=True)
    headed = [at for at, heading in enumerate(table.headings) if heading][:_MOST_COLUMNS]
    answer = Columns(columns=[_column(table, at) for at in headed], has_plan=cells is not content)
    return answer.model_dump_json().encode()


def _column(table: Table, at: int) -> ColumnSummary:
    kinds, values = table.kinds(at), list(filter(None, dict.fromkeys(table.texts(at))))
    return ColumnSummary(
        heading=table.headings[at],
        is_numeric=bool((kinds & NUMBER > 0).sum() > (kinds & TEXT > 0).sum()),
        values=values if len(values) <= _MOST_VALUES else None,
    )
