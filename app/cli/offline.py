"""What the commands that work on files share: reading and running."""

import asyncio
import io
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO, TypeVar

import typer

from app.errors import InvalidRequest
from app.workers import Workers

if TYPE_CHECKING:
    from rich.progress import Progress, ProgressColumn

    from app.designs.submissions import Submission

T = TypeVar("T")

POOL_HELP = (
    "A table as CSV, a workbook, Parquet or Arrow, a .npy matrix, or a request as JSON; "
    "- is standard input."
)
AS_JSON = "JSON, or a file that holds it."

Output = Annotated[Path | None, typer.Option("--output", "-o", help="Write to this file.")]
Force = Annotated[bool, typer.Option("--force", help="Replace the output file if it exists.")]


def terminal_progress(*columns: "ProgressColumn") -> "Progress":
    """Shown only if a person is watching. With no columns, it is a bar."""
    from rich.console import Console
    from rich.progress import Progress

    return Progress(
        *columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    )


def run(
    service: Callable[..., T],
    fields: Mapping[str, Any],
    *args: Any,
    pool: Path | None,
    sheet: Path | None = None,
    time_limit: float,
) -> T:
    """Run a service on a request's fields and files, with progress if a person is watching."""
    from rich.progress import SpinnerColumn, TextColumn, TimeElapsedColumn

    progress = terminal_progress(
        SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
    )
    task = progress.add_task("working")

    def show(efficiency: float) -> None:
        progress.update(task, description=f"efficiency at least {efficiency:.6f}")

    async def work(submission: "Submission") -> T:
        workers = Workers(size=1, queue=0, niceness=0)
        try:
            return await workers.run(
                service, submission, *args, time_limit=time_limit, on_note=show
            )
        finally:
            await workers.close()

    with _submission(fields, pool, sheet) as submission, progress:
        return asyncio.run(work(submission))


@contextmanager
def _submission(
    fields: Mapping[str, Any], pool: Path | None, sheet: Path | None
) -> Iterator["Submission"]:
    from app.designs.submissions import Submission, parse_option

    options, files = dict(fields), {}
    with ExitStack() as stack:
        if sheet is not None:
            files["run_sheet"] = stack.enter_context(_open(sheet))
        for name in (name for name in ("existing", "subjects") if name in fields):
            if (given := options.pop(name)).lstrip().startswith(("[", "{")):
                options[name] = parse_option(name, given)
            elif _is_json(file := stack.enter_context(_open(Path(given)))):
                options[name] = parse_option(name, _text(file))
            else:
                files[name] = file
        body = io.BytesIO() if pool is None else stack.enter_context(_open(pool))
        is_json = pool is None or _is_json(body)
        yield Submission(body, "json" if is_json else "table", options, files, is_plan=True)


@contextmanager
def _open(path: Path) -> Iterator[BinaryIO]:
    try:
        file = sys.stdin.buffer if str(path) == "-" else path.open("rb")
    except OSError as error:
        raise InvalidRequest(f"{path}: {error.strerror}.") from None
    with file:
        if file.seekable():
            yield file
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            copy.flush()
            yield copy


def _is_json(file: BinaryIO) -> bool:
    from app.formats.files import first_bytes

    # A CSV heading may start with a bracket too.
    return bool(re.match(rb"(\xef\xbb\xbf)?\s*(\{|\[\s*[\[\]{])", first_bytes(file)))


def _text(file: BinaryIO) -> str:
    file.seek(0)
    return file.read().decode("utf-8-sig", errors="replace")


def read_json_option(name: str, text: str) -> Any:
    from app.designs.submissions import parse_option

    if not text.lstrip().startswith(("[", "{")):
        if name == "region" and re.search("[<>]", text):
            raise InvalidRequest(
                "--region: give a file, or JSON such as "
                '[{"coefficients": {"a": 1, "b": 1}, "max": 1}].'
            )
        with _open(Path(text)) as file:
            text = _text(file)
    return parse_option(name, text)
