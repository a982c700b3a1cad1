"""The entry point of the `nextarm` command, which loads only the subcommand that was chosen."""

import os
import sys
from collections.abc import Callable
from importlib import import_module
from pkgutil import resolve_name

_COMMANDS = {
    "serve": "app.cli.serve",
    "demo": "app.cli.demo",
    "design": "app.cli.design",
    "estimate": "app.cli.design",
    "evaluate": "app.cli.design",
    "compare": "app.cli.compare",
    "replay": "app.cli.compare",
    "simulate": "app.cli.simulate",
    "backup": "app.cli.backup",
}
# For each command that works on files: the request model whose fields become its options, and the
# module that its worker needs.
_REQUESTS = {
    "design": ("solvers.requests.design_spec:DesignSpec", "app.designs.service"),
    "estimate": ("solvers.requests.analysis_spec:EstimateSpec", "app.designs.service"),
    "evaluate": ("solvers.requests.design_spec:EvaluationSpec", "app.designs.service"),
    "compare": ("bandit.compare.spec:ComparisonSpec", "app.comparisons.service"),
    "replay": ("bandit.replays.spec:ReplaySpec", "app.replays.service"),
}


def run() -> None:
    """Run the command line, and exit with its status. An expected error prints as one line."""
    try:
        _run()
    except KeyboardInterrupt:  # while the libraries load; after that, Typer does the same
        sys.exit(130)


def _run() -> None:
    # BLAS reads these as NumPy loads. Its threads slow small matrices down many times over,
    # and would take the core that sessions need.
    for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(variable, "1")

    import_module("app.quick_start")
    import typer

    from app.errors import ServiceError
    from bandit.errors import BanditError
    from solvers.errors import SolverError

    # Plain help: in 80 columns, Rich's tables cut off long options and examples.
    cli = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    cli.callback(help="Plan and analyse experiments, and run A/B tests and bandits.")(lambda: None)
    # Imports are most of a small job's time, so only the chosen command's are made.
    chosen = next((word for word in sys.argv[1:] if word != "--"), None)
    for name in [chosen] if chosen in _COMMANDS else _COMMANDS:
        summary = (command := resolve_name(f"{_COMMANDS[name]}:{name}")).__doc__
        if name in _REQUESTS:
            command = _prepared(command, *_REQUESTS[name]) if name == chosen else lambda: None
        cli.command(name, help=summary, short_help=summary.partition("\n")[0])(command)
    try:
        code = cli(sys.argv[1:] or ["--help"], standalone_mode=False)
        sys.exit(code if sys.argv[1:] else 2)  # without a command, the help is a usage error
    except typer.TyperException as error:
        typer.echo(f"nextarm: {error.format_message()}", err=True)
        sys.exit(error.exit_code)
    except (ServiceError, BanditError, SolverError) as error:
        sys.exit(f"nextarm: {error}")


def _prepared(command: Callable[..., None], request: str, service: str) -> Callable[..., None]:
    """Return the command with an option for each field of its request model.

    Also import the module `service` and start the fork server, so that workers have it loaded.
    """
    from app.cli.options import with_options
    from app.workers import share_imports

    import_module(service)
    share_imports()  # before any option is read, as a library's threads would not survive the fork
    return with_options(command, resolve_name(request))
