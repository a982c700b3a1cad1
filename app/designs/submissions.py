"""An unparsed request, and its parsing, which may be slow and so runs in a worker."""

import codecs
import io
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from types import NoneType, UnionType
from typing import Annotated, Any, BinaryIO, Literal, TypeVar, Union, get_args, get_origin

from app.errors import InvalidRequest, TooLarge
from app.formats.files import read_file
from app.formats.form import read_form
from app.formats.json_pool import parse_with_pool
from app.formats.json_text import parse_json
from app.formats.mapping import mapped
from app.formats.npy import read_npy
from app.formats.pool_files import PoolFiles
from app.formats.workbooks import PlannedRuns
from solvers.errors import ProblemTooLarge
from solvers.numerics.arrays import count_marks
from solvers.requests.analysis_spec import EstimateSpec, StudySpec, applicable
from solvers.requests.design_spec import MAX_TIME_LIMIT
from solvers.requests.pool_spec import POOL_FIELDS, PoolSpec
from solvers.sizes import MAX_ARMS, MAX_SHEET_BYTES, is_within_limits
from solvers.tables.cells import Cells
from solvers.validation import validated

Format = Literal["json", "form", "table", "npy", "run_sheet"]
"""How a body is read. A `table` holds candidates and a `run_sheet` holds runs. Either may be CSV,
a workbook, Parquet or Arrow."""
Parser = Callable[[bytes | memoryview, str], Any]
Spec = TypeVar("Spec", bound=PoolSpec)

MAX_BYTES: dict[Format, int] = {
    "json": 512 * 2**20,
    "form": 2**30,
    "table": 2**30,
    "npy": 2**30,
    "run_sheet": MAX_SHEET_BYTES,
}
MAX_JSON_VALUES = 30_000_000
FILE_FIELDS: dict[str, Format] = {
    "arms": "table",
    "candidates": "table",
    "subjects": "run_sheet",
    "run_sheet": "run_sheet",
    "existing": "run_sheet",
}

_PEEK_BYTES = 2**16  # a body's other fields stand before its pool, or after it
_TIME_LIMIT = re.compile(rb'"time_limit"[\s:]+([0-9]{1,9}(?:\.[0-9]+)?)[\s,}]')
_BY_RESPONSE = ("goal", "tolerance", "per", "variance")


@dataclass(frozen=True)
class Submission:
    """An unparsed request from HTTP or the command line: its body, and the options beside it."""

    body: BinaryIO
    format: Format
    options: Mapping[str, Any] = field(default_factory=dict)
    """Fields given beside the body: in the query string, or on the command line."""
    files: Mapping[str, BinaryIO] = field(default_factory=dict)
    """Files given beside the body, by the field that each fills."""
    content_type: str = ""
    is_plan: bool = False
    """Whether the body is a saved design request. Options then override its fields, and those
    that do not apply to this kind of request are dropped."""
    pool_files: PoolFiles | None = None
    """On the command line: the path of the body, and of any further files of the same pool."""


def check_bytes(size: int, format: Format, name: str = "body") -> None:
    """Raise `TooLarge` if a body or file of this size is past the limit for its format."""
    if size > MAX_BYTES[format]:
        raise TooLarge(f"{name}: the limit for this format is {MAX_BYTES[format] // 2**20:,} MiB.")


def value_types(annotation: Any) -> set[Any]:
    """Return the plain types that an annotation allows, such as `{str, list[str]}`.

    None and any constraints are left out.
    """
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return value_types(parts[0])
    if origin in (Union, UnionType):
        return {kind for part in parts for kind in value_types(part)}
    if origin is Literal:
        return set(map(type, parts))
    if origin is list and value_types(parts[0]) == {str}:
        return {list[str]}
    return {origin or annotation} - {NoneType}


def _types_of_field(name: str) -> set[Any]:
    """Return the Python types that the request field with this name accepts; none if unknown.

    The field is looked up in the study, estimate, comparison and replay requests, in that order.
    """
    found = StudySpec.model_fields.get(name) or EstimateSpec.model_fields.get(name)
    if found is None:
        # Imported late, since a design's start would otherwise wait for it.
        from bandit.compare.spec import ComparisonSpec
        from bandit.replays.spec import ReplaySpec

        found = ComparisonSpec.model_fields.get(name) or ReplaySpec.model_fields.get(name)
    return value_types(found.annotation) if found else set()


def parse_option(name: str, text: str) -> Any:
    """Parse the value of a request's field from the text of a query parameter or an option.

    Lists and objects are written as JSON. A few fields also take a short form, such as `a,b` or
    `old=9,new=1`.
    """
    types = _types_of_field(name)
    if types == {str} or (types == {str, list[str]} and not re.match(r'\s*\[\s*"', text)):
        return text
    is_names = types == {list[str]}
    if text.lower() in ("true", "false") and not is_names:
        return text.lower() == "true"
    is_json = text.lstrip().startswith(("[", "{"))
    if name in _BY_RESPONSE and "=" in text and not is_json:
        pairs = (part.rpartition("=") for part in text.split(","))
        # A value is read as the option `count` is (a column's name), or else as a number or word.
        kind = "count" if name in ("per", "variance") else "share"
        return {response.strip(): parse_option(kind, value.strip()) for response, _, value in pairs}
    if name in ("count", "variance") and not is_json:
        return text
    if name == "split" and not is_json:
        parts = [part.rpartition("=") for part in text.split(",")]
        shares = [parse_option("share", share) for _, _, share in parts]
        if "=" not in text:
            return shares
        return dict(zip((arm.strip() for arm, _, _ in parts), shares, strict=True))
    if is_names and not is_json:
        return [heading.strip() for heading in text.split(",")]
    try:
        return _load_json(text.encode(errors="replace"), name)
    except InvalidRequest:
        try:
            return float(text)  # such as .5, which JSON lacks
        except ValueError:
            if is_json:
                raise InvalidRequest(f"{name}: not valid JSON.") from None
            return text


