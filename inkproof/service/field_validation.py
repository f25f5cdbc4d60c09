"""Rejecting unknown and repeated request fields, which FastAPI ignores."""

from typing import Any, get_origin

from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request

from inkproof import BadInputError


async def reject_unused_fields(request: Request) -> None:
    route = request.scope["route"].dependant
    _validate_fields(request.query_params, route.query_params, "query parameter")
    if route.body_params:
        _validate_fields(await request.form(), route.body_params, "field")


def _validate_fields(fields: ImmutableMultiDict[str, Any], expected: list[Any], kind: str) -> None:
    is_list = {field.alias: get_origin(field.field_info.annotation) is list for field in expected}
    for name in fields:
        if name not in is_list:
            allowed = ", ".join(f"`{alias}`" for alias in is_list) or "none"
            raise BadInputError(
                f"There is no {kind} `{name[:100]}` here. This route takes {allowed}."
            )
        if len(fields.getlist(name)) > 1 and not is_list[name]:
            raise BadInputError(f"`{name}` is given twice, and takes one value.")
