"""`nextarm estimate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from app.cli import offline
from app.cli.tables import Cell, show, table

if TYPE_CHECKING:
    from app.schemas.estimates import Estimate

_ROWS_IN_TABLE = 10


# The parameters are named after the request's fields, and reach it through `context.params`.
def estimate(
    context: typer.Context,
    sheet: Annotated[Path, typer.Argument(help="The run sheet, with its rewards filled in.")],
    pool: Annotated[Path | None, typer.Option(help=offline.POOL_HELP)] = None,
    factor: offline.Factors = None,
    model: offline.ModelText = None,
    exclude: offline.Exclusions = None,
    variances: offline.Variances = None,
    sigma: offline.Sigma = None,
    delta: offline.Delta = None,
    top: Annotated[
        int | None, typer.Option(help="Predict only the best so many arms; 10 in a table.")
    ] = None,
    header: offline.Header = None,
    names: offline.Names = None,
    format: Annotated[
        Literal["table", "json", "csv"] | None,
        typer.Option(help="csv is the predictions. Default: by the output's suffix, else table."),
    ] = None,
    output: offline.Output = None,
    force: offline.Force = False,
) -> None:
    """Estimate a model from a filled-in run sheet."""
    offline.check_output(output, force)
    offline.start_worker()
    from app.schemas.estimates import Estimate
    from app.services import estimates
    from app.tables.run_sheet import csv_line

    shape = offline.choose_format(format, output)
    parameters = context.params | (
        {"top": _ROWS_IN_TABLE} if shape == "table" and top is None else {}
    )
    content = offline.run(estimates.estimate, parameters, time_limit=estimates.TIME_LIMIT)
    if shape == "json":
        offline.write(content.decode() + "\n", output)
        return
    found = Estimate.model_validate_json(content)
    labels, rows = _predictions(found)
    if shape == "csv":
        offline.write(csv_line(labels) + "".join(map(csv_line, rows)), output)
        return
    coefficients = table(
        ["coefficient", "estimate", "error", "lower", "upper"],
        [(c.name, c.estimate, c.standard_error, c.lower, c.upper) for c in found.coefficients],
    )
    noise = found.sigma is not None and (
        f"sigma {show(found.sigma)}, {found.degrees_of_freedom} degrees of freedom; "
        f"each table's intervals hold together with chance {1 - found.delta:g}"
    )
    summary = "\n".join(line for line in (noise, found.reason) if line)
    offline.write(
        f"{summary}\n\n{coefficients}\nHighest predictions:\n{table(labels, rows)}", output
    )


def _predictions(found: "Estimate") -> tuple[list[str], list[list[Cell]]]:
    labels = [*(found.predictions[0].settings or ["arm"]), "mean", "lower", "upper"]
    return labels, [
        [*(arm.settings.values() if arm.settings else [arm.arm]), arm.mean, arm.lower, arm.upper]
        for arm in found.predictions
    ]
