"""The `nextarm` command."""

import os
import sys
from collections.abc import Callable
from importlib import import_module
from pkgutil import resolve_name


def run() -> None:
    # BLAS reads these as NumPy loads. Its threads slow small matrices down many times over,
    # and would take the core that sessions need.
    for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(variable, "1")

    import_module("app.quick_start")
    import typer

    from app.cli.backup import backup
    from app.cli.compare import compare, replay
    from app.cli.demo import demo
    from app.cli.design import design, evaluate
    from app.cli.estimate import estimate
    from app.cli.serve import serve
    from app.cli.simulate import simulate
    from app.errors import ServiceError
    from bandit.errors import BanditError
    from solvers.errors import SolverError

    # Plain help: in 80 columns, Rich's tables cut off long options and examples.
    cli = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    cli.callback(help="Optimal designs and bandit sessions: what to try next.")(lambda: None)
    cli.command()(serve)
    cli.command(short_help=demo.__doc__)(demo)
    for command, request, service in (
        (design, "solvers.requests.spec:DesignSpec", "app.designs.service"),
        (estimate, "solvers.requests.spec:EstimateSpec", "app.designs.service"),
        (evaluate, "solvers.requests.spec:EvaluationSpec", "app.designs.service"),
        (compare, "bandit.compare.spec:ComparisonSpec", "app.comparisons.service"),
        (replay, "bandit.replays.spec:ReplaySpec", "app.replays.service"),
    ):
        cli.command(command.__name__, help=command.__doc__)(_if_chosen(command, request, service))
    cli.command()(simulate)
    cli.command(short_help=backup.__doc__)(backup)
    try:
        code = cli(sys.argv[1:] or ["--help"], standalone_mode=False)
        sys.exit(code if sys.argv[1:] else 2)  # without a command, the help is a usage error
    except typer.TyperException as error:
        typer.echo(f"nextarm: {error.format_message()}", err=True)
        sys.exit(error.exit_code)
    except (ServiceError, BanditError, SolverError) as error:
        sys.exit(f"nextarm: {error}")


def _if_chosen(command: Callable[..., None], request: str, service: str) -> Callable[..., None]:
    """Return the command with its request's fields as options, or a stand-in if it is not run.

    Importing a request loads the numerical libraries, which the other commands need not wait for.
    """
    from app.workers import preload

    if next((word for word in sys.argv[1:] if word != "--"), None) != command.__name__:
        return lambda: None
    if "--help" not in sys.argv:
        preload(service)  # first, so that the worker loads its libraries while this process does
    from app.cli.options import with_options

    return with_options(command, resolve_name(request))
