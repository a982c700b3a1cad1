"""Putting the web application together from its routes, services and middleware."""

import asyncio
import logging
import subprocess
import sys
import time
import warnings
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from importlib.metadata import version

from fastapi import FastAPI
from pydantic.warnings import UnsupportedFieldAttributeWarning
from starlette.types import ASGIApp

from app.comparisons import routes as comparison_routes
from app.designs import routes as design_routes
from app.forms import routes as form_routes
from app.replays import routes as replay_routes
from app.sessions import ofrep_routes, traffic_routes
from app.sessions import routes as session_routes
from app.sessions.planning import Planner
from app.sessions.reports import Reports
from app.sessions.service import Sessions
from app.sessions.traffic import Traffic
from app.sessions.upkeep import sweep_for_ever
from app.settings import ServerSettings
from app.simulations import routes as simulation_routes
from app.store.store import Store
from app.studies import routes as study_routes
from app.studies.service import Studies
from app.web import dashboard, openapi, operations, problems
from app.web.access import AccessControl
from app.web.fast_path import FastPathRouter
from app.web.telemetry import Telemetry
from app.web.uploads import Uploads
from app.workers import Workers
from solvers.design.exact import kernels


def create_app(
    settings: ServerSettings, notice: str = "", clock: Callable[[], float] = time.time
) -> ASGIApp:
    """Open the database, and return the ASGI application.

    The database is opened here, and not when the server starts, so that a failure is one clear line
    with no traceback. `notice` is a line of text for the top of the dashboard. `clock` gives the
    time of what is stored, in seconds since 1970.
    """
    store = Store(settings.database_url.get_secret_value(), clock)
    logging.getLogger("nextarm").info("Sessions are stored in %s", store.location)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(store.close)
            planner = Planner(store)
            stack.push_async_callback(planner.close)
            stack.callback(asyncio.create_task(sweep_for_ever(store)).cancel)
            app.state.workers = workers = Workers(settings.workers, settings.queue)
            stack.push_async_callback(workers.close)
            if settings.preload:
                await workers.warm_up()
                stack.enter_context(compiling_in_background())
            app.state.uploads = Uploads(workers)
            app.state.store = store
            app.state.studies = Studies(store, workers)
            app.state.sessions = Sessions(store)
            app.state.reports = Reports(store, planner)
            app.state.traffic = Traffic(store, planner)
            yield

    # FastAPI causes this warning and silences it, but not for a model that is built on first use.
    warnings.filterwarnings("ignore", category=UnsupportedFieldAttributeWarning)
    app = FastAPI(
        title="nextarm",
        version=version("nextarm"),
        description=openapi.DESCRIPTION,
        openapi_tags=openapi.TAGS,
        lifespan=lifespan,
        redoc_url=None,
        docs_url=None,
        redirect_slashes=False,
        # Looking for an OpenTelemetry provider costs time on every request.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.include_router(traffic_routes.router)
    app.include_router(ofrep_routes.router)
    app.include_router(session_routes.router)
    app.include_router(session_routes.units)
    app.include_router(comparison_routes.router)
    app.include_router(replay_routes.router)
    app.include_router(design_routes.router)
    app.include_router(study_routes.router)
    app.include_router(simulation_routes.router)
    app.include_router(form_routes.router)
    app.include_router(operations.router)
    openapi.install_docs_page(app)
    dashboard.install(app, notice)
    problems.install(app)
    generate = app.openapi
    app.openapi = lambda: openapi.complete(generate())  # type: ignore[method-assign]
    # Around FastAPI and not within it, so that a page view passes none of its layers.
    page_views = [*traffic_routes.router.routes, *ofrep_routes.router.routes]
    return Telemetry(AccessControl(FastPathRouter(app, page_views), settings))


@contextmanager
def compiling_in_background() -> Iterator[None]:
    """Have Numba compile the search for exact designs during the block, unless it already has.

    It runs in a process of its own, as the compiler would delay requests and keep its memory.
    """
    if kernels.is_compiled():
        yield
        return
    with subprocess.Popen([sys.executable, "-P", "-m", kernels.__name__]) as compiler:
        try:
            yield
        finally:
            compiler.kill()
