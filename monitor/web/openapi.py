"""The OpenAPI document, with each route's return type as the schema of its reply."""

from collections.abc import Callable
from typing import Any

from fastapi import FastAPI
from fastapi.routing import APIRoute, iter_route_contexts
from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from typing_extensions import is_typeddict

from monitor.domain.text import Document


class DocumentRoute(APIRoute):
    """Sends a document as it is. FastAPI would hold a validator for each return type, and run it on every reply."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        if _shape(endpoint):
            options["response_model"] = Document
        super().__init__(path, endpoint, **options)


class _AsSent(GenerateJsonSchema):
    def field_is_required(self, field: Any, total: bool) -> bool:
        """`asdict` writes the fields that have defaults too."""
        return field["type"] == "dataclass-field" or super().field_is_required(field, total)


def openapi_document(app: FastAPI) -> Document:
    """Built when it is first asked for."""
    if app.openapi_schema:
        return app.openapi_schema
    shapes = {route.name: _shape(route.endpoint) for route in iter_route_contexts(app.routes) if _shape(route.endpoint)}
    schemas, shared = TypeAdapter.json_schemas(
        [(name, "serialization", TypeAdapter(shape)) for name, shape in shapes.items()],
        ref_template="#/components/schemas/{model}",
        schema_generator=_AsSent,
    )
    document = FastAPI.openapi(app)
    document["components"]["schemas"] |= shared["$defs"]
    for methods in document["paths"].values():
        for operation in methods.values():
            if schema := schemas.get((operation["operationId"], "serialization")):
                success = operation["responses"][min(operation["responses"])]
                success["content"]["application/json"]["schema"] = schema
    return document


def _shape(endpoint: object) -> Any:
    returned = getattr(endpoint, "__annotations__", {}).get("return")
    return returned if is_typeddict(returned) else None
