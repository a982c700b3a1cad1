"""Parses the JSON that users send, with limits on its size and a check for repeated keys."""

import codecs
import json
from functools import partial
from typing import Any

from pydantic_core import from_json

from app.errors import MalformedJson, TooLarge
from solvers.quoting import quoted
from solvers.validation import first_repeat

_MOST_ITEMS = 2**21
_MOST_NESTS_AND_KEYS = 500_000


def check_count(content: bytes, field: str) -> None:
    """Refuse a JSON text that has too many lists, objects, keys or items, before it is parsed.

    The check counts punctuation, which is far quicker than parsing.
    """
    if sum(map(content.count, (b":", b"[", b"{"))) > _MOST_NESTS_AND_KEYS:
        raise TooLarge(f"{field}: it may have {_MOST_NESTS_AND_KEYS:,} lists, objects and keys.")
    if content.count(b",") > _MOST_ITEMS:
        raise TooLarge(f"{field}: it may have {_MOST_ITEMS:,} items in all.")


def parse_json(content: bytes | memoryview, field: str) -> Any:
    """Parse JSON text, and refuse an object that has the same key twice.

    NaN is accepted here, so that validation can refuse it under the name of its own field.
    """
    content = bytes(content)
    try:
        document = from_json(content.removeprefix(codecs.BOM_UTF8))
        # `from_json` keeps the last of two equal keys. The slower `json` module can report them,
        # and is needed only if the text has more colons than the keys that were counted.
        if content.count(b":") != _keys_near_top(document):
            json.loads(
                content,
                object_pairs_hook=partial(_refuse_repeats, field),
                parse_float=len,
                parse_int=len,
            )
    except ValueError as error:
        raise MalformedJson(f"{field}: not valid JSON ({error}).") from None
    return document


def _refuse_repeats(field: str, pairs: list[tuple[str, Any]]) -> None:
    if len(dict(pairs)) < len(pairs):
        repeated = first_repeat(key for key, _ in pairs)
        raise MalformedJson(f"{field}: the key {quoted(repeated):.80} appears twice in one object.")


def _keys_near_top(document: Any) -> int:
    """Count the keys of a document's top level, and of the objects directly inside it."""
    keys = len(document) if type(document) is dict else 0
    for part in document.values() if keys else document if type(document) is list else ():
        if type(part) is dict:
            keys += len(part)
    return keys
