"""The demo's clock, which lets its tests run for days before anyone looks."""

import time


class Clock:
    """Tells the time, less a lag that the demo shortens as it plays its history."""

    def __init__(self) -> None:
        self.lag = 0.0  # seconds

    def __call__(self) -> float:
        return time.time() - self.lag
