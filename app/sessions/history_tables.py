"""Reads a table of observations. It runs in a worker, while the session stays unlocked."""

from app.comparisons.service import table_fields
from app.designs.submissions import Submission
from bandit.session.history import CheckedHistory, HistorySpec, Recipient
from solvers.validation import validated

TIME_LIMIT = 600


def read(submission: Submission, recipient: Recipient) -> CheckedHistory:
    return CheckedHistory(
        validated(HistorySpec.model_validate, table_fields(submission)), recipient
    )
