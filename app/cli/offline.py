"""Opening a command's input files and running its job in a worker, without a server."""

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
    "The candidates to choose from: a table (CSV, a workbook, Parquet or Arrow), a .npy matrix, "
    "or a whole request as JSON. Give - for standard input."
)
AS_JSON = "JSON, or a file that holds it."

Output = Annotated[Path | None, typer.Option("--output", "-o", help="Write to this file.")]
TableOrJson = Annotated[
    Literal["table", "json"], typer.Option(help="Print a table to read, or JSON for a program.")
]
Force = Annotated[bool, typer.Option("--force", help="Replace the output file if it exists.")]


def terminal_progress(*columns: "ProgressColumn") -> "Progress":
    """Return a progress display on standard error, which is hidden unless that is a terminal.

    With no columns, it is a progress bar.
    """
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
    """Run `service` in a worker on a command's options and files, and return its result.

    A terminal shows the progress. With `on_interrupt`, the first Ctrl-C calls it and asks the
    service for its best answer so far.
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
    """Yield a function that shows a job's latest progress messages, if there is a terminal."""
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
    """Return the files that hold a pool of candidates, with each folder replaced by its files.

    Return None if there is no path, or just one that is not a regular file, such as standard input.
    """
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
    """Return the data files under a folder in natural order, so that part 2 precedes part 10.

    Hidden files are skipped, as are markers such as _SUCCESS, which Spark and Dask leave.
    """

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
    """Open a command's files, and yield them with its options as an unparsed request."""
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
    """Return the value of an option that is given as JSON, or as the name of a JSON file."""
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
