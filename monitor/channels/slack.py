"""Slack, through an incoming webhook, in Block Kit."""

import html
import re

from monitor.channels.plain import table
from monitor.channels.transport import Json, fit
from monitor.channels.wording import Notice, WorstCase, line
from monitor.domain.alerts import Message

MAX_HEADER, MAX_FIELD, MAX_SECTION = 150, 2000, 3000
MAX_BYTES = 12_000  # undocumented: messages are refused from about 13,000 characters

_SIGNS = {"critical": "🔴", "warning": "🟠", "info": "🔵", "good": "✅", "rehearsal": "🧪"}


def slack_payload(message: Message) -> Json:
    return fit(message, _layout, MAX_BYTES)


def _layout(notice: Notice) -> Json:
    header = f"{_SIGNS[notice.tone]} {notice.state} · {notice.title}"
    blocks: list[Json] = [{"type": "header", "text": _plain(line(header, MAX_HEADER), MAX_HEADER)}]
    if notice.rehearsal:
        blocks.append(_section(_markup(f"*{notice.rehearsal}*")))
    blocks.append(_section(_plain(notice.lead)))
    if notice.rows:
        blocks.append(_section(_markup(f"```{_code(table(notice))}```")))
    if notice.facts:
        blocks.append({"type": "section", "fields": [_markup(f"*{label}*\n{text}") for label, text in notice.facts]})
    if notice.notes:
        blocks.append(_section(_plain("\n".join(f"• {note}" for note in notice.notes))))
    if notice.link:
        blocks.append(_section(_markup(f"*<{_escape(notice.link.text)}|{notice.link.label}>*")))
    if notice.cases:
        blocks += [{"type": "divider"}, _section(_markup(f"*{notice.cases_heading}*"))]
        blocks += [_case(number, case) for number, case in enumerate(notice.cases, 1)]
    if notice.commands:
        commands = "\n".join(f"{label}: `{_code(command)}`" for label, command in notice.commands)
        blocks += [{"type": "divider"}, _section(_markup(commands))]
    blocks.append({"type": "context", "elements": [_plain(notice.footer)]})
    return {
        "text": _escape(f"{notice.subject}\n{notice.lead}", 1000),  # shown in the notification
        "mrkdwn": False,
        "unfurl_links": False,
        "unfurl_media": False,
        "blocks": blocks,
    }


def _case(number: int, case: WorstCase) -> Json:
    # Fields fill two columns, so this order puts the two answers side by side.
    details = sorted(case.details, key=lambda detail: detail.label not in ("Before", "Now"))
    fields = [_plain(f"{label}: {text}", MAX_FIELD) for label, text in details]
    return _section(_plain(f"{number}. {case.question} [{case.id}]")) | {"fields": fields}


def _section(text: Json) -> Json:
    return {"type": "section", "text": text}


def _plain(text: str, limit: int = MAX_SECTION) -> Json:
    return {"type": "plain_text", "text": _escape(text, limit), "emoji": False}


def _markup(text: str) -> Json:
    """Only for our own words, and for what `_code` has made safe."""
    return {"type": "mrkdwn", "text": text, "verbatim": True}


def _code(text: str) -> str:
    return _escape(text.replace("`", "\u02cb"), MAX_SECTION // 2)


def _escape(text: str, limit: int = MAX_SECTION - 100) -> str:
    """Escaping lengthens text, so the limit is applied after it, and never inside an entity."""
    escaped = html.escape(text, quote=False)
    if len(escaped.encode()) <= limit:
        return escaped
    return re.sub(r"&[a-z]*$", "", escaped.encode()[: limit - 3].decode(errors="ignore")) + "…"
