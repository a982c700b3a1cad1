"""Letting quick requests run between steps of heavy work that hold the GIL."""

import time

_LONG_STEP_BYTES = 2**20
_PAUSE_SECONDS = 0.02


def yield_gil(size: int) -> None:
    """Sleep briefly, so that other threads can run, if a step handles over 1 MiB (`size` bytes).

    A request for a decision needs the GIL a dozen times, and would otherwise wait out a long step
    for each.
    """
    if size > _LONG_STEP_BYTES:
        time.sleep(_PAUSE_SECONDS)
