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
    blocks: list[Json] = [{"type": "header", "text": plain(line(header, MAX_HEADER), MAX_HEADER)}]
    if notice.rehearsal:
        blocks.append(section(markup(f"*{notice.rehearsal}*")))
    blocks.append(section(plain(notice.lead)))
    if notice.rows:
        blocks.append(section(markup(f"```{code(table(notice))}```")))
    if notice.facts:
        blocks.append({"type": "section", "fields": [markup(f"*{label}*\n{text}") for label, text in notice.facts]})
    if notice.notes:
        blocks.append(section(plain("\n".join(f"• {note}" for note in notice.notes))))
    if notice.link:
        blocks.append(section(markup(f"*<{escape(notice.link.text)}|{notice.link.label}>*")))
    if notice.cases:
        blocks += [{"type": "divider"}, section(markup(f"*{notice.cases_heading}*"))]
        blocks += [_case(number, case) for number, case in enumerate(notice.cases, 1)]
    if notice.commands:
        commands = "\n".join(f"{label}: `{code(command)}`" for label, command in notice.commands)
        blocks += [{"type": "divider"}, section(markup(commands))]
    blocks.append({"type": "context", "elements": [plain(notice.footer)]})
    return {
        "text": escape(f"{notice.subject}\n{notice.lead}", 1000),  # shown in the notification
        "mrkdwn": False,
        "unfurl_links": False,
        "unfurl_media": False,
        "blocks": blocks,
    }


def _case(number: int, case: WorstCase) -> Json:
    # Fields fill two columns, so this order puts the two answers side by side.
    details = sorted(case.details, key=lambda detail: detail.label not in ("Before", "Now", "Answer"))
    fields = [plain(f"{label}: {text}", MAX_FIELD) for label, text in details]
    if case.trace:
        fields.append(markup(f"<{escape(case.trace)}|Open the trace>"))
    return section(plain(f"{number}. {case.question} [{case.id}]")) | {"fields": fields}


def section(text: Json) -> Json:
    return {"type": "section", "text": text}


def plain(text: str, limit: int = MAX_SECTION) -> Json:
    return {"type": "plain_text", "text": escape(text, limit), "emoji": False}


def markup(text: str) -> Json:
    """Only for our own words, and for what `code` has made safe."""
    return {"type": "mrkdwn", "text": text, "verbatim": True}


def code(text: str) -> str:
    return escape(text.replace("`", "\u02cb"), MAX_SECTION // 2)


def escape(text: str, limit: int = MAX_SECTION - 100) -> str:
    """Escaping lengthens text, so the limit is applied after it, and never inside an entity."""
    escaped = html.escape(text, quote=False)
    if len(escaped.encode()) <= limit:
        return escaped
    return re.sub(r"&[a-z]*$", "", escaped.encode()[: limit - 3].decode(errors="ignore")) + "…"
