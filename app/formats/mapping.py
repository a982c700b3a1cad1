"""Gives access to a whole file's bytes without copying them."""

import io
import mmap
from typing import BinaryIO

# Mapping every page at once is much quicker than faulting on each.
_FLAGS = mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0)


def mapped(file: BinaryIO) -> memoryview:
    """Return a read-only view of a file's bytes, memory-mapping the file if it is on disk."""
    if isinstance(file, io.BytesIO):
        return memoryview(file.getvalue())
    is_empty = not file.seek(0, io.SEEK_END)
    return memoryview(b"" if is_empty else mmap.mmap(file.fileno(), 0, _FLAGS, mmap.PROT_READ))
