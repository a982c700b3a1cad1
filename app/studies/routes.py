"""The routes that create studies, take their results and add runs to them."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Path, Query, Request, Response

from app.designs.routes import (
    BINARY_TABLES,
    CSV,
    FORM,
    JSON,
    NPY,
    POOL_FORMATS,
    SHEET_FORMATS,
    XLSX,
)
from app.designs.service import ESTIMATE_TIME_LIMIT, LONGEST_JOB, View
from app.sessions.schemas import PageQuery
from app.studies import jobs
from app.studies.schemas import ChangePage, ChangesQuery, StudyPage, Undo
from app.studies.service import Studies
from app.web.hangup import cancel_on_disconnect
from app.web.json_route import JsonRoute
from app.web.negotiation import preferred
from app.web.problems import documented
from app.web.unparsed import BINARY, csv_of, describe_request, form_of
from app.web.uploads import uploads_of
from bandit.fields import Name
from solvers.requests.analysis_spec import StudySpec
from solvers.studies.answer import StudyReport
from solvers.studies.entries import Result
from solvers.studies.requests import RoundSpec, StudyChange

router = APIRouter(prefix="/v1/studies", tags=["studies"], responses=documented(404, 413, 415))
_json_routes = APIRouter(route_class=JsonRoute)

StudyName = Annotated[
    Name,
    Path(
        description="The study's name: any text without a slash or control characters.",
        openapi_examples={"bread": {"value": "bread"}},
    ),
]
_SHEETS: dict[str, View] = {CSV: "csv", XLSX: "xlsx"}
_BREAD = {"factors": {"temp": [150, 175, 200], "flour": ["rye", "wheat"]}, "budget": 8}


async def _studies(request: Request) -> Studies:
    studies: Studies = request.app.state.studies
    return studies


Service = Annotated[Studies, Depends(_studies)]


@router.put(
    "/{name}",
    summary="Create a study",
    status_code=201,
    response_model=StudyReport,
    responses={
        200: {"model": StudyReport, "description": "It already existed, and nothing was changed."},
        **documented(409),
    },
    openapi_extra=describe_request(
        StudySpec,
        {"factors": _BREAD},
        {
            CSV: csv_of("The candidates to choose from, one a row."),
            **BINARY_TABLES,
            NPY: BINARY,
            FORM: form_of("arms", "existing"),
        },
    ),
)
async def create(studies: Service, request: Request, name: StudyName) -> Response:
    """Plans an experiment and stores it under this name, so that you can add results as they come.

    The body is as for `/v1/designs`, and the answer lists the runs to make. The request is safe to
    repeat: the same body again answers 200, and a different body answers 409.
    """
    is_new = await studies.create(
        name,
        lambda is_taken: uploads_of(request).submit(
            request, POOL_FORMATS, jobs.prepare, is_taken, time_limit=LONGEST_JOB
        ),
    )
    return Response(await studies.report(name), 201 if is_new else 200, media_type=JSON)


def _results_request() -> dict[str, Any]:
    """Return the OpenAPI description of a request that enters results.

    Its JSON body is a list of results, and its query says how to read a sheet.
    """
    described = describe_request(
        jobs.SheetOptions,
        {},
        {
            CSV: csv_of("The run sheet.", "run,reward\n3,9.1\n"),
            **BINARY_TABLES,
            FORM: form_of("run_sheet"),
        },
    )
    schema = {"type": "array", "items": Result.model_json_schema()}
    described["requestBody"]["content"][JSON] = {
        "schema": schema,
        "example": [{"run": 3, "reward": 9.1}],
    }
    return described


@router.post(
    "/{name}/results",
    summary="Enter or correct results",
    response_model=StudyReport,
    openapi_extra=_results_request(),
)
async def enter(studies: Service, request: Request, name: StudyName) -> Response:
    """Records the results of some or all of the runs, and returns the updated analysis.

    Send a JSON list, or the filled-in run sheet. To correct a result, send its run again. The
    request is safe to repeat.
    """
    notes = await studies.enter(
        name,
        lambda stored: uploads_of(request).submit(
            request, SHEET_FORMATS, jobs.read_entries, stored, time_limit=ESTIMATE_TIME_LIMIT
        ),
    )
    return Response(await studies.report(name, notes), media_type=JSON)


@_json_routes.get(
    "/{name}/changes", summary="List the entries of results", response_model=ChangePage
)
async def changes(
    studies: Service, name: StudyName, query: Annotated[ChangesQuery, Query()]
) -> Response:
    """Returns each request that entered results, with the values that it replaced, oldest first."""
    return Response(await studies.changes(name, query.after, query.limit), media_type=JSON)


@_json_routes.post(
    "/{name}/undo",
    summary="Take back an entry of results",
    response_model=StudyReport,
    responses=documented(409, 504),
)
async def undo(
    studies: Service,
    name: StudyName,
    body: Annotated[Undo | None, Body(examples=[{"change": 1}])] = None,
) -> Response:
    """Undoes the latest entry of results, or the one whose number you give as `change`.

    Its runs go back to what they were before it. `GET /v1/studies/{name}/changes` lists the
    numbers.
    """
    notes = await studies.undo(name, body.change if body else None)
    return Response(await studies.report(name, notes), media_type=JSON)


@_json_routes.get("/{name}", summary="Read a study and its analysis", response_model=StudyReport)
async def report(studies: Service, name: StudyName) -> Response:
    """Returns the study's plan and runs, and once there are enough results, their analysis."""
    return Response(await studies.report(name), media_type=JSON)


