"""Long computations, run in other processes so that the event loop stays free."""

from app.workers.job import keep
from app.workers.pool import TimeLimitExceeded, Workers

__all__ = ["TimeLimitExceeded", "Workers", "keep"]
