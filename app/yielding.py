"""Letting quick requests run between steps of heavy work that hold the GIL."""

import time

_LONG_STEP_BYTES = 2**20
_PAUSE_SECONDS = 0.02


def yield_gil(size: int) -> None:
    """Sleep briefly to let other threads take the GIL, if `size` is over 1 MiB.

    Call it between steps of heavy work on `size` bytes, so that quick requests are not held up.
    """
    if size > _LONG_STEP_BYTES:
        time.sleep(_PAUSE_SECONDS)
