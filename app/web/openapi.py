"""The parts of the OpenAPI document that no route supplies, and the page at `/docs`."""

from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.staticfiles import StaticFiles

from app.web.problems import Problem
from app.web.unparsed import REQUEST_SCHEMAS

DESCRIPTION = """
nextarm tells you what to try next. It plans and analyses experiments, and runs A/B tests and
bandits on live traffic.

- An **arm** is one of the options that you are choosing among, such as a headline or a recipe.
- A **reward** is the result that you want to improve, such as a click, a sale or a yield.
- A **design** says which runs of an experiment to make, so as to learn the most from them. A
  **study** stores a design together with its results.
- A **session** is a live test. Each time that it picks an arm is a **decision**, and the visitor
  or account that the arm is for is a **unit**.

Errors are RFC 9457 problem details. If the server has keys, press **Authorize** first.
"""
TAGS = [
    {"name": "designs", "description": "Plan an experiment, score a plan, and analyse results."},
    {"name": "studies", "description": "Store an experiment's plan, and add results as they come."},
    {
        "name": "sessions",
        "description": "Set up an A/B test or a bandit, and read its results. Create the example "
        "session first: the other examples use it.",
    },
    {
        "name": "traffic",
        "description": "What your backend calls for each visitor. The client key is enough.",
    },
    {
        "name": "openfeature",
        "description": "Use a session as a feature flag, from an OpenFeature SDK.",
    },
    {"name": "simulations", "description": "Try ways of splitting traffic on made-up visitors."},
    {
        "name": "forms",
        "description": "The choices that a form, such as the dashboard's, can offer.",
    },
    {"name": "operations", "description": "Monitor the server."},
]
_BAD_HEAD = "The request is not HTTP, or its URL and headers are too long."
_REFUSALS = {
    "text/plain": {"schema": {"type": "string"}},
    "application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}},
}


def complete(document: dict[str, Any]) -> dict[str, Any]:
    """Add the error and request schemas, and the ways to send a key, to an OpenAPI document."""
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
    """Serve Swagger UI at `/docs`, from files that come with the server.

    Its addresses are relative, so that a proxy may serve it under any path.
    """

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
