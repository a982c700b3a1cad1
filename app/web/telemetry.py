"""Prometheus metrics for every request, and a log line for each that fails."""

import logging
import time
from functools import cache

from prometheus_client import Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

log = logging.getLogger("nextarm.requests")

_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"})
_UNITS = "/v1/units/"
_DURATION = Histogram(
    "nextarm_request_duration_seconds",
    "Time to answer a request.",
    ["method", "route", "status"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 120),
)
_series = cache(_DURATION.labels)


class Telemetry:
    """ASGI middleware that times each request for Prometheus, and logs each one that fails."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status, cause = time.perf_counter(), 500, b""

        async def note_status(message: Message) -> None:
            nonlocal status, cause
            status = message.get("status", status)
            if status >= 400:
                cause = cause or message.get("body", b"")
            await send(message)

        try:
            await self._app(scope, receive, note_status)
        finally:
            elapsed = time.perf_counter() - started
            # Labels never hold what a client chose, so there are few of them.
            method = scope["method"] if scope["method"] in _METHODS else "other"
            route = getattr(scope.get("route"), "path", "other")
            _series(method, route, status).observe(elapsed)
            if status >= 400:
                log.log(
                    logging.ERROR if status >= 500 else logging.WARNING,
                    "%s %.300r answered %d in %.0f ms: %.600s",
                    method,
                    # A request to forget a unit must not leave its name here.
                    _UNITS if scope["path"].startswith(_UNITS) else scope["path"],
                    status,
                    elapsed * 1000,
                    cause.decode(errors="replace"),
                )
