"""A state's large arrays, kept in pages, so that a commit writes only those that changed."""

from collections import defaultdict

import numpy as np
from sqlalchemy import Connection, select

from app.store.bulk import Rows, Writes, bulk_delete, bulk_insert
from app.store.packing import Paged
from app.store.tables import pages, split_text_key, text_key
from bandit.records import Record

# Up to here, an array in the session's own row costs less than a statement more.
LARGEST_INLINE = 4096
PAGE_BYTES = 4096

_WRITE = bulk_insert(
    pages, ("key", "content"), "ON CONFLICT (key) DO UPDATE SET content = excluded.content"
)
_DROP = bulk_delete(pages)


class Pages:
    """Knows what the database holds of one session."""

    def __init__(self, session: int) -> None:
        self._session = session
        self._contents: dict[str, bytes] = {}

    @property
    def size(self) -> int:
        return sum(map(len, self._contents.values()))

    def _read(self, connection: Connection) -> None:
        key = pages.c.key
        low, high = text_key(self._session, ""), text_key(self._session + 1, "")
        query = select(pages).where(key >= low, key < high).order_by(key)
        pieces = defaultdict(list)
        for page_key, content in connection.execute(query):
            pieces[split_text_key(page_key)[1].rpartition("#")[0]].append(content)
        self._contents = {path: b"".join(parts) for path, parts in pieces.items()}

    def fill_in(self, paged: Paged, connection: Connection) -> object:
        if not self._contents:
            self._read(connection)
        content = self._contents[paged.path]
        if paged.dtype is None:
            return content
        return np.frombuffer(content, paged.dtype).reshape(paged.shape)

    def take_out(self, record: Record, writes: "PageWrites") -> Record:
        """The record with its large parts replaced by references."""
        before, self._contents = self._contents, {}
        rest = self._without_large(record, "")
        for path in before.keys() | self._contents.keys():
            old, new = before.get(path, b""), self._contents.get(path, b"")
            if old == new:
                continue
            for start in range(0, max(len(old), len(new)), PAGE_BYTES):
                page = new[start : start + PAGE_BYTES]
                if page != old[start : start + PAGE_BYTES]:
                    writes.note(text_key(self._session, f"{path}#{start // PAGE_BYTES:08x}"), page)
        return rest

    def _without_large(self, record: Record, folder: str) -> Record:
        rest = record.copy()
        for key, value in record.items():
            kind = type(value)
            if kind is dict:
                rest[key] = self._without_large(value, f"{folder}{key}/")
            elif kind is np.ndarray and value.nbytes > LARGEST_INLINE:
                self._contents[path := f"{folder}{key}"] = value.tobytes()
                rest[key] = Paged(path, value.dtype.str, value.shape)
            elif kind is bytes and len(value) > LARGEST_INLINE:
                self._contents[path := f"{folder}{key}"] = value
                rest[key] = Paged(path, None, ())
        return rest


class PageWrites:
    """The pages that a transaction changes, of any number of sessions."""

    def __init__(self) -> None:
        self._written: Rows = []
        self._dropped: Rows = []

    def note(self, key: bytes, content: bytes) -> None:
        if content:
            self._written.append((key, content))
        else:
            self._dropped.append((key,))

    def all(self) -> Writes:
        return [(_WRITE, self._written), (_DROP, self._dropped)]
