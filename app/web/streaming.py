"""Streaming JSON answers that may be large.

They are written in a thread and sent in pieces, so that they take little memory and delay no other
request.
"""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from fastapi import Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel
from pydantic_core import to_json

JSON = "application/json"
PIECE_BYTES = 2**18

# Two, so that a short answer need not wait for a long one. More would slow the event loop down.
_writers = ThreadPoolExecutor(2, "answers")


async def stream_json(parts: Iterator[bytes], status: int = 200) -> Response:
    """Return a JSON response whose body is the bytes that `parts` yields.

    The iterator runs in a thread, and only as fast as the client reads. A short answer is sent
    whole.
    """

    def take() -> asyncio.Future[bytearray]:
        return asyncio.wrap_future(_writers.submit(_next_piece, parts))

    async def from_the_first(piece: bytearray) -> AsyncIterator[bytes]:
        while piece:
            yield bytes(piece)
            piece = await take()

    if len(first := await take()) < PIECE_BYTES:
        return Response(bytes(first), status, media_type=JSON)
    return StreamingResponse(from_the_first(first), status, media_type=JSON)


def _next_piece(parts: Iterator[bytes]) -> bytearray:
    piece = bytearray()
    while len(piece) < PIECE_BYTES and (part := next(parts, None)) is not None:
        piece += part
    return piece


def json_list(items: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the bytes of a JSON array, given each item as JSON."""
    yield b"["
    for place, item in enumerate(items):
        yield b"," + item if place else item
    yield b"]"


def json_object(fields: Iterable[tuple[str, Iterable[bytes]]]) -> Iterator[bytes]:
    """Yield the bytes of a JSON object, given each key and the pieces of its value's JSON."""
    yield b"{"
    for place, (name, parts) in enumerate(fields):
        yield (b",%b:" if place else b"%b:") % to_json(name)
        yield from parts
    yield b"}"


def json_model(model: BaseModel, long_list: str) -> Iterator[bytes]:
    """Yield a pydantic model's JSON in pieces, with the field `long_list` one item at a time."""
    names = list(type(model).model_fields)
    before, after = set(names[: (at := names.index(long_list))]), set(names[at + 1 :])
    head, rest = (to_json(model, include=part)[1:-1] for part in (before, after))
    yield b"{%b%b:" % (head and head + b",", to_json(long_list))
    yield from json_list(map(to_json, getattr(model, long_list)))
    yield b"%b}" % (rest and b"," + rest)
