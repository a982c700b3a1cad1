"""Runs each page's `sh` and `python` blocks in order, against a server of its own.

A block that must not run here, because it installs or serves, is marked `console`.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.server import Server

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# So that a refusal fails the example.
STRICT_SHELL = 'set -euo pipefail\ncurl() { command curl --fail-with-body -sS "$@"; }\n'


def name(page):
    return page.name


@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=name)
def test_the_examples_run(page, tmp_path):
    with Server(tmp_path) as server:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        for language, code in BLOCK.findall(page.read_text()):
            code = code.replace("localhost:8000", f"localhost:{server.port}").replace("uv run ", "")
            command = (
                ["bash", "-c", STRICT_SHELL + code]
                if language == "sh"
                else [sys.executable, "-c", code]
            )
            done = subprocess.run(
                command,
                cwd=tmp_path,
                env=server.environment | {"PATH": path},
                capture_output=True,
                text=True,
                timeout=300,
            )
            assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        file, _, anchor = target.partition("#")
        linked = page.parent / file if file else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in {
                re.sub(r"[^\w\- ]", "", h).lower().replace(" ", "-") for h in headings
            }, target
