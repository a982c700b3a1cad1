"""The routes for designs, estimates and evaluations.

Workers parse the bodies, so FastAPI only documents them.
"""

import json

from fastapi import APIRouter, Request, Response

from app.designs import service
from app.designs.submissions import Format
from app.formats import arrow, form, npy, xlsx
from app.web.negotiation import preferred
from app.web.problems import documented
from app.web.unparsed import BINARY, csv_of, describe_request, form_of
from app.web.uploads import uploads_of
from solvers.answers.design import Design, Evaluation
from solvers.answers.estimate import Estimate, Estimates
from solvers.requests.analysis_spec import EstimateSpec
from solvers.requests.design_spec import DesignSpec, EvaluationSpec

JSON, CSV, XLSX = "application/json", "text/csv", xlsx.MEDIA_TYPE
FORM, NPY = form.MEDIA_TYPE, npy.MEDIA_TYPE
BINARY_TABLES = dict.fromkeys((XLSX, *arrow.MEDIA_TYPES), BINARY)
"""The OpenAPI descriptions of the binary formats that are accepted wherever CSV is."""


def table_formats(format: Format) -> dict[str, Format]:
    """Return a dict from each accepted media type to the way that its body is read.

    CSV and the binary table formats map to `format`, and a multipart form to "form".
    """
    return {**dict.fromkeys((CSV, *BINARY_TABLES), format), FORM: "form"}


POOL_FORMATS: dict[str, Format] = {JSON: "json", **table_formats("table"), NPY: "npy"}
SHEET_FORMATS: dict[str, Format] = {JSON: "json", **table_formats("run_sheet")}
_VIEWS: dict[str, service.View] = {JSON: "json", CSV: "csv", XLSX: "xlsx"}
_LONGEST_NOTES = 2000  # proxies refuse long headers

router = APIRouter(prefix="/v1", tags=["designs"], responses=documented(413, 415))

_ARMS = [[1, -1, 1], [1, -0.5, 0.25], [1, 0, 0], [1, 0.5, 0.25], [1, 1, 1]]
_FACTORS = {"temp": [150, 175, 200], "flour": ["rye", "wheat"]}
_SHEET = "run,arm,x0,x1,reward\n1,low,1,-1,0.9\n2,high,1,1,3.2\n3,low,1,-1,1.1\n4,high,1,1,2.8\n"


@router.post(
    "/designs",
    summary="Find an optimal design",
    response_model=Design,
    responses={
        200: {"content": {CSV: csv_of("The run sheet.", "run,temp,reward\n1,150,\n"), XLSX: BINARY}}
    },
    openapi_extra=describe_request(
        DesignSpec,
        {
            "vectors": {"arms": _ARMS, "criterion": "D", "budget": 100},
            "factors": {
                "factors": _FACTORS,
                "model": "quadratic",
                "budget": 12,
            },
        },
        {
            CSV: csv_of(
                "The candidates to choose from, one a row.",
                "arm,one,dose\nlow,1,-1\nmid,1,0\nhigh,1,1\n",
            ),
            **BINARY_TABLES,
            NPY: BINARY,
            FORM: form_of("arms", "existing"),
        },
    ),
)
async def create_design(request: Request) -> Response:
    """Chooses the runs of an experiment that will teach you the most.

    Send JSON, with the `factors` that you can vary or the `arms` to choose from, and a `budget` of
    runs. Or send a table of candidates as CSV, `.xlsx`, Parquet, Arrow or `.npy`, and put the other
    fields in the query string. Nothing is stored.

    With `Accept: text/csv`, or the media type of `.xlsx`, the answer is a run sheet to fill in. The
    headers `Design-Status`, `Design-Efficiency` and `Design-Notes` then come with it.
    """
    media_type = preferred(request, _VIEWS)
    view = _VIEWS[media_type]
    answer = await uploads_of(request).submit(
        request, POOL_FORMATS, service.design, view, view != "json", time_limit=service.LONGEST_JOB
    )
    if view == "json":
        return Response(answer.content, media_type=JSON)
    headers = {
        "Content-Disposition": f'attachment; filename="runs.{view}"',
        "Design-Status": answer.status,
    }
    if answer.efficiency is not None:
        headers["Design-Efficiency"] = str(answer.efficiency)
    if notes := json.dumps(" ".join(answer.notes))[1:-1]:
        headers["Design-Notes"] = notes[:_LONGEST_NOTES].strip()
    return Response(answer.content, headers=headers, media_type=media_type)


@router.post(
    "/estimates",
    summary="Estimate a model from an experiment's results",
    response_model=Estimate | Estimates,
    openapi_extra=describe_request(
        EstimateSpec,
        {
            "vectors": {
                "arms": _ARMS,
                "observations": [
                    {"arm": arm, "reward": reward}
                    for arm, reward in (("0", 1.2), ("2", 2.1), ("4", 0.4))
                ],
                "sigma": 0.1,
            }
        },
        {
            CSV: csv_of("A filled-in run sheet.", _SHEET),
            **BINARY_TABLES,
            FORM: form_of("arms", "run_sheet"),
        },
    ),
)
async def create_estimate(request: Request) -> Response:
    """Fits a model to your results, and returns the effects, predictions and best settings.

    Send JSON, or send the filled-in run sheet as the body, with `factors` and `model` in the query
    string. A workbook that nextarm wrote carries its plan, and needs nothing else. To send a file
    of candidates beside the sheet, use a multipart form.
    """
    answer = await uploads_of(request).submit(
        request, SHEET_FORMATS, service.estimate, time_limit=service.ESTIMATE_TIME_LIMIT
    )
    return Response(answer.content, media_type=JSON)


@router.post(
    "/evaluations",
    summary="Score a design that you already have",
    response_model=Evaluation,
    openapi_extra=describe_request(
        EvaluationSpec,
        {"vectors": {"arms": _ARMS, "pulls": {"0": 4, "1": 4, "2": 4, "3": 4, "4": 4}}},
        {
            CSV: csv_of("A run sheet. Give `arms` or `factors` in the query."),
            **BINARY_TABLES,
            FORM: form_of("arms", "run_sheet"),
        },
    ),
)
async def create_evaluation(request: Request) -> Response:
    """Says how efficient your own plan of runs is, compared with the best possible design.

    Send JSON, or send a run sheet as the body, with `arms`, or `factors` and `model`, in the query
    string.
    """
    content = await uploads_of(request).submit(
        request, SHEET_FORMATS, service.evaluate, time_limit=service.LONGEST_JOB
    )
    return Response(content, media_type=JSON)
