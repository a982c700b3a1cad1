"""Lets page views through, between steps of heavy work that keep the interpreter to themselves."""

import time

_LONG_STEP_BYTES = 2**20
_PAUSE_SECONDS = 0.02


def yield_gil(size: int) -> None:
    """A page view needs the interpreter a dozen times, and would wait out a step for each."""
    if size > _LONG_STEP_BYTES:
        time.sleep(_PAUSE_SECONDS)
