"""The routes that the dashboard's forms are built from."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from app.designs.routes import BINARY_TABLES, CSV, FORM, JSON, table_formats
from app.designs.service import ESTIMATE_TIME_LIMIT
from app.forms.choices import Choices, choices
from app.forms.columns import Columns, ColumnsOptions, columns_of
from app.forms.example_unit import ExampleUnit, RampQuery, example_unit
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


@router.get("/example-unit", summary="Name a made-up unit that takes part in a ramp")
async def find_example_unit(ramp: Annotated[RampQuery, Query()]) -> ExampleUnit:
    """Returns a made-up visitor id that a session with this name and `traffic` would enrol.

    Use it as `unit` to try a session by hand while only a small share of visitors take part. Most
    other ids would just get the fallback arm.
    """
    return example_unit(ramp)


@router.post(
    "/columns",
    summary="List a table's columns",
    response_model=Columns,
    responses=documented(413, 415),
    openapi_extra=_TABLE,
)
async def list_columns(request: Request) -> Response:
    """List a table's headings, so that a form can ask what each column is."""
    content = await uploads_of(request).submit(
        request, _FORMATS, columns_of, time_limit=ESTIMATE_TIME_LIMIT
    )
    return Response(content, media_type=JSON)
