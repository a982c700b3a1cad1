"""What the OpenAPI document needs beyond the routes: problems, and how keys are sent."""

from typing import Any

from app.web.problems import Problem

DESCRIPTION = """
nextarm tells you what to try next: it solves optimal designs, and runs bandit sessions.

Errors are RFC 9457 problem details. If the server has keys, press **Authorize** first.
"""


def complete(document: dict[str, Any]) -> dict[str, Any]:
    components = document.setdefault("components", {})
    components.setdefault("schemas", {})["Problem"] = Problem.model_json_schema()
    components["securitySchemes"] = {
        "bearer": {"type": "http", "scheme": "bearer"},
        "apiKey": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
    }
    # The empty requirement is a server without keys.
    document["security"] = [{"bearer": []}, {"apiKey": []}, {}]
    return document
