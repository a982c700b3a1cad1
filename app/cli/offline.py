"""What the commands that work on files share: options, reading and running."""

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

from app.cli.short_forms import SHORT_FORMS, read_factors, read_names, read_settings
from app.errors import InvalidRequest
from app.workers import Workers, preload

if TYPE_CHECKING:
    from rich.progress import Progress, ProgressColumn

    from app.designs.submissions import Submission

T = TypeVar("T")

POOL_HELP = (
    "A table as CSV or a workbook, a .npy matrix, or a request as JSON; - is standard input."
)
AS_JSON = "JSON, or a file that holds it."

Factors = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=LEVELS", help="temp=150,175,200, a range temp=150:200, or 150:200:3."
    ),
]
ModelText = Annotated[
    str | None, typer.Option(help="linear (the default), interactions, quadratic or a formula.")
]
Exclusions = Annotated[
    list[str] | None,
    typer.Option(metavar="SETTINGS", help="A combination that cannot be run: temp=200,flour=rye."),
]
Variances = Annotated[str | None, typer.Option(help=f"Each arm's relative variance. {AS_JSON}")]
Targets = Annotated[str | None, typer.Option(help=f"Vectors to predict, for G, I, c. {AS_JSON}")]
Constraints = Annotated[str | None, typer.Option(help=f"Limits on the weights. {AS_JSON}")]
Sigma = Annotated[float | None, typer.Option(help="The noise's standard deviation.")]
Delta = Annotated[float | None, typer.Option(help="The chance that a bound fails; default 0.05.")]
Header = Annotated[bool | None, typer.Option(help="Whether an ambiguous pool has a header.")]
Names = Annotated[bool | None, typer.Option(help="Whether its first column holds names.")]
Categories = Annotated[
    list[str] | None,
    typer.Option(metavar="NAMES", help="Factors or columns whose numbers are only labels."),
]
Numbers = Annotated[
    list[str] | None,
    typer.Option(metavar="NAMES", help="Columns that are quantities which are set."),
]
Ignore = Annotated[
    list[str] | None, typer.Option(metavar="NAMES", help="Columns that are not to be used.")
]
Covariates = Annotated[
    list[str] | None,
    typer.Option(metavar="NAMES", help="Columns that were measured beforehand, to adjust for."),
]
Intercept = Annotated[
    bool | None, typer.Option(help="Add a column of ones to vectors, or say that none is meant.")
]
Region = Annotated[str | None, typer.Option(help=f"Limits on sums of settings. {AS_JSON}")]
Mixture = Annotated[
    str | None,
    typer.Option(help="Components that add up to 1: oil,wax,resin; or JSON with a total."),
]
Blocks = Annotated[
    str | None, typer.Option(help="Their sizes: 4,4,5; or JSON with variance_ratio.")
]
Hard = Annotated[
    list[str] | None,
    typer.Option(metavar="NAMES", help="Factors that are set once for each block."),
]
Mean = Annotated[str | None, typer.Option(help="Instead of a model: e0 + emax*dose/(ed50 + dose).")]
Parameters = Annotated[str | None, typer.Option(help="Guesses for it: e0=0,emax=0.5,ed50=25.")]
Family = Annotated[str | None, typer.Option(help="gaussian (the default), binomial or poisson.")]
Ridge = Annotated[float | None, typer.Option(help="A prior precision, for fewer runs than terms.")]
Effect = Annotated[
    float | None, typer.Option(help="The change in the response that matters, for the power.")
]
Decimal = Annotated[str | None, typer.Option(help="The decimal mark, if 1.250 is unclear: . or ,")]
Worksheet = Annotated[str | None, typer.Option(help="Which of a workbook's sheets to read.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="Write to this file.")]
Force = Annotated[bool, typer.Option("--force", help="Replace the output file if it exists.")]

_NOT_FIELDS = ("pool", "sheet", "existing", "format", "output", "force")
_JSON_FIELDS = ("variances", "targets", "constraints", "region", "reward")


def start_worker(service: str = "app.designs.service") -> None:
    """Call first: the worker then loads its libraries while this process loads its own."""
    preload(service)


def terminal_progress(*columns: "ProgressColumn") -> "Progress":
    """Shown only if a person is watching. With no columns, it is a bar."""
    from rich.console import Console
    from rich.progress import Progress

    return Progress(
        *columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    )


def run(
    service: Callable[..., T], parameters: Mapping[str, Any], *args: Any, time_limit: float
) -> T:
    """Run a service on a command's parameters, with progress if a person is watching."""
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

    with _submission(parameters) as submission, progress:
        return asyncio.run(work(submission))


@contextmanager
def _submission(parameters: Mapping[str, Any]) -> Iterator["Submission"]:
    from app.designs.submissions import Submission, parse_option

    options, files = _options(parameters), {}
    with ExitStack() as stack:

        def opened(name: str) -> BinaryIO:
            return stack.enter_context(_open(Path(parameters[name])))

        for name in options.keys() & {"split", "count", "tolerance", "per", "variance"}:
            options[name] = parse_option(name, options[name])
        if "sheet" in parameters:
            files["run_sheet"] = opened("sheet")
        if (existing := parameters.get("existing")) is not None:
            if existing.lstrip().startswith(("[", "{")):
                options["existing"] = parse_option("existing", existing)
            elif _is_json(file := opened("existing")):
                options["existing"] = parse_option("existing", _text(file))
            else:
                files["existing"] = file
        body = io.BytesIO() if parameters["pool"] is None else opened("pool")
        is_json = parameters["pool"] is None or _is_json(body)
        yield Submission(body, "json" if is_json else "table", options, files, is_plan=True)


def _options(parameters: Mapping[str, Any]) -> dict[str, Any]:
    options: dict[str, Any] = {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in parameters.items()
        if value not in (None, (), []) and name not in _NOT_FIELDS
    }
    for name in options.keys() & _JSON_FIELDS:
        options[name] = read_json_option(name, options[name])
    if len(options.get("response", ())) == 1:
        (options["response"],) = options["response"]
    if "factor" in options:
        options["factors"] = read_factors(options.pop("factor"))
    if "exclude" in options:
        options["exclude"] = [read_settings(text) for text in options["exclude"]]
    for name in options.keys() & {
        "categories",
        "hard_to_change",
        "ignore",
        "numbers",
        "covariates",
    }:
        options[name] = read_names(",".join(options[name]))
    for name, from_list in SHORT_FORMS.items():
        if isinstance(text := options.get(name), str):
            options[name] = read_json_option(name, text) if "{" in text else from_list(text)
    return options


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
