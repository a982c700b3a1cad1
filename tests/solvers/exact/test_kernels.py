"""When the compiler is loaded, and where its work is kept."""

import os
import subprocess
import sys
import tempfile

import pytest

from solvers.design.exact import kernels


def printed(code):
    command = [sys.executable, "-c", f"import sys, nextarm; {code}"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return done.stdout.strip(), done.stderr


@pytest.mark.slow
def test_weights_and_constructions_never_load_the_compiler():
    weights = "nextarm.design([[1, -1], [1, 0], [1, 1]], budget=10)"
    construction = "nextarm.design(factors=dict.fromkeys('abc', [0, 1]), budget=8)"
    assert printed(f"{weights}; {construction}; print('numba' in sys.modules)")[0] == "False"


@pytest.mark.slow
def test_a_later_process_compiles_nothing():
    kernels.load()
    design = "nextarm.design([[1, -1], [1, 0.3], [1, 1]], budget=5, prove=True, criterion='A')"
    blocked = "nextarm.design(factors=dict.fromkeys('ab', [0, 1, 2]), blocks={'sizes': [3, 3]})"
    assert printed(f"{blocked}; print({design}.allocation.status)") == ("optimal", "")


@pytest.fixture
def folder(monkeypatch, tmp_path):
    """Return a way to look for the folder afresh, with its own cache and temporary folder."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return kernels.folder.__wrapped__


def refuse(**_):
    raise PermissionError


def test_a_read_only_cache_is_copied_once_to_a_private_folder(folder, monkeypatch, tmp_path):
    (folder() / "complete").touch()
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    assert folder() == folder() and folder().parent == tmp_path / f"nextarm-{os.getuid()}"
    assert (folder() / "complete").exists()


def test_a_folder_that_others_can_write_to_is_not_used(folder, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    (shared := tmp_path / f"nextarm-{os.getuid()}").mkdir()
    shared.chmod(0o777)
    assert folder().parent != shared and folder().parent.stat().st_mode & 0o077 == 0
