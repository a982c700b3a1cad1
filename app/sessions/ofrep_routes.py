"""The OpenFeature Remote Evaluation Protocol (OFREP), in which a session is a feature flag.

The session's arms are the flag's variants. The models use the protocol's own field names.
"""

import sys
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Request, Response
from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import from_json

from app.errors import InvalidRequest, MalformedJson, NotFound, Unavailable
from app.sessions.schemas import SessionName
from app.sessions.traffic import Traffic
from app.web import problems
from app.web.json_route import DirectJsonRoute, Handler
from bandit.session.observation import MAX_TEXT
from bandit.session.requests import Audience
from bandit.session.session import Ask, Session
from solvers.fields import optional
from solvers.validation import validated


class EvaluationContext(BaseModel):
    """What an OpenFeature SDK knows about the visitor.

    Properties that match the session's `attributes` are used, and unknown ones are ignored.
    """

    model_config = ConfigDict(extra="allow")

    targetingKey: str | None = Field(
        None, max_length=MAX_TEXT, description="The visitor's id, which is the session's `unit`."
    )
    # Every flag gets the same context, in which these names may mean something else.
    context: Any = Field(
        None, description="Numbers that describe the visitor, for a session with `context_size`."
    )
    eligible: Any = Field(None, description="If it is a list: serve only one of these arms.")


class FlagRequest(BaseModel):
    """A request to evaluate a flag for one visitor."""

    context: EvaluationContext | None = None


class FlagMetadata(BaseModel):
    """The decision behind a flag's value.

    It is empty for a visitor outside the test's `traffic`.
    """

    decision: str | None = optional("The id to send the reward to.")
    probability: float | None = optional("The chance with which the arm was chosen.")


class Flag(BaseModel):
    """A flag's value for one visitor. `variant` is the name of the arm that was chosen."""

    key: str
    value: Any = optional(
        "The arm's entry in `values`; or else its settings, or its name. A null is left out, "
        "which tells the provider to use the default in your code."
    )
    variant: str
    reason: Literal["SPLIT", "STATIC"]
    metadata: FlagMetadata


ErrorCode = Literal[
    "PARSE_ERROR", "TARGETING_KEY_MISSING", "INVALID_CONTEXT", "FLAG_NOT_FOUND", "GENERAL"
]


class FlagFailure(BaseModel):
    """The reason that a flag could not be evaluated, in OpenFeature's format."""

    key: str
    errorCode: ErrorCode
    errorDetails: str


class BulkFailure(BaseModel):
    """The refusal of a request to evaluate all flags at once, in OpenFeature's format."""

    errorCode: ErrorCode
    errorDetails: str


class _NoTargetingKey(InvalidRequest):
    """The request does not say which visitor the flag is for."""


class _MixedValues(InvalidRequest):
    """The session's arms have values of different types, which one flag cannot serve."""


# A caller asks for one of these types, and its provider swaps any other for the fallback.
_FLAG_TYPES: dict[type, str] = {
    bool: "booleans",
    str: "text",
    int: "numbers",
    float: "numbers",
    dict: "objects",
    list: "objects",
}
_CODES: dict[type[Exception], ErrorCode] = {
    NotFound: "FLAG_NOT_FOUND",
    MalformedJson: "PARSE_ERROR",
    _NoTargetingKey: "TARGETING_KEY_MISSING",
    _MixedValues: "GENERAL",
}


class _OfrepRoute(DirectJsonRoute):
    """A route that gives errors in OpenFeature's format, which is all that providers can read."""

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
    """Chooses an arm for a visitor, as `next` does, and returns it as a feature flag's value.

    `targetingKey` is the visitor's id. Send their rewards to `observations`, with that id as
    `unit`.
    """
    asked = body.context
    if not (asked and asked.targetingKey):
        raise _NoTargetingKey("context.targetingKey: it is needed, since rewards come by unit.")
    traffic: Traffic = request.app.state.traffic
    eligible = asked.eligible if isinstance(asked.eligible, list) else None
    ask = Ask(
        1, asked.targetingKey, None, _checked(eligible=eligible).eligible, asked.model_extra, True
    )
    has_floats = False

    def adapt(session: Session) -> None:
        nonlocal has_floats
        if session.spec.context_size:
            ask.context = _checked(context=asked.context).context
        if payloads := session.experiment.payloads:
            _check_one_type(samples := payloads.samples(session.experiment.arms.live))
            has_floats = float in samples

    (made,) = await traffic.decide(name, [ask], adapt)
    value = from_json(made["value"]) if "value" in made else made.get("settings", made["arm"])
    flag = Flag(
        key=name,
        value=float(value) if has_floats and type(value) is int else value,
        variant=made["arm"],
        reason="SPLIT" if made["decision"] else "STATIC",
        metadata=FlagMetadata(decision=made["decision"], probability=made.get("probability")),
    )
    return Response(flag.model_dump_json(), media_type="application/json")


def _checked(**properties: object) -> Audience:
    audience: Audience = validated(Audience.model_validate, properties)
    return audience


def _check_one_type(samples: dict[type, Any]) -> None:
    """Refuse to serve a session as a feature flag if its arms' values differ in type.

    An OpenFeature client replaces a value of the wrong type by its own default, so the visitor
    would not see the arm that was logged.
    """
    found = sorted({_FLAG_TYPES[each] for each in samples if each in _FLAG_TYPES})
    if float in samples and abs(samples.get(int, 0)) > sys.float_info.max:
        found = ["floats", "an integer that no float can hold"]
    if len(found) > 1:
        raise _MixedValues(
            f"values: a flag has one type, but this session's are {' and '.join(found)}."
        )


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
    """Refuse to evaluate all flags at once, which would log arms that no visitor saw."""
    return BulkFailure(
        errorCode="GENERAL",
        errorDetails="A prefetch is not an exposure, so there is no bulk evaluation: "
        "evaluate one flag at a time, with a server-side provider.",
    )
