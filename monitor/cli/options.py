"""The options that commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_CONFIG = Path("monitor.yaml")

_config = typer.Option("--config", envvar="RAG_MONITOR_CONFIG", metavar="FILE", help="The configuration file.")
ConfigFile = Annotated[Path, _config]
OptionalConfigFile = Annotated[Path | None, _config]
TargetName = Annotated[str | None, typer.Option("--target", metavar="NAME", help="Only this target.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
