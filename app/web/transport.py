"""Sends a response's head and body in one packet. uvicorn writes them apart."""

import asyncio
from typing import Any, ClassVar


class JoiningTransport:
    """Holds a write until the next one, or until the event loop's next turn."""

    _holding: ClassVar[list["JoiningTransport"]] = []  # one call for all, as each call costs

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
