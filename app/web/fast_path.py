"""A fast path around FastAPI, for the routes that are called on every page view."""

from collections.abc import Sequence

from fastapi import FastAPI, Request
from starlette.requests import ClientDisconnect
from starlette.routing import BaseRoute
from starlette.types import Receive, Scope, Send

from app.web import problems
from app.web.json_route import DirectJsonRoute


class FastPathRouter:
    """ASGI middleware that sends a POST to one of the given routes straight to its handler.

    FastAPI's own middleware and routing cost as much as a stored decision does. Any request that
    does not match exactly goes on to FastAPI, which has these routes too.
    """

    def __init__(self, app: FastAPI, routes: Sequence[BaseRoute]) -> None:
        self._app = app
        self._routes = [
            (route, route.get_route_handler())
            for route in routes
            if isinstance(route, DirectJsonRoute)
        ]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") == "POST":
            for route, handle in self._routes:
                if match := route.path_regex.match(scope["path"]):
                    scope["route"], scope["path_params"] = route, match.groupdict()
                    scope["app"], request = self._app, Request(scope, receive)
                    try:
                        response = await handle(request)
                    except problems.EXPECTED as error:
                        response = await problems.refusal(request, error)
                    except ClientDisconnect as error:
                        response = await problems.hung_up(request, error)
                    except Exception as error:
                        await (await problems.fault(request, error))(scope, receive, send)
                        raise
                    await response(scope, receive, send)
                    return
        await self._app(scope, receive, send)
