"""The `nextarm design`, `nextarm evaluate` and `nextarm estimate` commands."""

import signal
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from app.cli import offline
from app.cli.output import check_output, choose_format, write_view

if TYPE_CHECKING:
    from app.designs.service import EncodedDesign

_ROWS_IN_TABLE = 10


def design(
    fields: dict[str, Any],
    pool: Annotated[
        list[Path] | None,
        typer.Argument(help=f"{offline.POOL_HELP} Vectors may be in several files, or a folder."),
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS",
            help="The address of a Dask cluster, whose workers then read the pool's files.",
        ),
    ] = None,
    format: Annotated[
        Literal["table", "json", "csv", "xlsx"] | None,
        typer.Option(
            help="csv and xlsx give the run sheet. Default: as the name after -o ends, "
            "or else table."
        ),
    ] = None,
    output: offline.Output = None,
    force: offline.Force = False,
) -> None:
    """Find an optimal design: which runs of an experiment to make.

    Describe what you can vary with --factor, or give a file of candidates to choose from, which is
    called a pool. Say how many runs you can afford with --budget. With -o runs.csv you get a sheet
    to fill in, which `nextarm estimate` then analyses. No server is needed.
    """
    check_output(output, force)
    from app.designs import service

    view = choose_format(format, output)
    files, interrupted = offline.files_of_pool(pool or [], scheduler), threading.Event()

    def on_interrupt() -> None:
        interrupted.set()
        typer.echo("Stopping with the best design so far. Ctrl-C again gives up.", err=True)

    answer = offline.run(
        service.design,
        fields,
        view,
        pool=pool[0] if pool else None,
        time_limit=service.LONGEST_JOB,
        pool_files=files,
        on_interrupt=on_interrupt,
    )
    write_view(answer.content, view, output)
    if view != "table":
        _summarise(answer, is_in_file=output is not None)
    if interrupted.is_set():
        raise typer.Exit(128 + signal.SIGINT)


def _summarise(answer: "EncodedDesign", is_in_file: bool) -> None:
    """Print a design's size, quality and notes to standard error, as the table would show them."""
    from solvers.answers.display import at_least
    from solvers.quoting import printable

    if is_in_file or answer.status != "optimal":
        size = f"{answer.runs:,} runs" if answer.runs else "weights"
        status = "" if answer.status == "optimal" else f" ({answer.status})"
        quality = at_least(answer.efficiency)
        if answer.least_distance is not None:
            quality = f"least distance {answer.least_distance:.4g}"
        typer.echo(f"{size}, {quality}{status}", err=True)
    if known := {term: power for term, power in answer.power.items() if power is not None}:
        term = min(known, key=known.__getitem__)
        typer.echo(f"The least power is {known[term]:.2f}, for {printable(term)}.", err=True)
    for note in answer.notes:
        typer.echo(note, err=True)


def evaluate(
    fields: dict[str, Any],
    sheet: Annotated[Path, typer.Argument(help="The design as a run sheet: one row a run.")],
    pool: Annotated[Path | None, typer.Option(help=offline.POOL_HELP)] = None,
    format: offline.TableOrJson = "table",
) -> None:
    """Score a design that you already have.

    It says how efficient your planned runs are, compared with the best possible design. Describe
    what you could have run with --factor and --model, or with --pool.
    """
    from app.designs import service

    limit, files = service.LONGEST_JOB, offline.files_of_pool([pool] if pool else [])
    content = offline.run(
        service.evaluate, fields, format, pool=pool, sheet=sheet, time_limit=limit, pool_files=files
    )
    write_view(content, format, None)


def estimate(
    fields: dict[str, Any],
    sheet: Annotated[Path, typer.Argument(help="Any table with a row for each run, such as CSV.")],
    pool: Annotated[Path | None, typer.Option(help=offline.POOL_HELP)] = None,
    format: Annotated[
        Literal["table", "json", "csv", "xlsx"] | None,
        typer.Option(
            help="csv and xlsx give the predictions. Default: as the name after -o ends, or else "
            f"table, which shows the best {_ROWS_IN_TABLE} unless you give --top."
        ),
    ] = None,
    output: offline.Output = None,
    force: offline.Force = False,
) -> None:
    """Analyse an experiment's results, and find the best settings.

    It fits a model to a table with a row for each run, and says which factors matter and what
    result to expect at each setting. Name the column of results with --response, unless it is
    headed reward.
    """
    check_output(output, force)
    from app.designs import service

    view = choose_format(format, output)
    if view == "table" and not fields.get("top"):
        fields = fields | {"top": _ROWS_IN_TABLE}
    limit, files = service.ESTIMATE_TIME_LIMIT, offline.files_of_pool([pool] if pool else [])
    answer = offline.run(
        service.estimate, fields, view, pool=pool, sheet=sheet, time_limit=limit, pool_files=files
    )
    write_view(answer.content, view, output)
    if view in ("csv", "xlsx"):  # the other formats include the notes
        for note in answer.notes:
            typer.echo(note, err=True)
