"""What the commands that work on files share: reading and running."""

import asyncio
import io
import re
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO, Literal, TypeVar

import typer

from app.errors import InvalidRequest
from app.workers import Workers

if TYPE_CHECKING:
    from rich.progress import Progress, ProgressColumn

    from app.designs.submissions import Submission
    from app.formats.pool_files import PoolFiles

T = TypeVar("T")

POOL_HELP = (
    "A table as CSV, a workbook, Parquet or Arrow, a .npy matrix, or a request as JSON; "
    "- is standard input."
)
AS_JSON = "JSON, or a file that holds it."

Output = Annotated[Path | None, typer.Option("--output", "-o", help="Write to this file.")]
TableOrJson = Annotated[
    Literal["table", "json"], typer.Option(help="Print a table to read, or JSON for a program.")
]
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
    pool_files: "PoolFiles | None" = None,
    on_interrupt: Callable[[], None] | None = None,
) -> T:
    """Run a service on a request's fields and files, with progress if a person is watching.

    With `on_interrupt`, the first Ctrl-C calls it and asks the service for its best so far.
    """

    async def work(submission: "Submission", show: Callable[[Mapping[str, str]], None]) -> T:
        workers, loop = Workers(size=1, queue=0, niceness=0), asyncio.get_running_loop()

        def interrupt() -> None:
            loop.remove_signal_handler(signal.SIGINT)
            if on_interrupt is None or not workers.stop_early():
                raise KeyboardInterrupt
            on_interrupt()

        loop.add_signal_handler(signal.SIGINT, interrupt)
        try:
            return await workers.run(
                service, submission, *args, time_limit=time_limit, on_progress=show
            )
        finally:
            await workers.close()

    pool = pool if pool_files is None else pool_files.paths[0]
    with _submission(fields, pool, sheet) as submission, _status_line() as show:
        if submission.format == "table":
            submission = replace(submission, pool_files=pool_files)
        elif pool_files is not None and pool_files.needs_parts:
            raise InvalidRequest(
                f"{pool}: a request as JSON must be the only file, on one machine."
            )
        return asyncio.run(work(submission, show))


@contextmanager
def _status_line() -> Iterator[Callable[[Mapping[str, str]], None]]:
    """Yield what shows a job's notes, the latest of each kind, if a person is watching."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.progress import SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
    with terminal_progress(*columns) as progress:
        task, latest = progress.add_task("working"), dict[str, str]()

        def show(notes: Mapping[str, str]) -> None:
            latest.update(notes)
            progress.update(task, description="; ".join(latest.values()))

        yield show


def files_of_pool(given: Sequence[Path], scheduler: str | None = None) -> "PoolFiles | None":
    """Return a pool's files, with each folder's in order of name. None if it is no plain file."""
    from app.formats.pool_files import PoolFiles

    paths = [path for each in given for path in (_files_in(each) if each.is_dir() else [each])]
    if (missing := next((path for path in paths if not path.is_file()), None)) or not paths:
        if scheduler is None and len(paths) <= 1:
            return None
        raise InvalidRequest(
            f"{missing}: no such file." if missing else "--scheduler: give the pool's files."
        )
    if len(set(map(Path.resolve, paths))) < len(paths):
        twice = next(path for path in paths if sum(map(path.samefile, paths)) > 1)
        raise InvalidRequest(f"{twice}: it is given twice.")
    return PoolFiles([path.absolute() for path in paths] if scheduler else paths, scheduler)


def _files_in(folder: Path) -> list[Path]:
    """Part 2 comes before part 10. Spark and Dask leave markers such as _SUCCESS."""

    def order(path: Path) -> list[str | int]:
        return [
            int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", str(path)))
        ]

    files = [
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(part[0] in "._" for part in path.relative_to(folder).parts)
    ]
    if not files:
        raise InvalidRequest(f"{folder}: the folder has no files.")
    return sorted(files, key=order)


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
