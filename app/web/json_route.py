"""Routes whose body is JSON of bounded size, whatever content type the client names."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any, ClassVar, TypeVar, get_type_hints

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import TypeAdapter
from starlette.requests import ClientDisconnect

from app.errors import InvalidRequest, TooLarge, Unavailable
from app.formats.json_text import check_count, parse_json
from app.web.negotiation import check_coding
from app.yielding import yield_gil
from solvers.validation import validated

MEBIBYTE = 2**20
MAX_BYTES_IN_FLIGHT = 64 * MEBIBYTE
_SMALL_BYTES = 4096
_MOST_READ_INLINE = 32 * 2**10

T = TypeVar("T")

Handler = Callable[[Request], Coroutine[Any, Any, Response]]
Responder = Callable[[Request, bytes], Awaitable[Response]]


# One, since each further thread would slow the event loop down as much again.
_reader = ThreadPoolExecutor(1, "json")


async def _read(content: bytes, read: Callable[[bytes], T]) -> T:
    """Return `read(content)`, run in a thread if the body is large enough to delay others."""
    if len(content) <= _MOST_READ_INLINE:
        return read(content)

    def check_and_read() -> T:
        check_count(content, "body")
        yield_gil(len(content))
        body = read(content)
        yield_gil(len(content))
        return body

    return await asyncio.wrap_future(_reader.submit(check_and_read))


class _ParsedRequest(Request):
    """A request that gives FastAPI a body that has already been read and parsed as JSON."""

    def __init__(self, request: Request, content: bytes, document: Any) -> None:
        headers = [pair for pair in request.scope["headers"] if pair[0] != b"content-type"]
        headers.append((b"content-type", b"application/json"))
        super().__init__({**request.scope, "headers": headers}, request.receive)
        self._content, self._document = content, document

    async def body(self) -> bytes:
        return self._content

    async def json(self) -> Any:
        return self._document


class JsonRoute(APIRoute):
    """A route that reads its body as JSON, whatever the content type, up to `max_bytes`.

    It also limits the bytes that all such routes are reading at once.
    """

    max_bytes: ClassVar[int] = 4 * MEBIBYTE
    _bytes_in_flight: ClassVar[int] = 0

    def get_route_handler(self) -> Handler:
        respond = self.responder()
        takes_query = bool(self.dependant.query_params)

        async def read_and_respond(request: Request) -> Response:
            if request.scope["query_string"] and not takes_query:
                raise InvalidRequest("query: this route takes no query parameters.")
            check_coding(headers := dict(request.scope["headers"]))
            declared = int(headers.get(b"content-length", 0))
            self._check_size(declared)
            chunks, size, has_more = [], 0, True
            try:
                while has_more:  # `request.stream()` costs twice as much
                    if (message := await request.receive())["type"] == "http.disconnect":
                        raise ClientDisconnect
                    chunks.append(chunk := message.get("body", b""))
                    has_more = message.get("more_body", False)
                    size += len(chunk)
                    JsonRoute._bytes_in_flight += len(chunk)
                    self._check_size(size)
                    if JsonRoute._bytes_in_flight > MAX_BYTES_IN_FLIGHT and size > _SMALL_BYTES:
                        raise Unavailable("The server is reading too many large bodies; retry.")
                if size < declared:
                    raise InvalidRequest(f"body: only {size} of its {declared} bytes arrived.")
                return await respond(request, b"".join(chunks))
            finally:
                JsonRoute._bytes_in_flight -= size

        return read_and_respond

    def responder(self) -> Responder:
        """Return the function that answers a request once its whole body has arrived."""
        handle = super().get_route_handler()

        async def respond(request: Request, content: bytes) -> Response:
            document = await _read(content, partial(parse_json, field="body")) if content else None
            return await handle(_ParsedRequest(request, content, document))

        return respond

    def _check_size(self, size: int) -> None:
        if size > self.max_bytes:
            raise TooLarge(f"body: this route takes at most {self.max_bytes // MEBIBYTE} MiB.")


class DirectJsonRoute(JsonRoute):
    """A faster JSON route, which validates its body and path without FastAPI's help.

    The endpoint must have the form `(request, body, [name]) -> Response`. FastAPI's general way to
    fill in parameters costs more than a stored decision does, and holds up the event loop for a
    large body. This validates the same declared types directly.
    """

    def responder(self) -> Responder:
        hints = get_type_hints(self.endpoint, include_extras=True)
        checks = {
            name: TypeAdapter(hints[name]).validator.validate_python
            for name in ("body", *self.param_convertors)
        }
        needs_body = self.body_field and self.body_field.field_info.is_required()

        @lru_cache(maxsize=4096)
        def read_path(*given: tuple[str, str]) -> dict[str, object]:
            return {name: validated(checks[name], value, name) for name, value in given}

        def read_body(request: Request, content: bytes) -> object:
            document = request.scope["document"] = parse_json(content or b"{}", "body")
            yield_gil(len(content))
            return validated(checks["body"], document)

        async def respond(request: Request, content: bytes) -> Response:
            if needs_body and not content:
                raise InvalidRequest("body: this field is required.")
            path = read_path(*request.scope["path_params"].items())
            body = await _read(content, partial(read_body, request))
            answer: Response = await self.endpoint(request, body=body, **path)
            return answer

        return respond


class LargeJsonRoute(DirectJsonRoute):
    """A JSON route that takes up to 32 MiB, for a body that may list many arms as vectors."""

    max_bytes = 32 * MEBIBYTE
