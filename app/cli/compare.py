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
            help="A table of units or of totals, a session's log, or a request as JSON.",
        ),
    ],
    arm: Annotated[str | None, typer.Option(help="The column of arms; default arm.")] = None,
    response: Annotated[
        list[str] | None,
        typer.Option(help="That of results; default reward. Repeat it for a scorecard."),
    ] = None,
    goal: Annotated[
        str | None, typer.Option(help="max (the default) or min; or bought=max,crashed=min.")
    ] = None,
    tolerance: Annotated[
        str | None, typer.Option(help="The harm that a guardrail may take: crashed=0.1.")
    ] = None,
    per: Annotated[str | None, typer.Option(help="For a ratio of sums: revenue=orders.")] = None,
    unit: Annotated[str | None, typer.Option(help="The column of what was randomised.")] = None,
    count: Annotated[
        str | None, typer.Option(help="That of how many units a row stands for, or false.")
    ] = None,
    variance: Annotated[
        str | None, typer.Option(help="That of their variance; the response is then their mean.")
    ] = None,
    cumulative: Annotated[
        bool | None, typer.Option(help="Whether each row has the totals so far.")
    ] = None,
    period: Annotated[
        str | None, typer.Option(help="The column of days or stages, each with its own split.")
    ] = None,
    probability: Annotated[
        str | None, typer.Option(help="That of each row's chance of its arm.")
    ] = None,
    metric: Annotated[
        str | None, typer.Option(help="In a long table, that of each row's metric.")
    ] = None,
    covariates: offline.Covariates = None,
    ignore: offline.Ignore = None,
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
