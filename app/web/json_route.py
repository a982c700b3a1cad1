"""Routes whose body is JSON of bounded size, whatever content type the client names."""

from collections.abc import Callable, Coroutine
from typing import Any, ClassVar

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic_core import from_json

from app.errors import InvalidRequest, MalformedJson, TooLarge, Unavailable

MEBIBYTE = 2**20
MAX_BYTES_IN_FLIGHT = 64 * MEBIBYTE

Handler = Callable[[Request], Coroutine[Any, Any, Response]]


class _ParsedRequest(Request):
    """Hands FastAPI a body that has been read and parsed already."""

    def __init__(self, request: Request, body: bytes) -> None:
        headers = [pair for pair in request.scope["headers"] if pair[0] != b"content-type"]
        headers.append((b"content-type", b"application/json"))
        super().__init__({**request.scope, "headers": headers}, request.receive)
        self._content = body
        try:
            # NaN gets through, so that validation can refuse it by its field's name.
            self._document = from_json(body.removeprefix(b"\xef\xbb\xbf")) if body else None
        except ValueError as error:
            raise MalformedJson(f"body: not valid JSON ({error}).") from None

    async def body(self) -> bytes:
        return self._content

    async def json(self) -> Any:
        return self._document


class JsonRoute(APIRoute):
    max_bytes: ClassVar[int] = 4 * MEBIBYTE
    _bytes_in_flight: ClassVar[int] = 0

    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()
        takes_query = bool(self.dependant.query_params)

        async def read_and_handle(request: Request) -> Response:
            if request.scope["query_string"] and not takes_query:
                raise InvalidRequest("query: this route takes no query parameters.")
            self._check_size(int(request.headers.get("content-length", 0)))
            chunks, size = [], 0
            try:
                async for chunk in request.stream():
                    chunks.append(chunk)
                    size += len(chunk)
                    JsonRoute._bytes_in_flight += len(chunk)
                    self._check_size(size)
                    if JsonRoute._bytes_in_flight > MAX_BYTES_IN_FLIGHT and size > 2**12:
                        raise Unavailable("The server is reading too many large bodies; retry.")
                return await handle(_ParsedRequest(request, b"".join(chunks)))
            finally:
                JsonRoute._bytes_in_flight -= size

        return read_and_handle

    def _check_size(self, size: int) -> None:
        if size > self.max_bytes:
            raise TooLarge(f"body: this route takes at most {self.max_bytes // MEBIBYTE} MiB.")


class LargeJsonRoute(JsonRoute):
    """For bodies that hold a pool of vectors."""

    max_bytes = 32 * MEBIBYTE
