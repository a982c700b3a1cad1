"""`nextarm estimate`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from app.cli import offline
from app.cli.output import check_output, choose_format, write

_ROWS_IN_TABLE = 10


# The parameters are named after the request's fields, and reach it through `context.params`.
def estimate(
    context: typer.Context,
    sheet: Annotated[Path, typer.Argument(help="Any table with a row for each run: CSV or .xlsx.")],
    pool: Annotated[Path | None, typer.Option(help=offline.POOL_HELP)] = None,
    factor: offline.Factors = None,
    model: offline.ModelText = None,
    exclude: offline.Exclusions = None,
    categories: offline.Categories = None,
    numbers: offline.Numbers = None,
    ignore: offline.Ignore = None,
    covariates: offline.Covariates = None,
    order: Annotated[
        str | None, typer.Option(help="The column of the runs' order, to adjust for a drift.")
    ] = None,
    intercept: offline.Intercept = None,
    region: offline.Region = None,
    mixture: offline.Mixture = None,
    mean: offline.Mean = None,
    parameters: offline.Parameters = None,
    family: offline.Family = None,
    response: Annotated[
        list[str] | None,
        typer.Option(help="The column of results; default reward. Repeat it for several."),
    ] = None,
    goal: Annotated[
        str | None, typer.Option(help="max (the default), min or a target; or yield=max,cost=min.")
    ] = None,
    trials: Annotated[str | None, typer.Option(help="The column of binomial trials.")] = None,
    block: Annotated[
        str | None, typer.Option(help="The column of blocks or whole plots; default block.")
    ] = None,
    fixed_blocks: Annotated[
        bool | None, typer.Option(help="Give each block a level of its own, in place of REML.")
    ] = None,
    variances: offline.Variances = None,
    sigma: offline.Sigma = None,
    delta: offline.Delta = None,
    top: Annotated[
        int | None, typer.Option(help="Predict only the best so many arms; 10 in a table.")
    ] = None,
    header: offline.Header = None,
    names: offline.Names = None,
    decimal: offline.Decimal = None,
    worksheet: offline.Worksheet = None,
    format: Annotated[
        Literal["table", "json", "csv", "xlsx"] | None,
        typer.Option(help="csv and xlsx are the predictions. Default: by -o, else table."),
    ] = None,
    output: offline.Output = None,
    force: offline.Force = False,
) -> None:
    """Analyse an experiment's results, and find the best settings."""
    check_output(output, force)
    offline.start_worker()
    from app.designs import service

    view = choose_format(format, output)
    given = context.params | ({"top": _ROWS_IN_TABLE} if view == "table" and not top else {})
    limit = service.ESTIMATE_TIME_LIMIT
    answer = offline.run(service.estimate, given, view, time_limit=limit)
    write(answer.content + b"\n" * (view == "json"), output)
    for note in answer.notes if view in ("csv", "xlsx") else ():
        typer.echo(note, err=True)
