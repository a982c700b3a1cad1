"""The worker job that parses a request for a replay, and encodes its answer."""

from app.comparisons.service import table_fields
from app.designs.submissions import Submission
from bandit.replays.replay import replay_log
from bandit.replays.spec import ReplaySpec
from solvers.validation import validated

TIME_LIMIT = 1800


def replay(submission: Submission, as_json: bool = True) -> bytes:
    """Estimate other policies' rewards on a request's log, and return JSON or readable text."""
    answer = replay_log(validated(ReplaySpec.model_validate, table_fields(submission)))
    return (answer.model_dump_json() if as_json else str(answer)).encode()
