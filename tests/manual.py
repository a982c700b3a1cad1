"""Runs a page's `sh` and `python` blocks in order, against a server.

A block that must not run here, because it installs or serves, is marked `console`. Where such a
block serves `again`, the server is killed and started anew.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(sh|python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# So that a refusal fails the example.
_STRICT_SHELL = 'set -euo pipefail\ncurl() { command curl --fail-with-body -sS "$@"; }\n'


def has_examples(page):
    return any(language != "console" for language, _ in BLOCK.findall(page.read_text()))


def run_page(page, server, folder):
    """Return what each block printed."""
    path, printed = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", []
    for language, code in BLOCK.findall(page.read_text()):
        if language == "console":
            if re.search(r"nextarm serve +# again", code):
                server.kill()
                server.start()
            continue
        code = code.replace("localhost:8000", f"localhost:{server.port}").replace("uv run ", "")
        command = (
            ["bash", "-c", _STRICT_SHELL + code]
            if language == "sh"
            else [sys.executable, "-c", code]
        )
        done = subprocess.run(
            command,
            cwd=folder,
            env=server.environment | {"PATH": path},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"
        printed.append(done.stdout)
    return printed
