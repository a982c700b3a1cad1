"""`nextarm compare`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from app.cli import offline
from app.cli.output import write


# The parameters are named after the request's fields, and reach it through `context.params`.
def compare(
    context: typer.Context,
    pool: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="A table with a row for each unit, a session's log, or a request as JSON.",
        ),
    ],
    arm: Annotated[str | None, typer.Option(help="The column of arms; default arm.")] = None,
    response: Annotated[str | None, typer.Option(help="That of results; default reward.")] = None,
    missing: Annotated[str | None, typer.Option(help="An empty result is zero, or skip.")] = None,
    control: Annotated[str | None, typer.Option(help="The arm that lifts are against.")] = None,
    split: Annotated[
        str | None, typer.Option(help="The intended shares, to check: 50,50 or old=9,new=1.")
    ] = None,
    peeked: Annotated[
        bool | None, typer.Option(help="--no-peeked, for one planned look, gives p-values.")
    ] = None,
    reward: Annotated[str | None, typer.Option(help=f"As for a session. {offline.AS_JSON}")] = None,
    alpha: Annotated[float | None, typer.Option(help="The chance of a wrong call; 0.05.")] = None,
    margin: Annotated[float | None, typer.Option(help="A difference too small to matter.")] = None,
    decimal: offline.Decimal = None,
    worksheet: offline.Worksheet = None,
    format: Literal["table", "json"] = "table",
) -> None:
    """Judge an A/B test that ran elsewhere."""
    offline.start_worker("app.comparisons.service")
    from app.comparisons import service

    as_json = format == "json"
    content = offline.run(service.compare, context.params, as_json, time_limit=service.TIME_LIMIT)
    write(content + b"\n", None)
