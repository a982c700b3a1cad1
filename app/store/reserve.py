"""Disk space set aside beside a SQLite file, so that data can be deleted when the disk is full."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

_MOST_BYTES = 64 * 2**20


def reserve_bytes(database: Path) -> int:
    """Return how much disk space to set aside: 64 MiB, or a quarter of a smaller disk."""
    return min(_MOST_BYTES, shutil.disk_usage(database.parent).total // 4)


class DiskReserve:
    """A placeholder file beside the database, which is deleted to make room on a full disk.

    SQLite needs free space even to delete rows, as it first writes the change to its log.
    """

    def __init__(self, database: Path) -> None:
        self._file, self._size = Path(f"{database}-reserve"), reserve_bytes(database)
        self._is_whole = not hasattr(os, "posix_fallocate")  # such a system gets no reserve

    def top_up(self) -> None:
        """Grow the placeholder file to its full size, or to half of the space available."""
        if self._is_whole:
            return
        with suppress(OSError), self._file.open("ab") as file:
            room = shutil.disk_usage(self._file).free + file.tell()
            if (size := min(self._size, room // 2)) > file.tell():
                os.posix_fallocate(file.fileno(), 0, size)
            self._is_whole = size == self._size

    def is_needed(self) -> bool:
        """Return whether the disk is nearly full and there is a placeholder file to give up."""
        return self._file.exists() and shutil.disk_usage(self._file).free < self._size

    def release(self) -> None:
        """Delete the placeholder file, which frees its space."""
        self._file.unlink(missing_ok=True)
        self._is_whole = not hasattr(os, "posix_fallocate")
