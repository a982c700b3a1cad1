"""Content negotiation, as in RFC 9110."""

from collections.abc import Iterable, Mapping

from fastapi import Request

from app.errors import UnsupportedCoding


def preferred(request: Request, media_types: Iterable[str]) -> str:
    """Return the one of `media_types` that the request's Accept header prefers.

    A type gets the quality of the most specific range that matches it. A tie goes to a type that
    the header names, and then to the first.
    """
    qualities = {}
    for item in ",".join(request.headers.getlist("accept")).lower().replace(" ", "").split(","):
        quality = item.partition(";q=")[2] or "1"
        # Qualities run from 0 to 1 with three decimals at most, so they sort as text.
        qualities[item.partition(";")[0]] = quality.rstrip("0.")

    def rank(media_type: str) -> tuple[str, bool]:
        ranges = media_type, f"{media_type.partition('/')[0]}/*", "*/*"
        quality = next((qualities[each] for each in ranges if each in qualities), "")
        return quality, bool(quality) and media_type in qualities

    return max(media_types, key=rank)


def check_coding(headers: Mapping[bytes, bytes]) -> None:
    """Raise `UnsupportedCoding` if the headers say that the body is compressed."""
    if headers.get(b"content-encoding", b"").lower() not in (b"", b"identity"):
        raise UnsupportedCoding("content-encoding: send the body uncompressed.")
