"""uvicorn's HTTP/1.1 protocol, with limits on the size of headers and on slow clients.

This builds on parts of uvicorn that are not public, so pyproject.toml caps its version.
"""

import asyncio
from collections.abc import Sized
from typing import Any, ClassVar, cast

from httptools import (
    HttpParserError,
    HttpParserInvalidURLError,
    HttpParserUpgrade,
    HttpRequestParser,
)
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from app.web.problems import problem

MAX_HEAD_BYTES = 64 * 2**10
_TOO_LONG = f"The URL and headers may take {MAX_HEAD_BYTES} bytes."
# In every period, a client must send at least this much of an unfinished request, and read at
# least this much of a waiting answer.
LEAST_BYTES, PERIOD_SECONDS = 1024, 30.0
# Past this many, the client that has left its answer unread for longest is disconnected.
MOST_WAITING_ANSWERS = 64


class JoiningTransport:
    """A transport wrapper that sends a response's headers and body in one packet.

    uvicorn writes the two separately. This holds a write until the next one, or until the event
    loop's next turn.
    """

    _holding: ClassVar[list["JoiningTransport"]] = []  # flushed by one callback, which is cheaper

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop = transport, loop
        self._held: bytes | None = None
        self.is_closing = transport.is_closing
        self.written = 0  # bytes, with those that have not left yet

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        self.written += len(data)
        if self._held is None:
            self._held = data
            if not self._holding:
                self._loop.call_soon(self._flush_all)
            self._holding.append(self)
        else:
            self._flush(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    @classmethod
    def _flush_all(cls) -> None:
        while cls._holding:
            cls._holding.pop()._flush()

    def _flush(self, more: bytes = b"") -> None:
        held, self._held = self._held, None
        if held is not None and not self.is_closing():
            self._transport.writelines((held, more))


class _Flow(FlowControl):
    """Flow control that reads no more from a client while its pipelined requests are waiting."""

    def __init__(self, transport: asyncio.Transport, pipeline: Sized) -> None:
        super().__init__(transport)
        self._pipeline = pipeline

    def resume_reading(self) -> None:
        if self.read_paused and not len(self._pipeline):
            super().resume_reading()


class Http1Protocol(HttpToolsProtocol):
    """An HTTP/1.1 connection that cuts off stalled clients and ignores offers to upgrade.

    It also refuses a URL and headers that are too long. Java's HttpClient and `curl --http2` offer
    an upgrade to HTTP/2, which a server may ignore. uvicorn's parser cannot: it ends such a request
    at its headers, and takes the body for another protocol. So the headers are parsed a second
    time, without the offer.
    """

    # Read since the parser last finished a head or a piece of body, and so still held by it.
    _held_bytes = 0
    _head_without_offer: bytes | None = None
    _is_arriving = False
    _period_bytes: int | None = None  # None if the request was not arriving all through the period
    _sent_before: int | None = None  # at the period's start, if an answer was waiting then
    _slow_readers: ClassVar[dict["Http1Protocol", None]] = {}  # the longest waiting first
    url = b""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._joining = JoiningTransport(transport, self.loop)
        self.transport = cast(asyncio.Transport, self._joining)
        self.flow = _Flow(transport, self.pipeline)
        self._pace_check = self.loop.call_later(PERIOD_SECONDS, self._check_pace)
        # uvicorn would wait for ever for a first request.
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )

    def connection_lost(self, exc: Exception | None) -> None:
        self._pace_check.cancel()
        self._slow_readers.pop(self, None)
        super().connection_lost(exc)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._slow_readers[self] = None
        if len(self._slow_readers) > MOST_WAITING_ANSWERS:
            next(iter(self._slow_readers))._cut_off()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._slow_readers.pop(self, None)

    def _cut_off(self) -> None:
        self.logger.warning("A client that does not read its answer was cut off.")
        self._slow_readers.pop(self, None)
        self.transport.abort()

    def _check_pace(self) -> None:
        """Close the connection if the client has sent or read too little in the last period.

        A stalled client would otherwise keep its share of the memory for bodies and answers.
        """
        waiting = self.transport.get_write_buffer_size()
        sent = self._joining.written - waiting
        if waiting and self._sent_before is not None and sent - self._sent_before < LEAST_BYTES:
            self._cut_off()
            return
        self._sent_before = sent if waiting else None
        is_awaited = self._is_arriving and not self.flow.read_paused
        if is_awaited and self._period_bytes is not None and self._period_bytes < LEAST_BYTES:
            self._refuse(f"The request stalled: under {LEAST_BYTES} bytes in {PERIOD_SECONDS:g} s.")
            return
        self._period_bytes = 0 if is_awaited else None
        self._pace_check = self.loop.call_later(PERIOD_SECONDS, self._check_pace)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._held_bytes += len(data)
        if self._period_bytes is not None:
            self._period_bytes += len(data)
        try:
            self._parse(data)
        except HttpParserError as error:
            self._refuse(_TOO_LONG if len(self.url) >= MAX_HEAD_BYTES else _explained(error))
        if self._held_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            self._refuse(_TOO_LONG)

    def _parse(self, data: bytes | memoryview) -> None:
        while True:
            try:
                self.parser.feed_data(data)
                return
            except HttpParserUpgrade as offer:
                data = memoryview(data)[offer.args[0] :]
            head, self._head_without_offer = self._head_without_offer, None
            assert head is not None
            # The old parser is finished for good if the request said `Connection: close`.
            self.parser = HttpRequestParser(self)
            self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
            self.parser.feed_data(head)

    def _refuse(self, reason: str) -> None:
        self.logger.warning(reason)
        refusal = problem(400, reason, {"connection": "close"})
        head = b"".join(b"%b: %b\r\n" % header for header in refusal.raw_headers)
        self.transport.write(b"HTTP/1.1 400 Bad Request\r\n%b\r\n%b" % (head, bytes(refusal.body)))
        self.transport.close()

    def on_message_begin(self) -> None:
        self._is_arriving = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._held_bytes = 0
        if not self.parser.should_upgrade():
            super().on_headers_complete()
            return
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        if method == b"CONNECT":
            raise HttpParserError("There is no tunnel.")
        lines = [b"%s %s HTTP/%s" % (method, self.url, version)]
        lines += [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        self._head_without_offer = b"\r\n".join([*lines, b"", b""])

    def on_body(self, body: bytes) -> None:
        self._held_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._is_arriving, self._period_bytes = False, None
        if self._head_without_offer is None:
            super().on_message_complete()


def _explained(error: HttpParserError) -> str:
    """Return a message for the client that says why its request could not be parsed."""
    cause = error.__context__ or error  # one of our callbacks may have raised it
    if isinstance(cause, HttpParserInvalidURLError | UnicodeDecodeError):
        return (
            "path: the URL has a character that it may not have, such as an accent; write that in "
            "percent-encoded UTF-8, as %C3%A9 for é."
        )
    return f"The request is not valid HTTP: {str(cause).rstrip('.'):.200}."
