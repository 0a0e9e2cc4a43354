"""What every section of the configuration has in common."""

import ast
import inspect
import os
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, ValidationInfo

from monitor.domain.network import origin_of


def _describe_fields(schema: dict[str, Any], section: type[Any]) -> None:
    """pydantic's `use_attribute_docstrings` would parse the source at every start: a tenth of a short command."""
    for each in (each for each in section.__mro__ if issubclass(each, Section)):
        match ast.parse(inspect.getsource(each)).body:
            case [ast.ClassDef(body=statements)]:
                for pair in pairwise(statements):
                    match pair:
                        case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                            field = schema["properties"].get(section.model_fields[name].alias or name, {})
                            field.setdefault("description", inspect.cleandoc(text))


class Section(BaseModel):
    """A part of the configuration. A docstring under a field becomes its description in the JSON Schema."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,  # the input may be a secret
        json_schema_extra=_describe_fields,
        allow_inf_nan=False,
        defer_build=True,
    )


def _beside_configuration(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / os.path.expanduser(path)  # noqa: PTH111 (pathlib raises for an unknown user)


def _ascii_line(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value().strip()
    if not (text.isascii() and text.isprintable()):
        raise ValueError("must be one line of ASCII text")
    return SecretStr(text)


def _web_address(url: SecretStr) -> SecretStr:
    origin_of(text := url.get_secret_value().strip())
    return SecretStr(text)


ConfigPath = Annotated[Path, AfterValidator(_beside_configuration)]
Share = Annotated[float, Field(ge=0, le=1)]
AsciiSecret = Annotated[SecretStr, AfterValidator(_ascii_line)]
WebAddress = Annotated[SecretStr, AfterValidator(_web_address)]
