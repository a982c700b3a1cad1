"""Disk space that is set aside beside a SQLite file, since deleting rows takes space at first."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

_MOST_BYTES = 64 * 2**20


def reserve_bytes(database: Path) -> int:
    return min(_MOST_BYTES, shutil.disk_usage(database.parent).total // 4)


class DiskReserve:
    def __init__(self, database: Path) -> None:
        self._file, self._size = Path(f"{database}-reserve"), reserve_bytes(database)
        self._is_whole = not hasattr(os, "posix_fallocate")  # without which there is none

    def top_up(self) -> None:
        """Set the space aside, or as much as leaves the database the same again."""
        if self._is_whole:
            return
        with suppress(OSError), self._file.open("ab") as file:
            room = shutil.disk_usage(self._file).free + file.tell()
            if (size := min(self._size, room // 2)) > file.tell():
                os.posix_fallocate(file.fileno(), 0, size)
            self._is_whole = size == self._size

    def is_needed(self) -> bool:
        return self._file.exists() and shutil.disk_usage(self._file).free < self._size

    def release(self) -> None:
        self._file.unlink(missing_ok=True)
        self._is_whole = not hasattr(os, "posix_fallocate")
