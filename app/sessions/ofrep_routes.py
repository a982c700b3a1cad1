"""OpenFeature's remote evaluation protocol: a session is a flag, and its arms the variants."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Request, Response

from app.errors import InvalidRequest, MalformedJson, NotFound, Unavailable
from app.sessions.ofrep_schemas import (
    BulkFailure,
    ErrorCode,
    Flag,
    FlagFailure,
    FlagMetadata,
    FlagRequest,
)
from app.sessions.paths import SessionName
from app.sessions.traffic import Traffic
from app.web import problems
from app.web.json_route import DirectJsonRoute, Handler
from bandit.session.session import Ask


class _NoTargetingKey(InvalidRequest):
    pass


_CODES: dict[type[Exception], ErrorCode] = {
    NotFound: "FLAG_NOT_FOUND",
    MalformedJson: "PARSE_ERROR",
    _NoTargetingKey: "TARGETING_KEY_MISSING",
}


class _OfrepRoute(DirectJsonRoute):
    """Refuses in the protocol's shape, since providers cannot read problem details."""

    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()

        async def handle_or_refuse(request: Request) -> Response:
            try:
                return await handle(request)
            except Unavailable:
                raise
            except problems.EXPECTED as error:
                failure = FlagFailure(
                    key=request.path_params["name"],
                    errorCode=_CODES.get(type(error), "INVALID_CONTEXT"),
                    errorDetails=problems.explain(request, error)[1],
                )
                status = 404 if isinstance(error, NotFound) else 400
                return Response(failure.model_dump_json(), status, media_type="application/json")

        return handle_or_refuse


router = APIRouter(
    prefix="/ofrep/v1/evaluate/flags", tags=["openfeature"], responses=problems.documented()
)
_FAILURES: dict[int | str, dict[str, Any]] = {
    400: {"model": FlagFailure, "description": "The body or its context cannot be used."},
    404: {"model": FlagFailure, "description": "No such session."},
}


async def evaluate_flag(
    request: Request,
    name: SessionName,
    body: Annotated[
        FlagRequest,
        Body(default_factory=FlagRequest, examples=[{"context": {"targetingKey": "visitor-7"}}]),
    ],
) -> Response:
    """The same as `next`, with `targetingKey` as the unit. Send rewards by that unit."""
    asked = body.context
    if not (asked and asked.targetingKey):
        raise _NoTargetingKey("context.targetingKey: it is needed, since rewards come by unit.")
    traffic: Traffic = request.app.state.traffic
    ask = Ask(1, asked.targetingKey, asked.context, asked.eligible, asked.model_extra, True)
    (made,) = await traffic.decide(name, [ask])
    flag = Flag(
        key=name,
        value=made.get("value", made.get("settings", made["arm"])),
        variant=made["arm"],
        reason="SPLIT" if made["decision"] else "DEFAULT",
        metadata=FlagMetadata(decision=made["decision"], probability=made.get("probability")),
    )
    return Response(flag.model_dump_json(), media_type="application/json")


router.add_api_route(
    "/{name}",
    evaluate_flag,
    methods=["POST"],
    summary="Evaluate a session as a flag",
    response_model=Flag,
    responses=_FAILURES,
    route_class_override=_OfrepRoute,
)


@router.post("", status_code=400, include_in_schema=False)
async def refuse_bulk_evaluation() -> BulkFailure:
    return BulkFailure(
        errorCode="GENERAL",
        errorDetails="A prefetch is not an exposure, so there is no bulk evaluation: "
        "evaluate one flag at a time, with a server-side provider.",
    )
