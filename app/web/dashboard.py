"""The dashboard's files. They hold no data: the page calls the API like any other client."""

import html
from pathlib import Path
from string import Template

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

_FOLDER = Path(__file__).parents[1] / "static"
_CHART_LIBRARY = "plotly.min.js"
# The hash is that of no text: plotly.js adds an empty <style> and fills it through the CSSOM.
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self'; "
    "style-src 'self' 'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    # Browsers ask again each time, so that an upgrade never mixes old modules with new ones.
    "Cache-Control": "no-cache",
}


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response


def install(app: FastAPI, notice: str) -> None:
    """Add the routes that serve the dashboard, with `notice` at the top of every page.

    Call this after any other mount under /static, which this one would hide.
    """
    template = Template((_FOLDER / "index.html").read_text(encoding="utf-8"))
    page = template.substitute(notice=html.escape(notice))
    plotly_files = _Files(packages=[("plotly", "package_data")])

    async def index(request: Request) -> Response:
        return HTMLResponse(page, headers=_HEADERS)

    async def chart_library(request: Request) -> Response:
        return await plotly_files.get_response(_CHART_LIBRARY, request.scope)

    app.add_route("/", index, include_in_schema=False)
    app.add_route(f"/static/{_CHART_LIBRARY}", chart_library, include_in_schema=False)
    app.mount("/static", _Files(directory=_FOLDER))
