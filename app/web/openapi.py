"""What the OpenAPI document needs beyond the routes: problems, and how keys are sent."""

from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.staticfiles import StaticFiles

from app.web.problems import Problem
from app.web.unparsed import REQUEST_SCHEMAS

DESCRIPTION = """
nextarm tells you what to try next: it solves optimal designs, and runs bandit sessions.

Errors are RFC 9457 problem details. If the server has keys, press **Authorize** first.
"""
TAGS = [
    {"name": "designs", "description": "Plan an experiment, score a plan, and analyse results."},
    {"name": "studies", "description": "A stored plan, with its runs and their results."},
    {"name": "sessions", "description": "Run a bandit. Create the example session first."},
    {"name": "traffic", "description": "What a backend calls. The client key is enough."},
    {"name": "openfeature", "description": "A session as a flag, for OpenFeature SDKs."},
    {"name": "simulations", "description": "Compare policies before you launch."},
    {"name": "forms", "description": "What a form can offer."},
    {"name": "operations", "description": "Health and metrics."},
]
_BAD_HEAD = "The request is not HTTP, or its URL and headers are too long."
_REFUSALS = {
    "text/plain": {"schema": {"type": "string"}},
    "application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}},
}


def complete(document: dict[str, Any]) -> dict[str, Any]:
    components = document.setdefault("components", {})
    components.setdefault("schemas", {})["Problem"] = Problem.model_json_schema()
    components["schemas"] |= REQUEST_SCHEMAS
    components["securitySchemes"] = {
        "bearer": {"type": "http", "scheme": "bearer"},
        "apiKey": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
    }
    for operations in document["paths"].values():
        for operation in operations.values():
            refusal = operation["responses"].setdefault("400", {"description": _BAD_HEAD})
            refusal["content"] = refusal.get("content", {}) | _REFUSALS
    # Beside this document, wherever a proxy has put it.
    document["servers"] = [{"url": "."}]
    # The empty requirement is a server without keys.
    document["security"] = [{"bearer": []}, {"apiKey": []}, {}]
    return document


def install_docs_page(app: FastAPI) -> None:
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
