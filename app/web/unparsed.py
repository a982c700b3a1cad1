"""OpenAPI descriptions for routes that parse their own bodies, which FastAPI cannot describe."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

REQUEST_SCHEMAS: dict[str, Any] = {}
"""The schemas that `describe_request` has referred to, for the OpenAPI document's components."""

_SCALARS = ("string", "integer", "number", "boolean")
BINARY = {"schema": {"type": "string", "format": "binary"}}


def form_of(*files: str) -> dict[str, Any]:
    """Return the OpenAPI description of a multipart form with these file fields."""
    return {"schema": {"type": "object", "properties": dict.fromkeys(files, BINARY["schema"])}}


def csv_of(description: str, example: str = "") -> dict[str, Any]:
    """Return the OpenAPI description of a CSV body."""
    schema = {"type": "string", "description": description}
    return {"schema": schema, "example": example} if example else {"schema": schema}


def describe_request(
    model: type[BaseModel], examples: Mapping[str, Any], other_formats: Mapping[str, Any]
) -> dict[str, Any]:
    """Return a route's `openapi_extra`, with `model` as its JSON body and as query parameters.

    `other_formats` describes the other bodies that the route takes, by media type.
    """
    schema = model.model_json_schema(ref_template="#/components/schemas/{model}")
    REQUEST_SCHEMAS.update(schema.pop("$defs", {}), **{model.__name__: schema})
    json_body = {
        "schema": {"$ref": f"#/components/schemas/{model.__name__}"},
        "examples": {name: {"value": value} for name, value in examples.items()},
    }
    return {
        "requestBody": {
            "required": True,
            "content": {"application/json": json_body, **other_formats},
        },
        "parameters": query_options(model),
    }


def query_options(model: type[BaseModel]) -> list[dict[str, Any]]:
    """Return an OpenAPI query parameter for each of a pydantic model's fields."""
    fields = model.model_json_schema()["properties"]
    return [_option(name, field) for name, field in fields.items()]


def _option(name: str, field: dict[str, Any]) -> dict[str, Any]:
    kind, description = field.get("anyOf", [field])[0], field.get("description", "")
    if kind.get("type") not in _SCALARS:
        kind, description = {"type": "string"}, f"As JSON. {description}"
    # "Try it out" would send a default or an example, which may then clash with the body.
    schema = {key: kind[key] for key in kind.keys() - {"default", "examples", "description"}}
    return {"name": name, "in": "query", "description": description, "schema": schema}
