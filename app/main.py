"""The application factory."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from app.routes import operations
from app.settings import Settings
from app.web import openapi, problems
from app.web.access import AccessControl
from app.web.telemetry import Telemetry


def create_app(settings: Settings) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            assert stack
            yield

    app = FastAPIOffline(
        title="nextarm",
        version=version("nextarm"),
        description=openapi.DESCRIPTION,
        lifespan=lifespan,
        redoc_url=None,
        static_url="/static/docs",
        # The default asks a validator on the internet for a badge.
        swagger_ui_parameters={"validatorUrl": None},
        redirect_slashes=False,
    )
    app.include_router(operations.router)
    problems.install(app)
    app.add_middleware(AccessControl, settings)
    app.add_middleware(Telemetry)
    generate = app.openapi
    app.openapi = lambda: openapi.complete(generate())  # type: ignore[method-assign]
    return app
