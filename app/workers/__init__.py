"""Long computations, run in other processes so that the event loop stays free."""

from app.workers.job import clock, save_checkpoint, send_progress
from app.workers.pool import TimeLimitExceeded, Workers, preload, share_imports

__all__ = [
    "TimeLimitExceeded",
    "Workers",
    "clock",
    "preload",
    "save_checkpoint",
    "send_progress",
    "share_imports",
]
