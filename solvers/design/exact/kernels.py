"""Load the compiled search and proof, and find their cache. Importing this loads no compiler."""

import hashlib
import os
import shutil
import stat
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from solvers.design.exact.layout import RunOptions, SearchGoal
from solvers.design.exact.proof import prove
from solvers.design.exact.tabu import gains_of_moves


@cache
def load(with_proof: bool = True) -> None:
    """Load the compiled search and proof by solving a tiny problem, compiling them if need be."""
    rows, ones = np.array([[1.0], [2.0]]), np.ones(2, dtype=np.int64)
    options, goal = RunOptions.of_list(rows[None], ones[None]), SearchGoal.of(rows[:1], None, [1])
    gains_of_moves(options, goal, np.zeros((1, 2), dtype=np.int64), 1.0)
    if with_proof:
        prove(rows, rows[:0], None, np.array([1, 0]), ones, lambda: False)
        (folder() / "complete").touch()


def is_compiled() -> bool:
    """Whether the cache already holds all the compiled code."""
    return (folder() / "complete").exists()


@cache
def folder() -> Path:
    """Return the folder that caches the compiled code, and create it if need be.

    It is outside the installation, which may be read-only. Numba would notice a change only in an
    entry function's own file, so the name is a hash of all the kernels' files, and of whatever else
    makes Numba compile again.
    """
    here, digest = Path(__file__).parent, hashlib.sha256()
    for file in [*sorted(here.glob("*_kernel.py")), here / "compiling.py", here / "layout.py"]:
        digest.update(file.read_bytes())
    processor = np.show_config(mode="dicts")["SIMD Extensions"]
    digest.update(f"{here} {sys.version} {processor}".encode())
    root = os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("nextarm", appauthor=False)
    usual = Path(root) / digest.hexdigest()[:16]
    with suppress(OSError):
        usual.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=usual):
            return usual
    # Numba reads no folder that it cannot write to, such as that of a read-only image.
    spare = _private_folder() / usual.name
    if not spare.exists():
        with suppress(OSError):
            shutil.copytree(usual, spare, copy_function=shutil.copyfile)
    spare.mkdir(exist_ok=True)
    return spare


def _private_folder() -> Path:
    """Return a temporary folder that only this user can write to, since code in it gets run."""
    shared = Path(tempfile.gettempdir()) / f"nextarm-{os.getuid()}"
    with suppress(FileExistsError):
        shared.mkdir(mode=0o700)
    found = shared.lstat()
    is_ours = found.st_uid == os.getuid() and found.st_mode == stat.S_IFDIR | 0o700
    return shared if is_ours else Path(tempfile.mkdtemp(prefix="nextarm-"))


if __name__ == "__main__":
    load()
