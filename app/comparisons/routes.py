"""The route that analyses an A/B test. A worker parses the body, so FastAPI only documents it."""

from typing import Any

from fastapi import APIRouter, Request, Response

from app.comparisons import service
from app.designs.routes import BINARY_TABLES, CSV, FORM, JSON, table_formats
from app.designs.submissions import Format
from app.web.problems import documented
from app.web.unparsed import csv_of, describe_request, form_of
from app.web.uploads import uploads_of
from bandit.compare.answer import Comparison
from bandit.compare.spec import ComparisonSpec

router = APIRouter(prefix="/v1", tags=["sessions"], responses=documented(413, 415))

FORMATS: dict[str, Format] = {JSON: "json", **table_formats("table")}
_TOTALS = [{"arm": "old", "count": 9000, "sum": 270}, {"arm": "new", "count": 9100, "sum": 371}]


def table_bodies(description: str, example: str) -> dict[str, Any]:
    """Return the OpenAPI descriptions, by media type, of a body that is a table."""
    return {CSV: csv_of(description, example), **BINARY_TABLES, FORM: form_of("table")}


@router.post(
    "/comparisons",
    summary="Analyse an A/B test that ran elsewhere",
    response_model=Comparison,
    openapi_extra=describe_request(
        ComparisonSpec,
        {"totals": {"totals": _TOTALS, "split": [1, 1]}},
        table_bodies("A row for each unit, or totals.", "arm,reward\nold,0\nnew,1\nold,1\nnew,1\n"),
    ),
)
async def create_comparison(request: Request) -> Response:
    """Says whether an arm has won a test whose data you already have, and by how much.

    Send each arm's totals as JSON. Or send a table as the body, with a row for each visitor or with
    totals, and put the other fields in the query string. Nothing is stored.
    """
    content = await uploads_of(request).submit(
        request, FORMATS, service.compare, time_limit=service.TIME_LIMIT
    )
    return Response(content, media_type=JSON)
