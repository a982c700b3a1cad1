"""Turns pydantic's list of errors into one sentence that names the field and the cause."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BeforeValidator, ValidationError

from solvers.errors import InvalidProblem

T = TypeVar("T")

_LONGEST_NAME = 80
_CAUSES = {
    "missing": "this field is required",
    "extra_forbidden": "unknown field",
    "model_type": "input should be a JSON object",
    "model_attributes_type": "input should be a JSON object",
}


def _whole(value: object) -> object:
    """Turn a whole float into an int, since JSON may write ten thousand as 1e4."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


WHOLE_NUMBER = BeforeValidator(_whole)


def validated(check: Callable[[Any], T], document: object, root: str = "body") -> T:
    """Return `check(document)`, raising InvalidProblem in place of pydantic's ValidationError."""
    try:
        return check(document)
    except ValidationError as error:
        found = error.errors(include_url=False, include_input=False)
        raise InvalidProblem(describe(found, document, root)) from None


def describe(errors: Sequence[Mapping[str, Any]], document: object, root: str = "body") -> str:
    """Return one sentence, "field: cause.", for the most telling of pydantic's errors.

    `errors` came from validating `document`. `root` is what to call the document as a whole.
    """
    located = [(_path(error, document), error) for error in errors]
    # Every branch of a union fails; the one that got deepest is the one that the user meant.
    # A misspelt field is also a missing one, and the misspelling is the better hint.
    # Of branches that got as deep, the user meant one whose type was right.
    path, error = max(
        located,
        key=lambda found: (
            len(found[0]),
            found[1]["type"] == "extra_forbidden",
            found[1]["type"] in ("too_long", "too_short"),
        ),
    )
    if error["type"] == "refused":
        return str(error["msg"])
    cause = _CAUSES.get(error["type"]) or error["msg"].removeprefix("Value error, ")
    least = error.get("ctx", {}).get("ge")
    if isinstance(least, float) and 0 < least < 1e-6:  # pydantic would write out all its zeros
        cause = f"input should be greater than 0 (by {least:g} or more)"
    if error["type"] == "value_error":
        if not path and root == "body":
            return f"{cause.rstrip('.')}."
    else:
        cause = cause[0].lower() + cause[1:]
    field = "".join(
        f"[{step}]" if isinstance(step, int) else f".{step[:_LONGEST_NAME]}" for step in path
    ).removeprefix(".")
    if not field or field.startswith("["):
        field = root + field
    return f"{field}: {cause.rstrip('.')}."


def _path(error: Mapping[str, Any], document: Any) -> list[str | int]:
    """Return an error's location as keys and indices of the document, without union tags."""
    path: list[str | int] = []
    for step in error["loc"]:
        steps = range(len(document)) if isinstance(document, list) else document
        if isinstance(steps, range | Mapping) and step in steps:
            document = document[step]
            path.append(step)
    if error["type"] == "missing" and error["loc"]:
        path.append(error["loc"][-1])
    return path


def first_repeat(names: Iterable[str]) -> str | None:
    """Return the first name that occurs more than once, or None."""
    return next((name for name, count in Counter(names).items() if count > 1), None)
