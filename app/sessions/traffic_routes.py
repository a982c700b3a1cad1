"""The routes that a backend calls on every page view. The client key may call these."""

from collections.abc import Awaitable
from functools import partial
from typing import Annotated

import orjson
from fastapi import APIRouter, Body, Request, Response
from pydantic import TypeAdapter

from app.comparisons.routes import FORMATS, table_bodies
from app.sessions import history_tables
from app.sessions.schemas import SessionName
from app.sessions.traffic import Traffic
from app.web.json_route import DirectJsonRoute, Handler
from app.web.problems import documented
from app.web.streaming import JSON, PIECE_BYTES, json_list, json_object, stream_json
from app.web.unparsed import query_options
from app.web.uploads import is_table, uploads_of
from bandit.session.history import CheckedHistory, HistorySpec, Recipient
from bandit.session.requests import (
    BatchAnswer,
    BatchRequest,
    DecisionAnswer,
    NextRequest,
    Observations,
    ObservationsAnswer,
)
from solvers.validation import validated

router = APIRouter(
    prefix="/v1/sessions/{name}",
    tags=["traffic"],
    route_class=DirectJsonRoute,
    responses=documented(404, 409, 413, 415, 504),
)

_NAME: TypeAdapter[str] = TypeAdapter(SessionName)
_SETTINGS_BYTES = 200  # a rough size for an arm's settings, which its name repeats


def _traffic(request: Request) -> Traffic:
    traffic: Traffic = request.app.state.traffic
    return traffic


_dumps = partial(orjson.dumps, default=orjson.Fragment, option=orjson.OPT_UTC_Z)


def _json(answer: object) -> Response:
    return Response(_dumps(answer), media_type=JSON)


@router.post("/next", summary="Ask which arm to serve", response_model=DecisionAnswer)
async def next_arm(
    request: Request,
    name: SessionName,
    body: Annotated[
        NextRequest, Body(default_factory=NextRequest, examples=[{"unit": "visitor-7"}])
    ],
) -> Response:
    """Chooses the arm to show one visitor, and returns it with an id for the decision.

    Send the visitor's id as `unit`. Unless the session has `sticky` set to false, they then keep
    their arm, and the request is safe to retry. The decision is stored before it is returned.
    """
    decisions = await _traffic(request).decide(name, [body.ask()])
    return _json(decisions[0])


@router.post("/batch", summary="Ask for many arms at once", response_model=BatchAnswer)
async def batch(
    request: Request,
    name: SessionName,
    body: Annotated[BatchRequest, Body(examples=[{"count": 5}])],
) -> Response:
    """Makes many decisions in one request.

    Give `count` for a number of anonymous decisions, `requests` for a list of visitors, or `slots`
    for several different arms to show one visitor, as in a feed.
    """
    decisions = await _traffic(request).decide(name, body.asks())
    # Each decision repeats its arm's value or settings, so the answer can be huge.
    repeated = (
        len(each.get("value", b"")) + (_SETTINGS_BYTES if "settings" in each else 0)
        for each in decisions
    )
    if sum(repeated) < PIECE_BYTES:
        return _json({"decisions": decisions})
    return await stream_json(json_object([("decisions", json_list(map(_dumps, decisions)))]))


class _JsonOrTableRoute(DirectJsonRoute):
    """The route for observations, which takes a table as well as JSON."""

    def get_route_handler(self) -> Handler:
        as_json = super().get_route_handler()
        return lambda request: _observe_table(request) if is_table(request) else as_json(request)


async def _observe_table(request: Request) -> Response:
    def read(recipient: Recipient) -> Awaitable[CheckedHistory]:
        limit = history_tables.TIME_LIMIT
        return uploads_of(request).submit(
            request, FORMATS, history_tables.read, recipient, time_limit=limit
        )

    name = validated(_NAME.validate_python, request.path_params["name"], "name")
    return _json(await _traffic(request).observe_table(name, read))


async def observations(
    request: Request,
    name: SessionName,
    body: Annotated[Observations, Body(examples=[{"unit": "visitor-7", "reward": 1}])],
) -> Response:
    """Records what happened after a decision, such as a click or a purchase.

    Send one observation or a list, each naming its `decision` or its `unit`. Each gets its own
    status in the answer, but if any is malformed, none is recorded.

    To give a session a head start, send a table of past results as the body instead, with its
    options in the query string.
    """
    return _json(await _traffic(request).observe(name, body if isinstance(body, list) else [body]))


router.add_api_route(
    "/observations",
    observations,
    methods=["POST"],
    summary="Send rewards",
    response_model=ObservationsAnswer,
    route_class_override=_JsonOrTableRoute,
    openapi_extra={
        "requestBody": {
            "content": table_bodies(
                "Past results, with a row for each time that an arm was shown.",
                "arm,reward\na,1\nb,0\n",
            )
        },
        "parameters": [each for each in query_options(HistorySpec) if each["name"] != "table"],
    },
)
