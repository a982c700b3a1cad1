"""Holds a body as it arrives, in a form that a worker can take over without copying it."""

import asyncio
import io
import os
import shutil
import tempfile
from contextlib import suppress
from typing import BinaryIO

from app.errors import Unavailable

SMALL = 2**20


class Spool:
    """A small body stays as bytes. A large one goes to a file with no name, which the system
    removes however the server ends.

    That file is in memory while there is room, because writing hundreds of megabytes back to
    the disk holds up the database's commits. Either may stall, so only threads write.
    """

    def __init__(self) -> None:
        self._chunks: list[bytes] = []
        self._held = 0
        self._file: BinaryIO | None = None
        self._is_on_disk = False

    async def write(self, chunk: bytes, use_disk: bool) -> None:
        self._chunks.append(chunk)
        self._held += len(chunk)
        if self._held > SMALL:
            await asyncio.to_thread(self._spill, use_disk)

    async def finish(self) -> BinaryIO:
        if self._file is None:
            return io.BytesIO(b"".join(self._chunks))
        await asyncio.to_thread(self._spill, False)
        self._file.seek(0)
        return self._file

    def discard(self) -> None:
        if self._file is not None:
            asyncio.get_running_loop().run_in_executor(None, _close, self._file)

    def _spill(self, use_disk: bool) -> None:
        try:
            if not self._is_on_disk and (use_disk or not hasattr(os, "memfd_create")):
                self._move_to_disk()
            self._file = self._file or os.fdopen(os.memfd_create("upload"), "w+b")
            self._file.writelines(self._chunks)
            self._file.flush()
        except OSError as error:
            raise Unavailable(f"The server cannot store the upload: {error.strerror}.") from error
        self._chunks, self._held = [], 0

    def _move_to_disk(self) -> None:
        earlier, self._file = self._file, tempfile.TemporaryFile()  # noqa: SIM115
        self._is_on_disk = True
        if earlier is not None:
            with earlier:
                earlier.seek(0)
                shutil.copyfileobj(earlier, self._file)


def _close(file: BinaryIO) -> None:
    with suppress(OSError):  # a full disk fails the last flush again
        file.close()
