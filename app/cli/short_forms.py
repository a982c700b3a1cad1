"""The short forms that command-line options take in place of JSON, such as `temp=150,200`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from app.cli.offline import read_json_option
from app.designs.submissions import parse_option
from app.errors import InvalidRequest
from solvers.quoting import quoted
from solvers.tables.notation import TEXT, read_number, tidy

_LONGEST_FILE_NAME = 250


@dataclass(frozen=True)
class OptionSyntax:
    """How a request's field is written as a command-line option, and how that is parsed."""

    read: Callable[[Any], Any] = lambda given: given  # parses the option into the field's value
    hint: str = ""  # follows the field's description in the help
    given: Any = str  # the option's type; a list's option may be repeated
    metavar: str | None = None
    option: str | None = None  # if it is not named after the field


def _only_one(given: list[str]) -> str:
    """Return the one value of --existing, and refuse a second, which would silently replace it."""
    if len(given) > 1:
        raise InvalidRequest("--existing: give it once, with all the runs so far in one sheet.")
    return given[0]


def read_names(text: str) -> list[str]:
    """Split a comma-separated list of names."""
    return [name.strip() for name in text.split(",")]


def read_factors(texts: list[str]) -> dict[str, Any]:
    """Parse --factor options, such as `temp=150,175` or `temp=150:200:3`, into `factors`."""
    factors: dict[str, Any] = {}
    for text in texts:
        name, levels = _assignment(text, "--factor", "temp=150,175,200")
        if name in factors:
            raise InvalidRequest(f"--factor: {quoted(name)} is given twice.")
        ends = list(map(_level, levels.split(":")))
        scale = {"scale": ends.pop()} if len(ends) > 2 and ends[-1] == "log" else {}
        if "," not in levels and 2 <= len(ends) <= 3:
            factors[name] = dict(zip(("low", "high", "levels"), ends, strict=False)) | scale
        else:
            factors[name] = [_level(level) for level in levels.split(",")]
    return factors


def read_assignments(
    text: str, option: str = "--exclude", example: str = "temp=200,flour=rye"
) -> dict[str, Any]:
    """Parse `name=value,name=value` into a dict. `option` and `example` are for error messages."""
    pairs = [_assignment(part, option, example) for part in text.split(",")]
    if len(dict(pairs)) < len(pairs):
        raise InvalidRequest(f"{option}: {quoted(text)} has a name twice; repeat {option} instead.")
    return {name: _level(level) for name, level in pairs}


def _assignment(text: str, option: str, example: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InvalidRequest(f"{option}: write it as {example}, not {quoted(text)}.")
    return name.strip(), value


def _level(text: str) -> int | float | str:
    """Parse a factor's level as a number if it is one, and otherwise as text.

    A number in quotes is text: the name of a category.
    """
    text = text.strip()
    if len(text) > 2 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    number, kind = read_number(text)
    return text if kind == TEXT or "," in text else tidy(number)


def _or_json(name: str, read: Callable[[str], Any]) -> Callable[[str], Any]:
    """Return a parser that reads an option as JSON if it has a brace, and otherwise with `read`."""
    return lambda text: read_json_option(name, text) if "{" in text else read(text)


def _read_parameters(text: str) -> Any:
    if "{" in text or "=" not in text:
        return read_json_option("parameters", text)
    guess = read_assignments(text, "--parameters", "e0=0,emax=0.5")
    for name, value in guess.items():
        if isinstance(value, str) and 1 <= value.count(":") <= 2:
            ends = map(_level, value.split(":"))
            guess[name] = dict(zip(("low", "high", "scale"), ends, strict=False))
    return guess


def _read_targets(text: str) -> Any:
    is_json = text.lstrip().startswith(("[", "{")) or text.endswith(".json") or text == "-"
    is_file = len(text) < _LONGEST_FILE_NAME and Path(text).is_file()
    return read_json_option("targets", text) if is_json or is_file else read_names(text)


SHORT_FORMS = {
    "factors": OptionSyntax(
        read_factors,
        "Give it once for each factor: as levels, temp=150,175,200; as a range, temp=150:200; or "
        "as 3 even levels, temp=150:200:3. A range that ends in :log is on a log scale.",
        list[str],
        "NAME=LEVELS",
        "factor",
    ),
    "exclude": OptionSyntax(
        lambda texts: list(map(read_assignments, texts)),
        "Give it once for each combination, such as temp=200,flour=rye.",
        list[str],
        "SETTINGS",
    ),
    "mixture": OptionSyntax(
        _or_json("mixture", lambda text: {"components": read_names(text)}),
        "Components that add up to 1: oil,wax,resin; or JSON with a total or at_most.",
    ),
    "blocks": OptionSyntax(
        _or_json("blocks", lambda text: {"sizes": list(map(_level, text.split(",")))}),
        "Give the blocks' sizes, such as 4,4,5; or JSON with variance_ratio.",
    ),
    "parameters": OptionSyntax(
        _read_parameters, "Such as e0=0,emax=0.5, a range ed50=10:40, or JSON."
    ),
    "targets": OptionSyntax(
        _read_targets, "Names such as ed50,emax; or JSON, or a file that holds it."
    ),
    "subjects": OptionSyntax(hint="A table's file, or JSON."),
    "goal": OptionSyntax(
        _or_json("goal", lambda t: read_assignments(t, "--goal") if "=" in t else _level(t)),
        "Such as yield=max,cost=min.",
    ),
    "policies": OptionSyntax(_or_json("policies", str), "Such as soft_ucb,arm=b; or JSON."),
    "existing": OptionSyntax(
        _only_one, "JSON, or a file that holds it or a run sheet.", list[str], "RUNS"
    ),
    "split": OptionSyntax(partial(parse_option, "split"), "Such as 50,50 or old=9,new=1."),
    "per": OptionSyntax(partial(parse_option, "per"), "Such as revenue=orders."),
    "tolerance": OptionSyntax(partial(parse_option, "tolerance"), "Such as crashed=0.1."),
}
