"""`nextarm design` and `nextarm evaluate`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from app.cli import offline
from app.cli.output import check_output, choose_format, write


def design(
    fields: dict[str, Any],
    pool: Annotated[Path | None, typer.Argument(help=offline.POOL_HELP)] = None,
    format: Annotated[
        Literal["table", "json", "csv", "xlsx"] | None,
        typer.Option(help="csv and xlsx are the run sheet. Default: by -o, else table."),
    ] = None,
    output: offline.Output = None,
    force: offline.Force = False,
) -> None:
    """Find an optimal design, without a server."""
    check_output(output, force)
    from app.designs import service
    from solvers.answers.display import at_least

    view = choose_format(format, output)
    answer = offline.run(service.design, fields, view, pool=pool, time_limit=service.LONGEST_JOB)
    write(answer.content + b"\n" * (view == "json"), output)
    if view == "table":
        return
    if output or answer.status != "optimal":
        size = f"{answer.runs:,} runs" if answer.runs else "weights"
        status = "" if answer.status == "optimal" else f" ({answer.status})"
        quality = at_least(answer.efficiency)
        if answer.least_distance is not None:
            quality = f"least distance {answer.least_distance:.4g}"
        typer.echo(f"{size}, {quality}{status}", err=True)
    for note in answer.notes:
        typer.echo(note, err=True)


def evaluate(
    fields: dict[str, Any],
    sheet: Annotated[Path, typer.Argument(help="The design as a run sheet: one row a run.")],
    pool: Annotated[Path | None, typer.Option(help=offline.POOL_HELP)] = None,
    format: Literal["table", "json"] = "table",
) -> None:
    """Score a design that you already have."""
    from app.designs import service

    limit = service.LONGEST_JOB
    content = offline.run(
        service.evaluate, fields, format, pool=pool, sheet=sheet, time_limit=limit
    )
    write(content + b"\n" * (format == "json"), None)
