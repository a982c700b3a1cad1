"""`nextarm compare` and `nextarm replay`, which read what happened elsewhere."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli import offline
from app.cli.output import write


def compare(
    fields: dict[str, Any],
    table: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="A table of units or of totals, a session's log, or a request as JSON.",
        ),
    ],
    format: offline.TableOrJson = "table",
) -> None:
    """Judge an A/B test that ran elsewhere."""
    from app.comparisons import service

    _run(service.compare, fields, table, format, service.TIME_LIMIT)


def replay(
    fields: dict[str, Any],
    log: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="A log of decisions, or a request as JSON."),
    ],
    format: offline.TableOrJson = "table",
) -> None:
    """Say what other policies would have earned on a log."""
    from app.replays import service

    _run(service.replay, fields, log, format, service.TIME_LIMIT)


def _run(
    service: Callable[..., bytes], fields: dict[str, Any], file: Path, format: str, limit: float
) -> None:
    write(offline.run(service, fields, format == "json", pool=file, time_limit=limit) + b"\n", None)
