"""What every section of the configuration has in common."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo


class Section(BaseModel):
    """A part of the configuration. A docstring under a field becomes its description in the JSON Schema."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,  # the input may be a secret
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        defer_build=True,
    )


def _beside_configuration(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / path.expanduser()


ConfigPath = Annotated[Path, AfterValidator(_beside_configuration)]
Share = Annotated[float, Field(ge=0, le=1)]
