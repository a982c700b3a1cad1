"""`nextarm design` and `nextarm evaluate`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from app.cli import offline
from app.cli.output import check_output, choose_format, write

TimeLimit = Annotated[
    float | None, typer.Option(help="Seconds until the best answer so far is given; default 60.")
]


# The parameters are named after the request's fields, and reach it through `context.params`.
def design(
    context: typer.Context,
    pool: Annotated[Path | None, typer.Argument(help=offline.POOL_HELP)] = None,
    factor: offline.Factors = None,
    model: offline.ModelText = None,
    exclude: offline.Exclusions = None,
    categories: offline.Categories = None,
    numbers: offline.Numbers = None,
    ignore: offline.Ignore = None,
    intercept: offline.Intercept = None,
    region: offline.Region = None,
    mixture: offline.Mixture = None,
    mean: offline.Mean = None,
    parameters: offline.Parameters = None,
    family: offline.Family = None,
    blocks: offline.Blocks = None,
    hard_to_change: offline.Hard = None,
    ridge: offline.Ridge = None,
    criterion: Annotated[str | None, typer.Option(help="Such as D (the default), A or I.")] = None,
    budget: Annotated[int | None, typer.Option(help="How many runs to share out.")] = None,
    precision: Annotated[
        float | None, typer.Option(help="Instead: the error bound to reach.")
    ] = None,
    power: Annotated[
        float | None, typer.Option(help="Instead, with --effect: the power to reach, such as 0.8.")
    ] = None,
    rounding: Annotated[
        str | None, typer.Option(help="exact, the default for factors; or ceil, that for vectors.")
    ] = None,
    max_pulls: Annotated[int | None, typer.Option(help="The most runs of any one arm.")] = None,
    center_points: Annotated[int | None, typer.Option(help="Runs at the middle.")] = None,
    existing: Annotated[
        str | None, typer.Option(help=f"Runs already made: a run sheet, or {offline.AS_JSON}")
    ] = None,
    targets: offline.Targets = None,
    constraints: offline.Constraints = None,
    variances: offline.Variances = None,
    sigma: offline.Sigma = None,
    delta: offline.Delta = None,
    effect: offline.Effect = None,
    solver: Annotated[str | None, typer.Option(help="auto, newton, gradient or cvxpy.")] = None,
    tolerance: Annotated[
        float | None, typer.Option(help="Stop at efficiency 1 − this; default 1e-6.")
    ] = None,
    time_limit: TimeLimit = None,
    seed: Annotated[int | None, typer.Option(help="Fixes the order of the run sheet.")] = None,
    header: offline.Header = None,
    names: offline.Names = None,
    decimal: offline.Decimal = None,
    worksheet: offline.Worksheet = None,
    format: Annotated[
        Literal["table", "json", "csv", "xlsx"] | None,
        typer.Option(help="csv and xlsx are the run sheet. Default: by -o, else table."),
    ] = None,
    output: offline.Output = None,
    force: offline.Force = False,
) -> None:
    """Find an optimal design, without a server."""
    check_output(output, force)
    offline.start_worker()
    from app.designs import service
    from solvers.answers.display import at_least

    view = choose_format(format, output)
    answer = offline.run(service.design, context.params, view, time_limit=service.LONGEST_JOB)
    write(answer.content + b"\n" * (view == "json"), output)
    if view == "table":
        return
    if output or answer.status != "optimal":
        size = f"{answer.runs:,} runs" if answer.runs else "weights"
        status = "" if answer.status == "optimal" else f" ({answer.status})"
        typer.echo(f"{size}, {at_least(answer.efficiency)}{status}", err=True)
    for note in answer.notes:
        typer.echo(note, err=True)


def evaluate(
    context: typer.Context,
    sheet: Annotated[Path, typer.Argument(help="The design as a run sheet: one row a run.")],
    pool: Annotated[Path | None, typer.Option(help=offline.POOL_HELP)] = None,
    factor: offline.Factors = None,
    model: offline.ModelText = None,
    exclude: offline.Exclusions = None,
    categories: offline.Categories = None,
    numbers: offline.Numbers = None,
    ignore: offline.Ignore = None,
    intercept: offline.Intercept = None,
    region: offline.Region = None,
    mixture: offline.Mixture = None,
    mean: offline.Mean = None,
    parameters: offline.Parameters = None,
    family: offline.Family = None,
    blocks: offline.Blocks = None,
    hard_to_change: offline.Hard = None,
    ridge: offline.Ridge = None,
    targets: offline.Targets = None,
    constraints: offline.Constraints = None,
    variances: offline.Variances = None,
    sigma: offline.Sigma = None,
    delta: offline.Delta = None,
    effect: offline.Effect = None,
    time_limit: TimeLimit = None,
    header: offline.Header = None,
    names: offline.Names = None,
    decimal: offline.Decimal = None,
    worksheet: offline.Worksheet = None,
    format: Literal["table", "json"] = "table",
) -> None:
    """Score a design that you already have."""
    offline.start_worker()
    from app.designs import service

    content = offline.run(service.evaluate, context.params, format, time_limit=service.LONGEST_JOB)
    write(content + b"\n" * (format == "json"), None)
