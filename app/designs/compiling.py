"""Has the exact search compiled before anyone asks for a design."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from solvers.design.exact import kernels


@contextmanager
def compiling_in_background() -> Iterator[None]:
    """It is a process of its own, as the compiler would hold up page views and keep its memory."""
    if kernels.is_compiled():
        yield
        return
    with subprocess.Popen([sys.executable, "-P", "-m", kernels.__name__]) as compiler:
        try:
            yield
        finally:
            compiler.kill()
