"""`/docs`. Its addresses are relative, so that a proxy may serve it under any path."""

from fastapi import FastAPI, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.staticfiles import StaticFiles


def install(app: FastAPI) -> None:
    async def page(request: Request) -> Response:
        return get_swagger_ui_html(
            openapi_url="openapi.json",
            title="nextarm: the API",
            swagger_js_url="static/docs/swagger-ui-bundle.js",
            swagger_css_url="static/docs/swagger-ui.css",
            swagger_favicon_url="static/icon.svg",
            # The default asks a validator on the internet for a badge.
            swagger_ui_parameters={"validatorUrl": None},
        )

    app.add_route("/docs", page, include_in_schema=False)
    app.mount("/static/docs", StaticFiles(packages=[("fastapi_offline", "static")]))
