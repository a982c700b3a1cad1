"""The demo's clock, which can be set back so that its A/B tests get days of history."""

import time


class Clock:
    """A callable that returns the Unix time `lag` seconds ago, so the demo can act in the past."""

    def __init__(self) -> None:
        self.lag = 0.0  # seconds

    def __call__(self) -> float:
        return time.time() - self.lag
