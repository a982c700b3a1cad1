"""`nextarm estimate`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from app.cli import offline
from app.cli.output import check_output, choose_format, write

_ROWS_IN_TABLE = 10


def estimate(
    fields: dict[str, Any],
    sheet: Annotated[Path, typer.Argument(help="Any table with a row for each run, such as CSV.")],
    pool: Annotated[Path | None, typer.Option(help=offline.POOL_HELP)] = None,
    format: Annotated[
        Literal["table", "json", "csv", "xlsx"] | None,
        typer.Option(
            help="csv and xlsx are the predictions. Default: by -o, else table, where --top is "
            f"{_ROWS_IN_TABLE} by default."
        ),
    ] = None,
    output: offline.Output = None,
    force: offline.Force = False,
) -> None:
    """Analyse an experiment's results, and find the best settings."""
    check_output(output, force)
    from app.designs import service

    view = choose_format(format, output)
    given = fields | ({"top": _ROWS_IN_TABLE} if view == "table" and not fields.get("top") else {})
    limit, files = service.ESTIMATE_TIME_LIMIT, offline.files_of_pool([pool] if pool else [])
    answer = offline.run(
        service.estimate, given, view, pool=pool, sheet=sheet, time_limit=limit, pool_files=files
    )
    write(answer.content + b"\n" * (view == "json"), output)
    for note in answer.notes if view in ("csv", "xlsx") else ():
        typer.echo(note, err=True)
