"""The `nextarm compare` and `nextarm replay` commands, which analyse data collected elsewhere."""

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
            help="A table of visitors or of totals, a session's log, or a request as JSON.",
        ),
    ],
    format: offline.TableOrJson = "table",
) -> None:
    """Analyse the results of an A/B test that ran elsewhere.

    It says whether an arm (a variant) has won, by how much, and whether to ship it. Give it a table
    with a row for each visitor, or with each arm's totals.
    """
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
    """Estimate what other policies would have earned on a log.

    A policy is a rule for choosing which arm to show. The log has a row for each decision, with the
    arm that was shown, its reward, and the probability with which it was chosen. This is known as
    off-policy evaluation.
    """
    from app.replays import service

    _run(service.replay, fields, log, format, service.TIME_LIMIT)


def _run(
    service: Callable[..., bytes], fields: dict[str, Any], file: Path, format: str, limit: float
) -> None:
    write(offline.run(service, fields, format == "json", pool=file, time_limit=limit) + b"\n", None)
