"""The routes that a backend calls on every page view. The client key may call these."""

from functools import partial
from typing import Annotated

import orjson
from fastapi import APIRouter, Body, Request, Response

from app.sessions.paths import SessionName
from app.sessions.schemas import (
    BatchAnswer,
    BatchRequest,
    DecisionAnswer,
    NextRequest,
    Observations,
    ObservationsAnswer,
)
from app.sessions.traffic import Traffic
from app.web.json_route import DirectJsonRoute
from app.web.pieces import JSON, PIECE_BYTES, json_list, json_object, response_from
from app.web.problems import documented

router = APIRouter(
    prefix="/v1/sessions/{name}",
    tags=["traffic"],
    route_class=DirectJsonRoute,
    responses=documented(404, 409, 413, 415, 504),
)

_SETTINGS = 200  # bytes, about: an arm's name holds them too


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
    """The decision is stored before it is sent. With a `unit`, a retry is safe."""
    decisions = await _traffic(request).decide(name, [body.ask(unit=body.unit)])
    return _json(decisions[0])


@router.post("/batch", summary="Ask for many arms at once", response_model=BatchAnswer)
async def batch(
    request: Request,
    name: SessionName,
    body: Annotated[BatchRequest, Body(examples=[{"count": 5}])],
) -> Response:
    decisions = await _traffic(request).decide(name, body.asks())
    # Each decision repeats its arm's value or settings, so the answer can be huge.
    repeated = (
        len(each.get("value", b"")) + _SETTINGS * ("settings" in each) for each in decisions
    )
    if sum(repeated) < PIECE_BYTES:
        return _json({"decisions": decisions})
    return await response_from(json_object([("decisions", json_list(map(_dumps, decisions)))]))


@router.post("/observations", summary="Send rewards", response_model=ObservationsAnswer)
async def observations(
    request: Request,
    name: SessionName,
    body: Annotated[Observations, Body(examples=[{"unit": "visitor-7", "reward": 1}])],
) -> Response:
    """One observation or a list. Each gets its own status; a malformed one refuses them all."""
    return _json(await _traffic(request).observe(name, body if isinstance(body, list) else [body]))
