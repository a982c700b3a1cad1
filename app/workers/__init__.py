"""Long computations, run in other processes so that the event loop stays free."""

from app.workers.job import clock, keep, note
from app.workers.pool import TimeLimitExceeded, Workers, preload, share_imports

__all__ = ["TimeLimitExceeded", "Workers", "clock", "keep", "note", "preload", "share_imports"]
