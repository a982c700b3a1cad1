"""The routes that the dashboard's forms are built from."""

from fastapi import APIRouter, Request, Response

from app.designs.routes import BINARY_TABLES, CSV, FORM, JSON, table_formats
from app.designs.service import ESTIMATE_TIME_LIMIT
from app.forms.choices import Choices, choices
from app.forms.columns import Columns, ColumnsOptions, columns_of
from app.web.problems import documented
from app.web.unparsed import csv_of, describe_request, form_of
from app.web.uploads import uploads_of

router = APIRouter(prefix="/v1", tags=["forms"], responses=documented())

_FORMATS = table_formats("table")
_TABLE = describe_request(
    ColumnsOptions,
    {},
    {CSV: csv_of("A table.", "flour,height\nrye,9.1\n"), **BINARY_TABLES, FORM: form_of("table")},
)
del _TABLE["requestBody"]["content"][JSON]


@router.get("/choices", summary="List the policies, rewards, criteria and models")
async def list_choices() -> Choices:
    return choices()


@router.post(
    "/columns",
    summary="List a table's columns",
    response_model=Columns,
    responses=documented(413, 415),
    openapi_extra=_TABLE,
)
async def list_columns(request: Request) -> Response:
    """So that a person can be asked which of them holds the results."""
    content = await uploads_of(request).submit(
        request, _FORMATS, columns_of, time_limit=ESTIMATE_TIME_LIMIT
    )
    return Response(content, media_type=JSON)
