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
MetricList = Annotated[
    str | None, typer.Option("--metrics", metavar="A,B", help="Only these metrics. Nothing else runs or loads.")
]
MinPassRates = Annotated[
    list[str] | None,
    typer.Option(
        "--min-pass-rate",
        metavar="[METRIC=]SHARE",
        help="Exit 1 if fewer cases pass, such as 0.9 for correctness, or faithfulness=0.95. May be repeated.",
    ),
]
ColumnOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="FIELD=NAME",
        help="Read FIELD from the column or dotted path NAME; with no NAME, leave it unread. May be repeated.",
    ),
]
