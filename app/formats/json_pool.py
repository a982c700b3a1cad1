"""Parses a JSON request's `arms` straight into a matrix, through simdjson."""

import struct
from typing import Any

import numpy as np
import simdjson

from app.errors import MalformedJson
from app.formats.json_text import parse_json
from solvers.fields import ParsedVectors
from solvers.numerics.arrays import count_marks
from solvers.sizes import MAX_NAME

_MOST_FIELDS = 200  # simdjson finds a key by a linear search


def parse_with_pool(content: bytes | memoryview, field: str) -> Any:
    """Parse a JSON request, reading the vectors in its `arms` field straight into a matrix.

    The result equals that of `parse_json`, except that `arms` is a `ParsedVectors`. If `arms` is
    anything but valid vectors, `parse_json` reads the document, and the request's schema names any
    fault.
    """
    try:
        fields = _fields(content, field)
    except (ValueError, TypeError, RuntimeError, struct.error, MalformedJson):
        fields = None
    return fields or parse_json(content, field)


def _fields(content: bytes | memoryview, field: str) -> dict[str, Any] | None:
    """Return the request's fields with `arms` as a matrix, or None if they need `parse_json`."""
    document = simdjson.Parser().parse(content)
    if not isinstance(document, simdjson.Object) or len(set(document)) < len(document):
        return None
    arms = document.get("arms")
    if not isinstance(arms, simdjson.Array | simdjson.Object) or len(document) > _MOST_FIELDS:
        return None
    vectors = _listed(arms) if isinstance(arms, simdjson.Array) else _named(arms)
    if vectors is None:
        return None
    fields: dict[str, Any] = {}
    lists = 1 + len(arms)
    for name in document:
        fields[name] = value = vectors if name == "arms" else document[name]
        if isinstance(value, simdjson.Array | simdjson.Object):
            fields[name] = parse_json(text := value.mini, field)
            lists += text.count(b"[")
        elif isinstance(value, str):
            lists += value.count("[")
    # simdjson silently flattens a list inside a vector, so count the brackets to detect one.
    return fields if vectors.names or count_marks(content, b"[") == lists else None


def _listed(arms: Any) -> ParsedVectors | None:
    """Read a JSON list of vectors of equal length as a matrix. Return None for any other list."""
    if set(map(type, arms)) != {simdjson.Array} or len(widths := set(map(len, arms))) > 1:
        return None
    numbers = np.frombuffer(arms.as_buffer(of_type="d"))
    return ParsedVectors(numbers.reshape(len(arms), *widths)) if len(numbers) else None


def _named(arms: Any) -> ParsedVectors | None:
    """Read a JSON object of named vectors as a matrix, or return None if any is invalid."""
    names = list(arms)
    if not names or len(set(names)) < len(names) or "" in names or max(map(len, names)) > MAX_NAME:
        return None
    row, numbers = struct.Struct(f"{len(next(arms.values()))}d"), bytearray()
    for vector in arms.values():
        if bool in map(type, vector):  # `pack` takes booleans, but refuses other non-numbers
            return None
        numbers += row.pack(*vector)
    return ParsedVectors(np.frombuffer(numbers).reshape(len(names), -1), names) if numbers else None
