"""Reading a table of past results for a session. It runs in a worker, with nothing locked."""

from app.comparisons.service import table_fields
from app.designs.submissions import Submission
from bandit.session.history import CheckedHistory, HistorySpec, Recipient
from solvers.validation import validated

TIME_LIMIT = 600


def read(submission: Submission, recipient: Recipient) -> CheckedHistory:
    """Parse an uploaded table of past results, and check it against the session's arms."""
    return CheckedHistory(
        validated(HistorySpec.model_validate, table_fields(submission)), recipient
    )
