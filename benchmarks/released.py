"""Unpack an earlier release from this clone's git history, for benchmarks to compare with.

Other benchmarks import this module; it is not run by itself.
"""

import io
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[1]
COMMITS = {"0.1.0": "f9acf5d", "0.2.0": "acf3393"}


@contextmanager
def released(version):
    """Yield a temporary folder in which `python -m app` runs that version."""
    archive = subprocess.check_output(["git", "archive", COMMITS[version]], cwd=ROOT)
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")
        yield Path(folder)
