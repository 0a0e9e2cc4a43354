"""Commands that are listed at once and imported only when chosen, so that `rag-monitor --help` is quick."""

from inspect import getdoc
from pkgutil import resolve_name
from typing import Any

import typer
from typer.core import TyperCommand

from monitor.cli.terminal import Command


class LazyCommand(TyperCommand):
    """Stands in the list for the command that its callback returns."""

    def make_context(self, *args: Any, **kwargs: Any) -> Any:
        assert self.callback
        return self.callback().make_context(*args, **kwargs)


def add_command(group: typer.Typer, name: str, function: str, summary: str) -> None:
    """`function` is `module:name` in this folder. Its docstring follows the summary in the command's own help."""

    @group.command(name, cls=LazyCommand, help=summary)
    def load() -> Any:
        callback = resolve_name(f"monitor.cli.{function}")
        alone = typer.Typer(add_completion=False, rich_markup_mode=None)
        alone.command(name, cls=Command, help=f"{summary}\n\n{getdoc(callback) or ''}")(callback)
        return typer.main.get_command(alone)
