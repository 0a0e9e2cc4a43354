"""`check`: getting the configuration right."""

import sys
from dataclasses import asdict
from typing import Annotated

import typer
from rich.text import Text

from monitor.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile, TargetName
from monitor.cli.terminal import out, plain, print_json, run_until_stopped
from monitor.config.load import load_config
from monitor.run.preflight import PartReport, preflight

_STYLES = {"ok": "green", "warning": "yellow", "invalid": "bold red", "failed": "bold red"}


def check(
    config_file: ConfigFile = DEFAULT_CONFIG,
    target: TargetName = None,
    send_test_alert: Annotated[
        bool, typer.Option("--send-test-alert", help="Send a message, marked as a test, to every channel.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """The parts are the configuration, eval sets, endpoints, judge, database and channels."""
    config = load_config(config_file)

    async def gather() -> list[PartReport]:
        results = []
        async for result in preflight(config, config.select(target), send_test_alert=send_test_alert):
            results.append(result)
            if not as_json:
                part = plain(f"{f'{result.target}: ' if result.target else ''}{result.part}  ", style="bold")
                line = Text.assemble((f"{result.status:8}", _STYLES[result.status]), part, plain(result.detail))
                out.print(line, soft_wrap=True)
        return results

    results = run_until_stopped(gather())
    statuses = {result.status for result in results}
    exit_status = 2 if "invalid" in statuses else 3 if "failed" in statuses else 0
    if as_json:
        print_json({"ok": not exit_status, "checks": [asdict(result) for result in results]})
    sys.exit(exit_status)
