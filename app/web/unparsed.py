"""OpenAPI for routes that read their own bodies, of which FastAPI knows nothing."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

REQUEST_SCHEMAS: dict[str, Any] = {}
"""What the requests described here refer to. It belongs among the document's components."""

_SCALARS = ("string", "integer", "number", "boolean")
BINARY = {"schema": {"type": "string", "format": "binary"}}


def form_of(*files: str) -> dict[str, Any]:
    return {"schema": {"type": "object", "properties": dict.fromkeys(files, BINARY["schema"])}}


def csv_of(description: str, example: str = "") -> dict[str, Any]:
    schema = {"type": "string", "description": description}
    return {"schema": schema, "example": example} if example else {"schema": schema}


def describe_request(
    model: type[BaseModel], examples: Mapping[str, Any], other_formats: Mapping[str, Any]
) -> dict[str, Any]:
    """A route's `openapi_extra`: `model` as the JSON body, and each field as a query option."""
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
    """Describe each of a model's fields as an option in the query."""
    fields = model.model_json_schema()["properties"]
    return [_option(name, field) for name, field in fields.items()]


def _option(name: str, field: dict[str, Any]) -> dict[str, Any]:
    kind, description = field.get("anyOf", [field])[0], field.get("description", "")
    if kind.get("type") not in _SCALARS:
        kind, description = {"type": "string"}, f"As JSON. {description}"
    # "Try it out" would send a default or an example, which may then clash with the body.
    schema = {key: kind[key] for key in kind.keys() - {"default", "examples", "description"}}
    return {"name": name, "in": "query", "description": description, "schema": schema}
