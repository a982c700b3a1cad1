"""What the shell takes in place of JSON, such as `temp=150,200`."""

from collections.abc import Callable
from typing import Any

from app.errors import InvalidRequest
from solvers.quoting import quoted


def read_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


SHORT_FORMS: dict[str, Callable[[str], Any]] = {
    "mixture": lambda text: {"components": read_names(text)},
    "blocks": lambda text: {"sizes": [_level(size) for size in text.split(",")]},
    "parameters": lambda text: read_settings(text, "--parameters", "e0=0,emax=0.5"),
    "goal": lambda text: read_settings(text, "--goal") if "=" in text else _level(text),
}


def read_factors(texts: list[str]) -> dict[str, Any]:
    factors: dict[str, Any] = {}
    for text in texts:
        name, levels = _assignment(text, "--factor", "temp=150,175,200")
        if name in factors:
            raise InvalidRequest(f"--factor: {quoted(name)} is given twice.")
        if "," not in levels and 1 <= levels.count(":") <= 2:
            ends = map(_level, levels.split(":"))
            factors[name] = dict(zip(("low", "high", "levels"), ends, strict=False))
        else:
            factors[name] = [_level(level) for level in levels.split(",")]
    return factors


def read_settings(
    text: str, option: str = "--exclude", example: str = "temp=200,flour=rye"
) -> dict[str, Any]:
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
    """Quotes that reach this far make a number a category's name."""
    from solvers.tables.notation import TEXT, read_number, tidy

    text = text.strip()
    if len(text) > 2 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    number, kind = read_number(text)
    return text if kind == TEXT or "," in text else tidy(number)
