"""The worker job that parses a request for a comparison, and encodes its answer."""

from functools import partial
from typing import Any

from app.designs.submissions import Submission, read_body
from app.errors import InvalidRequest
from app.formats.files import file_pieces
from bandit.compare.compare import compare_arms
from bandit.compare.spec import ComparisonSpec
from bandit.log_fields import Pieces
from solvers.validation import validated

TIME_LIMIT = 1800


def table_fields(submission: Submission) -> dict[str, Any]:
    """Return a request's fields from its body and its query, with any uploaded file as `table`."""
    fields, files = read_body(submission)
    for name in fields.keys() & submission.options.keys():
        raise InvalidRequest(f"{name}: it is given both in the body and in the query.")
    fields |= submission.options
    for name, file in files.items():
        if name not in ("table", "arms") or len(files) > 1:
            raise InvalidRequest(f"{name[:80]}: only table may be a file.")
        fields["table"] = Pieces(partial(file_pieces, file, "table", fields.get("worksheet")))
    return fields


def compare(submission: Submission, as_json: bool = True) -> bytes:
    """Analyse the A/B test in a request, and return the answer as JSON or as readable text."""
    answer = compare_arms(validated(ComparisonSpec.model_validate, table_fields(submission)))
    return (answer.model_dump_json() if as_json else str(answer)).encode()