def peek_time_limit(submission: Submission) -> float:
    """Return a request's `time_limit` without parsing its body, or the maximum if none is seen.

    Only the options and the two ends of the body are searched.
    """
    stated = submission.options.get("time_limit")
    if stated is None and submission.format in ("json", "form"):
        size = submission.body.seek(0, io.SEEK_END)
        for start in (0, max(size - _PEEK_BYTES, 0)):
            submission.body.seek(start)
            if found := _TIME_LIMIT.search(submission.body.read(_PEEK_BYTES)):
                stated = float(found[1])
    return (
        stated
        if type(stated) in (int, float) and stated and 0 < stated < MAX_TIME_LIMIT
        else MAX_TIME_LIMIT
    )


def parse(submission: Submission, kind: type[Spec]) -> Spec:
    """Parse and validate a submission as the request model `kind`.

    A pool in local files is read in parts, if it is in several files or too large to hold.
    """
    if (own := submission.pool_files) is None:
        return _parse(submission, kind)
    if not own.needs_parts:
        with suppress(TooLarge, ProblemTooLarge):
            spec = _parse(submission, kind)
            if not isinstance(spec.arms, Cells) or is_within_limits(*spec.arms.kinds.shape):
                return spec
            del spec
    options = {**submission.options, "arms": own.first_rows(submission.options.get("worksheet"))}
    spec = _parse(replace(submission, body=io.BytesIO(), format="json", options=options), kind)
    return spec.model_copy(update={"arms": own.pool(spec)})


def _parse(submission: Submission, kind: type[Spec]) -> Spec:
    check_bytes(submission.body.seek(0, io.SEEK_END), submission.format)
    fields, files = read_body(submission, parse_with_pool)
    if submission.is_plan:
        fields = applicable(fields, kind)
    for name in submission.options:
        if (name in fields and not submission.is_plan) or name in files:
            raise InvalidRequest(f"{name}: it is given both in the body and in the query.")
    fields |= submission.options
    plan: dict[str, Any] = {}
    for name, file in (files | dict(submission.files)).items():
        if name not in FILE_FIELDS:
            raise InvalidRequest(f"{name[:80]}: only {', '.join(FILE_FIELDS)} may be files.")
        check_bytes(file.seek(0, io.SEEK_END), FILE_FIELDS[name], name)
        fields[name] = content = read_file(file, name, fields.get("worksheet"))
        if isinstance(content, PlannedRuns):
            plan = content.plan if name != "existing" else plan
            fields[name] = None if name in POOL_FIELDS else content.runs
    return validated(kind.model_validate, _merged_with_plan(fields, applicable(plan, kind)))


def read_body(
    submission: Submission, parser: Parser = parse_json
) -> tuple[dict[str, Any], dict[str, BinaryIO]]:
    """Return the fields and the files that a submission's body holds, each by name."""
    body = submission.body
    match submission.format:
        case "npy":
            return {"arms": read_npy(body)}, {}
        case "table":
            return {}, {"arms": body}
        case "run_sheet":
            return {}, {"run_sheet": body}
        case "form":
            texts, files = read_form(body, submission.content_type)
            return {name: parse_option(name, text) for name, text in texts.items()}, files
    document = read_document(body, parser)
    if not isinstance(document, dict):
        raise InvalidRequest('body: it must be a JSON object, such as {"arms": [[1, 0], [0, 1]]}.')
    return document, {}


def read_document(body: BinaryIO, parser: Parser = parse_json) -> Any:
    """Parse a body as a JSON object or array. A blank body is an empty object."""
    content = mapped(body)
    content = content[3:] if bytes(content[:3]) == codecs.BOM_UTF8 else content
    if re.fullmatch(rb"\s*+", content):
        return {}
    if not re.match(rb"\s*+[{\[]", content):
        raise InvalidRequest("body: not a JSON object; send CSV with `content-type: text/csv`.")
    return _load_json(content, "body", parser)


def _merged_with_plan(fields: Mapping[str, Any], plan: dict[str, Any]) -> dict[str, Any]:
    """Merge a request's fields over the design request (`plan`) that was saved in a workbook.

    If the request brings a different pool of arms, the saved fields are dropped, except for those
    that describe the model when neither side has `factors`.
    """
    stated = {name: value for name, value in fields.items() if value is not None or not plan}
    if stated.keys() & POOL_FIELDS and not ("factors" in stated and "factors" in plan):
        is_alike = "factors" not in plan and "factors" not in stated
        kept = ("model", "categories", "intercept") if is_alike else ()
        plan = {name: value for name, value in plan.items() if name in kept}
    if "model" in stated:
        plan.pop("intercept", None)
    return plan | stated


def _load_json(content: bytes | memoryview, name: str, parser: Parser = parse_json) -> Any:
    # Parsed JSON takes many times the memory of its text, so it is measured first.
    if len(content) > MAX_ARMS and (
        count_marks(content, b",") > MAX_JSON_VALUES or count_marks(content, b"[{:") > MAX_ARMS
    ):
        raise TooLarge(
            f"{name}: JSON may hold at most {MAX_JSON_VALUES:,} values and {MAX_ARMS:,} lists, "
            "objects and keys; send a pool this large as .npy."
        )
    return parser(content, name)
