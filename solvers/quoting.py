"""Puts users' text into messages safely."""

import re
from collections.abc import Sequence

# What would break a line, drive a terminal, turn the rest of a line around or fail to encode.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Return the text with its control characters escaped, so that it is safe to print.

    Unlike `repr`, it leaves an emoji's joiner alone.
    """
    return _UNSAFE.sub(lambda found: repr(found[0])[1:-1], text)


def quoted(value: object) -> str:
    """Format a value for a message: text in single quotes, and anything else by `repr`."""
    return f"'{printable(value)}'" if isinstance(value, str) else repr(value)


def listed(texts: Sequence[str], most: int = 10) -> str:
    """Join the first `most` texts with commas for a message, and say how many more there are."""
    shown = ", ".join(printable(text[:40]) for text in texts[:most])
    return shown + (f" and {len(texts) - most:,} more" if len(texts) > most else "")
