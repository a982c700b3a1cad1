"""Turning exceptions into HTTP error responses (RFC 9457 problem details), all in one place."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Match, Mount

from app import errors
from bandit.errors import BanditError, StateConflict
from solvers.errors import ProblemTooLarge, Question, SolverError, UnclearRoles
from solvers.fields import optional_list
from solvers.validation import describe

MEDIA_TYPE = "application/problem+json"
HUNG_UP = 499  # nginx's status for a client that disconnected

_STATUSES: dict[type[Exception], int] = {
    errors.InvalidRequest: 422,
    errors.TooLarge: 413,
    ProblemTooLarge: 413,
    errors.UnsupportedMediaType: 415,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.Unavailable: 503,
    errors.Uncertain: 504,
    StateConflict: 409,
    BanditError: 422,
    SolverError: 422,
}
_MEANINGS = {
    401: "The key is missing or wrong.",
    403: "The key may not do this, or the request came from another site.",
    404: "No such session, arm or study.",
    409: "The request contradicts what is already stored.",
    413: "The body is past its limit.",
    415: "The route does not read this content type, or the body is compressed.",
    422: "The input is malformed or makes no sense.",
    503: "The server is busy, or its database is unavailable. Retry after `Retry-After` seconds.",
    504: "It is not known whether this was stored, and repeating it could count it twice.",
}


class Problem(BaseModel):
    """An error, as RFC 9457 problem details."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="One sentence that names the field and the cause.")
    questions: list[Question] = optional_list("The columns of a table whose roles must be stated.")


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Return the OpenAPI `responses` that describe a route's errors.

    They cover the given statuses, and 401, 403, 422 and 503, which every route lists.
    """
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {
        status: {"description": _MEANINGS[status], "content": content}
        for status in sorted({401, 403, 422, 503, *statuses})
    }


def problem(
    status: int,
    detail: str,
    headers: Mapping[str, str] | None = None,
    questions: Sequence[Question] = (),
) -> Response:
    """Return an error response with this status and message, as RFC 9457 problem details."""
    title = HTTPStatus(status).phrase
    body = Problem(title=title, status=status, detail=detail, questions=list(questions))
    retry = {"Retry-After": "1"} if status == 503 else {}
    return Response(body.model_dump_json(), status, {**retry, **(headers or {})}, MEDIA_TYPE)


def explain(request: Request, error: Exception) -> tuple[int, str]:
    """Return the HTTP status and the message for an exception of one of the `EXPECTED` kinds."""
    if isinstance(error, RequestValidationError):
        return 422, _describe_request(request, error)
    return next(_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES), str(error)


EXPECTED: tuple[type[Exception], ...] = (RequestValidationError, *_STATUSES)


def install(app: FastAPI) -> None:
    """Register the handlers that turn every exception into an error response."""
    for kind in EXPECTED:
        app.add_exception_handler(kind, refusal)
    app.add_exception_handler(HTTPException, _routing_failure)
    app.add_exception_handler(ClientDisconnect, hung_up)
    app.add_exception_handler(Exception, fault)


def _describe_request(request: Request, error: RequestValidationError) -> str:
    source = error.errors()[0]["loc"][0]
    found = [
        {**item, "loc": item["loc"][1:]} for item in error.errors() if item["loc"][0] == source
    ]
    documents = {"body": error.body, "path": request.path_params, "query": request.query_params}
    return describe(found, documents.get(source), source)


async def refusal(request: Request, error: Exception) -> Response:
    """Return the error response for an exception of one of the `EXPECTED` kinds."""
    is_coded = isinstance(error, errors.UnsupportedCoding)
    headers = {"Accept-Encoding": "identity"} if is_coded else None
    questions = error.questions if isinstance(error, UnclearRoles) else ()
    return problem(*explain(request, error), headers, questions)


async def _routing_failure(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    if error.status_code == 405:
        allowed = _allowed(request)
        detail = f"This route takes {allowed}, and not {request.method}."
        return problem(405, detail, {"Allow": allowed})
    detail = "No such route; /docs lists them." if error.status_code == 404 else error.detail
    return problem(error.status_code, detail, error.headers)


def _allowed(request: Request) -> str:
    """Return the value of the Allow header: the methods of all the routes on the request's path.

    Starlette would name only the first route's. A path with no route is a static file, and allows
    GET and HEAD.
    """
    scope = {"type": "http", "path": request.scope["path"], "headers": []}
    routes = [route for route in request.app.routes if not isinstance(route, Mount)]
    methods = [
        method
        for method in ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
        if any(route.matches({**scope, "method": method})[0] is Match.FULL for route in routes)
    ]
    return ", ".join(methods or ["GET", "HEAD"])


async def hung_up(request: Request, error: Exception) -> Response:
    """Return an empty response for a client that has disconnected, for the log and the metrics."""
    return Response(status_code=HUNG_UP)


async def fault(request: Request, error: Exception) -> Response:
    """Return the 500 response for an unexpected exception, without revealing its cause."""
    return problem(500, "The server failed; its log has the cause.")
