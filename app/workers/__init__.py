"""Long computations, run in other processes so that the event loop stays free."""

from app.workers.job import keep, note
from app.workers.pool import TimeLimitExceeded, Workers, preload

__all__ = ["TimeLimitExceeded", "Workers", "keep", "note", "preload"]
