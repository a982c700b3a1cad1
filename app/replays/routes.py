"""The route that replays a log. A worker parses the body, so FastAPI only documents it."""

from fastapi import APIRouter, Request, Response

from app.comparisons.routes import FORMATS, table_bodies
from app.designs.routes import JSON
from app.replays import service
from app.web.problems import documented
from app.web.unparsed import describe_request
from app.web.uploads import uploads_of
from bandit.replays.spec import Replay, ReplaySpec

router = APIRouter(prefix="/v1", tags=["sessions"], responses=documented(413, 415))

_LOG = "arm,reward,probability\n" + "old,0,0.8\nold,1,0.8\nold,0,0.8\nold,0,0.8\nnew,1,0.2\n"


@router.post(
    "/replays",
    summary="Estimate what other policies would have earned on a log",
    response_model=Replay,
    openapi_extra=describe_request(
        ReplaySpec,
        {"log": {"table": _LOG, "policies": [{"type": "uniform"}, {"arm": "new"}]}},
        table_bodies("A row for each decision.", _LOG),
    ),
)
async def create_replay(request: Request) -> Response:
    """Estimates the reward that other ways of choosing arms would have earned on past traffic.

    Send the log as a table, with a row for each decision: the arm that was shown, its reward, and
    the probability with which it was chosen. Put the other fields in the query string. This is
    known as off-policy evaluation. Nothing is stored.
    """
    content = await uploads_of(request).submit(
        request, FORMATS, service.replay, time_limit=service.TIME_LIMIT
    )
    return Response(content, media_type=JSON)
