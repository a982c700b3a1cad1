"""Worker processes for long computations, which keep the event loop free."""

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
