"""Logs on standard error: plain on a terminal, JSON Lines for a collector. Each line names its run."""

import json
import logging
import os
import sys
from datetime import UTC, datetime

from monitor.domain.errors import InputError
from monitor.run.log_context import run_context


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(
            {
                "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
                "level": record.levelname.lower(),
                "logger": record.name,
                "message": super().format(record),
                **run_context.get(),
            }
        )


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        run = run_context.get()
        where = f"{run['target']}, run {run['run_id']}: " if run else ""
        # Messages can quote what an endpoint sent, escape sequences included.
        text = "".join(each if each.isprintable() or each == "\n" else " " for each in super().format(record))
        return f"{self.formatTime(record, '%H:%M:%S')} {record.levelname.lower()}: {where}{text}"


def configure(*, daemon: bool) -> None:
    """The daemon tells of its work, as JSON unless on a terminal; other commands only warn."""
    style = os.environ.get("RAG_MONITOR_LOG_FORMAT") or ("json" if daemon and not sys.stderr.isatty() else "text")
    level = (os.environ.get("RAG_MONITOR_LOG_LEVEL") or ("info" if daemon else "warning")).upper()
    if style not in ("json", "text") or level not in logging.getLevelNamesMapping():
        raise InputError(
            "RAG_MONITOR_LOG_FORMAT is json or text; RAG_MONITOR_LOG_LEVEL is debug, info, warning or error."
        )
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if style == "json" else _Plain())
    # Libraries stay at WARNING whatever the level: httpx would log each URL, and a webhook's URL is its credential.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("monitor").setLevel(level)
