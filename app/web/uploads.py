"""Receiving request bodies that may be huge. They are stored unparsed, for a worker to read."""

import asyncio
import io
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, BinaryIO, TypeVar

from fastapi import Request

from app.designs.submissions import Format, Submission, check_bytes, parse_option
from app.errors import InvalidRequest, Unavailable, UnsupportedMediaType
from app.formats import arrow, npy, workbooks, xlsx
from app.formats.files import first_bytes
from app.web.hangup import cancel_on_disconnect
from app.web.negotiation import check_coding
from app.workers import Workers
from solvers.validation import first_repeat

T = TypeVar("T")

SMALL_BYTES = 2**20  # a body up to this size needs no temporary file
MAX_UPLOADS = 128
MAX_STORED_BYTES = 4 * 2**30
MAX_BYTES_IN_MEMORY = 512 * 2**20

# What curl and other clients send when they are told nothing.
_UNSTATED = ("", "application/x-www-form-urlencoded", "application/octet-stream", "text/plain")
_MAGICS = {
    npy.MAGIC: npy.MEDIA_TYPE,
    **dict.fromkeys(workbooks.MAGICS, xlsx.MEDIA_TYPE),
    **dict(zip(arrow.MAGICS, arrow.MEDIA_TYPES, strict=True)),
}
_SYNONYMS = {
    **dict.fromkeys(_UNSTATED, "application/json"),
    **dict.fromkeys(
        ("application/csv", "application/vnd.ms-excel", "text/tab-separated-values"), "text/csv"
    ),
    "application/vnd.oasis.opendocument.spreadsheet": xlsx.MEDIA_TYPE,
    "application/x-parquet": arrow.MEDIA_TYPES[0],
}
_TABLE_TYPES = tuple(
    kind.encode()
    for kind in ("text/csv", xlsx.MEDIA_TYPE, *arrow.MEDIA_TYPES, "multipart/form-data", *_SYNONYMS)
    if kind not in _UNSTATED
)


class Spool:
    """A buffer for a body as it arrives, which a worker can take over without copying it.

    A small body stays as bytes. A large one goes to an anonymous file, which the system removes
    however the server ends. That file is in memory while there is room, because writing hundreds of
    megabytes to the disk holds up the database's commits. Either kind may stall, so the writing is
    done in threads.
    """

    def __init__(self) -> None:
        self._chunks: list[bytes] = []
        self._held = 0
        self._file: BinaryIO | None = None
        self._is_on_disk = False

    async def write(self, chunk: bytes, use_disk: bool) -> None:
        """Append a chunk. With `use_disk`, a large body goes to the disk instead of memory."""
        self._chunks.append(chunk)
        self._held += len(chunk)
        if self._held > SMALL_BYTES:
            await asyncio.to_thread(self._spill, use_disk)

    async def finish(self) -> BinaryIO:
        """Return the whole body as a file, positioned at its start."""
        if self._file is None:
            return io.BytesIO(b"".join(self._chunks))
        await asyncio.to_thread(self._spill, False)
        self._file.seek(0)
        return self._file

    def discard(self) -> None:
        """Close the temporary file, if there is one, without blocking the event loop."""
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


class Uploads:
    """Receives large bodies and hands them to workers, limiting the space that they take in all."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._count = 0
        self._bytes = 0

    async def submit(
        self,
        request: Request,
        formats: Mapping[str, Format],
        service: Callable[..., T],
        *args: Any,
        time_limit: float,
    ) -> T:
        """Receive a request's body, and return `service(submission, *args)` from a worker.

        `formats` maps each media type that the route takes to the way it is read. The job is
        cancelled if the client disconnects.
        """
        check_coding(dict(request.scope["headers"]))
        content_type = request.headers.get("content-type", "")
        stated = content_type.partition(";")[0].strip().lower()
        format = formats.get(_SYNONYMS.get(stated, stated))
        if format is None:
            raise UnsupportedMediaType(f"content-type: this route reads {', '.join(formats)}.")
        query = request.query_params.multi_items()
        if repeated := first_repeat(name for name, _ in query):
            raise InvalidRequest(f"{repeated[:80]}: it appears twice in the query.")
        options = {name: parse_option(name, text) for name, text in query}
        # An unstated type is JSON, unless the first bytes tell otherwise.
        binary = {
            magic: formats[kind]
            for magic, kind in _MAGICS.items()
            if stated in _UNSTATED and kind in formats
        }
        self._workers.check_room()
        async with self._store(request, binary.get(npy.MAGIC, format)) as body:
            start = first_bytes(body)
            format = next((binary[magic] for magic in binary if start.startswith(magic)), format)
            submission = Submission(body, format, options, content_type=content_type)
            job = self._workers.run(service, submission, *args, time_limit=time_limit)
            return await cancel_on_disconnect(request, job)

    @asynccontextmanager
    async def _store(self, request: Request, format: Format) -> AsyncIterator[BinaryIO]:
        check_bytes(int(request.headers.get("content-length", 0)), format)
        if self._count >= MAX_UPLOADS:
            raise Unavailable("Too many uploads are under way; try again shortly.")
        spool, size = Spool(), 0
        self._count += 1
        try:
            async for chunk in request.stream():
                size += len(chunk)
                self._bytes += len(chunk)
                check_bytes(size, format)
                if self._bytes > MAX_STORED_BYTES and size > SMALL_BYTES:
                    raise Unavailable("Too many large uploads are under way; try again shortly.")
                await spool.write(chunk, use_disk=self._bytes > MAX_BYTES_IN_MEMORY)
            yield await spool.finish()
        finally:
            self._count -= 1
            self._bytes -= size
            spool.discard()


def is_table(request: Request) -> bool:
    """Return whether a request's content type is that of a table, or of a multipart form."""
    for name, value in request.scope["headers"]:
        if name == b"content-type":
            return bool(value.lstrip().lower().startswith(_TABLE_TYPES))
    return False


def uploads_of(request: Request) -> Uploads:
    """Return the `Uploads` of the application that is serving this request."""
    uploads: Uploads = request.app.state.uploads
    return uploads
