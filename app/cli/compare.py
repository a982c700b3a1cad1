"""`nextarm compare`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from app.cli import offline
from app.cli.output import write


def compare(
    fields: dict[str, Any],
    pool: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="A table of units or of totals, a session's log, or a request as JSON.",
        ),
    ],
    format: Literal["table", "json"] = "table",
) -> None:
    """Judge an A/B test that ran elsewhere."""
    from app.comparisons import service

    as_json = format == "json"
    content = offline.run(
        service.compare, fields, as_json, pool=pool, time_limit=service.TIME_LIMIT
    )
    write(content + b"\n", None)
