"""The `nextarm simulate` command, with its table and its plot."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from app.cli import offline
from app.cli.output import write
from app.errors import InvalidRequest
from solvers.quoting import quoted
from solvers.validation import validated

if TYPE_CHECKING:
    from bandit.simulation.result import CallTimes, PolicyResult, SimulationResult
    from bandit.simulation.spec import SimulationSpec

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def simulate(
    body: Annotated[
        str | None,
        typer.Argument(help=f"A request body, which the options override. {offline.AS_JSON}"),
    ] = None,
    means: Annotated[
        str | None, typer.Option(help="Each arm's true mean reward: 0.03,0.04 or old=3%,new=4%.")
    ] = None,
    policy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help='A policy to try, by its name or as JSON such as {"type": "etc", "m": 500}. '
            "Repeat it to compare several. Without a body, the default is top_two and uniform.",
        ),
    ] = None,
    horizon: Annotated[
        int | None, typer.Option(help="How many decisions (visitors) each simulated test has.")
    ] = None,
    runs: Annotated[
        int | None, typer.Option(help="How many tests to simulate for each policy. Default: 20.")
    ] = None,
    per_day: Annotated[
        float | None, typer.Option(help="Decisions a day, to see how many days a test takes.")
    ] = None,
    duration: Annotated[
        float | None,
        typer.Option(
            help="How many seconds a test must run before it may be advised to stop. "
            "Default: a week. Needs --per-day."
        ),
    ] = None,
    goal: Annotated[
        str | None, typer.Option(help="max (the default), or min if less is better.")
    ] = None,
    delay: Annotated[
        int | None,
        typer.Option(help="How many more decisions are made before a reward is counted."),
    ] = None,
    reward: Annotated[
        str | None,
        typer.Option(help="The kind of reward: binary (the default), revenue, real, or JSON."),
    ] = None,
    noise: Annotated[float | None, typer.Option(help="The rewards' standard deviation.")] = None,
    seed: Annotated[int | None, typer.Option(help="Makes the answer repeatable.")] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the regret curves to a .png, .svg or .pdf file.")
    ] = None,
    format: offline.TableOrJson = "table",
) -> None:
    """Compare policies on simulated traffic, before you launch.

    A policy is a rule for choosing which arm (variant) each visitor sees. Give the arms' true rates
    with --means, and the number of visitors with --horizon. For each policy, the table shows its
    regret, which is the reward lost by not always showing the best arm, and how often and how soon
    it names a winner. No server is needed.
    """
    if plot:
        _check_plot(plot)
    document = (
        offline.read_json_option("body", body)
        if body
        else {"policies": [{"type": "top_two"}, {"type": "uniform"}]}
    )
    if not isinstance(document, dict):
        raise InvalidRequest("body: it must be a JSON object.")
    if means:
        document["means"] = parsed = _means(means)
        names = list(parsed) if isinstance(parsed, dict) else map(str, range(len(parsed)))
        document.setdefault("arms", list(names))
    elif not body:
        raise InvalidRequest("Give --means, or a request body.")
    if policy:
        document.pop("policy", None)
        document["policies"] = [_typed("--policy", text) for text in policy]
    if reward:
        document["reward"] = _typed("--reward", reward)
    if goal and isinstance(described := document.setdefault("reward", {}), dict):
        described["goal"] = goal
    numbers = {"horizon": horizon, "runs": runs, "delay": delay, "noise": noise, "seed": seed}
    numbers |= {"per_day": per_day, "duration": duration}
    document |= {name: value for name, value in numbers.items() if value is not None}

    from bandit.simulation.spec import SimulationSpec

    result = _run_with_progress(validated(SimulationSpec.model_validate, document))
    write(result.model_dump_json() + "\n" if format == "json" else _table(result), None)
    if plot:
        _draw(result, plot)


def _means(text: str) -> list[float] | dict[str, float]:
    """Parse --means into a list of numbers, or a dict of them if the arms are named."""
    names, values = [], []
    for part in text.split(","):
        name, _, number = (piece.strip() for piece in part.rpartition("="))
        try:
            values.append(float(number[:-1]) / 100 if number.endswith("%") else float(number))
        except ValueError:
            raise InvalidRequest(f"--means: {quoted(number)} is not a number.") from None
        names.append(name)
    if not any(names):
        return values
    if not all(names) or len(set(names)) < len(names):
        raise InvalidRequest("--means: give each arm its own name, or name none.")
    return dict(zip(names, values, strict=True))


def _typed(option: str, text: str) -> Any:
    """Parse an option that is either a JSON object or just the name of its `type`."""
    return (
        offline.read_json_option(option, text) if text.lstrip().startswith("{") else {"type": text}
    )


def _run_with_progress(spec: "SimulationSpec") -> "SimulationResult":
    from app.simulations import service

    with offline.terminal_progress() as progress:
        task = progress.add_task("simulating", total=spec.decisions)

        def advance(decisions: int) -> bool:
            progress.advance(task, decisions)
            return True

        return service.run(spec, advance)


def _label(found: "PolicyResult") -> str:
    options = (f"{name}={value}" for name, value in found.policy.items() if name != "type")
    return " ".join([found.policy["type"], *options])


def _rounded(value: float, digits: int) -> str:
    return f"{value:.{digits}g}" if value < 10 ** (digits - 1) else f"{value:,.0f}"


def _median(calls: "CallTimes", horizon: int) -> str:
    if calls.median_decisions is None:
        return f"over {horizon:,}"
    days = "" if calls.median_days is None else f" ({calls.median_days:,.1f} days)"
    return f"{calls.median_decisions:,}{days}"


def _table(result: "SimulationResult") -> str:
    from solvers.tables.sheet import Sheet

    rows = []
    for found in result.results:
        arm = max(found.shares, key=found.shares.__getitem__)
        error = "" if found.regret_error is None else f" ± {_rounded(found.regret_error, 2)}"
        rows.append(
            (
                _label(found),
                _rounded(found.regret, 3) + error,
                f"{arm} ({found.shares[arm]:.0%})",
                f"{found.winner.named:.0%}",
                f"{found.winner.wrong:.0%}",
                _median(found.winner, result.horizon),
                _median(found.stop, result.horizon),
            )
        )
    labels = [
        "policy",
        "regret",
        "most served",
        "winner",
        "wrongly",
        "to a winner",
        "to a stop",
    ]
    return (
        f"{result.runs:,} runs of {result.horizon:,} decisions, delay {result.delay:,}, "
        f"seed {result.seed}\n\n"
        + Sheet(labels, rows).to_text()
        + "".join(f"\n{note}\n" for note in result.notes)
    )


def _check_plot(path: Path) -> None:
    """Refuse a plot that could not be drawn, before the simulation takes its time."""
    if path.suffix.lower() not in _PLOT_SUFFIXES:
        raise InvalidRequest(f"--plot: the name must end in one of {', '.join(_PLOT_SUFFIXES)}.")
    if not path.parent.is_dir():
        raise InvalidRequest(f"--plot: there is no folder {path.parent}.")
    if find_spec("matplotlib") is None:
        raise InvalidRequest("--plot needs matplotlib: install nextarm with its `plot` extra.")


def _draw(result: "SimulationResult", path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    for found in result.results:
        (line,) = axes.plot(result.times, found.curve.mean, label=_label(found))
        band = (found.curve.low, found.curve.high)
        axes.fill_between(result.times, *band, color=line.get_color(), alpha=0.15, linewidth=0)
    axes.set(xlabel="decisions", ylabel="regret", xlim=(0, result.horizon), ylim=(0, None))
    axes.set_title(f"Mean regret of {result.runs:,} runs, and the middle 80% of them")
    for text in axes.legend(loc="upper left").get_texts():
        text.set_parse_math(False)
    try:
        figure.savefig(path, dpi=150)
    except OSError as error:
        raise InvalidRequest(f"{path}: {error.strerror}.") from None