@_json_routes.patch("/{name}", summary="Change how a study is analysed", response_model=StudyReport)
async def change(
    studies: Service,
    name: StudyName,
    body: Annotated[StudyChange, Body(examples=[{"goal": "min"}])],
) -> Response:
    """Changes the study's model, goal or other settings, and returns the new analysis.

    Its runs and their results are kept.
    """
    await studies.change(name, body)
    return Response(await studies.report(name), media_type=JSON)


@_json_routes.post(
    "/{name}/runs",
    summary="Add the best further runs",
    response_model=StudyReport,
    responses=documented(409, 504),
)
async def add_round(
    studies: Service,
    request: Request,
    name: StudyName,
    body: Annotated[RoundSpec, Body(examples=[{"budget": 4, "model": "quadratic"}])],
) -> Response:
    """Plans another round of runs, which build on all the earlier runs that have not failed.

    The new runs continue the numbering. Give `round` to make the request safe to repeat.
    """
    await cancel_on_disconnect(request, studies.add_round(name, body))
    return Response(await studies.report(name), media_type=JSON)


@_json_routes.get(
    "/{name}/runs",
    summary="Download the run sheet",
    response_class=Response,
    responses={200: {"content": {CSV: csv_of("With the results so far."), XLSX: BINARY}}},
)
async def run_sheet(studies: Service, request: Request, name: StudyName) -> Response:
    """Returns the study's runs as a CSV table, with the results so far and room for the rest.

    For an Excel workbook, which also carries the plan, ask for its media type in the `Accept`
    header.
    """
    media_type = preferred(request, _SHEETS)
    headers = {"Content-Disposition": f'attachment; filename="runs.{_SHEETS[media_type]}"'}
    return Response(await studies.run_sheet(name, _SHEETS[media_type]), 200, headers, media_type)


@_json_routes.delete("/{name}", summary="Delete a study", status_code=204)
async def delete(studies: Service, name: StudyName) -> None:
    """Deletes the study with all its runs and results, for good."""
    await studies.delete(name)


@router.get("", summary="List the studies")
async def list_studies(studies: Service, query: Annotated[PageQuery, Query()]) -> StudyPage:
    """Returns the studies in order of name, a page at a time."""
    return await studies.page(query.after, query.limit)


router.include_router(_json_routes)
