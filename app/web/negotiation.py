"""Content negotiation, as in RFC 9110."""

from collections.abc import Iterable, Mapping

from fastapi import Request

from app.errors import UnsupportedCoding


def preferred(request: Request, media_types: Iterable[str]) -> str:
    """The most specific range gives a type its quality. A tie goes to one that is named, and then
    to the first."""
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
    if headers.get(b"content-encoding", b"").lower() not in (b"", b"identity"):
        raise UnsupportedCoding("content-encoding: send the body uncompressed.")
