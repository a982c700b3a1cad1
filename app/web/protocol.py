"""uvicorn's fast HTTP parser, with the limit on a request's head that it lacks."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 64 * 2**10


class BoundedHeadProtocol(HttpToolsProtocol):
    # Read since the parser last finished a head or a piece of body, and so still held by it.
    _held_bytes = 0

    def data_received(self, data: bytes) -> None:
        self._held_bytes += len(data)
        super().data_received(data)
        if self._held_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The URL and headers may take {MAX_HEAD_BYTES} bytes.")

    def on_headers_complete(self) -> None:
        self._held_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._held_bytes = 0
        super().on_body(body)
