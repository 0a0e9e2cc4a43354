"""Microsoft Teams, through a Workflows webhook, as an Adaptive Card."""

from monitor.channels.transport import Json, fit
from monitor.channels.wording import Labelled, MetricRow, Notice
from monitor.domain.alerts import Message

MAX_BYTES = 20_000  # Teams takes 28 KB, which includes what it adds to the card

_COLOURS = {"critical": "attention", "warning": "warning", "info": "accent", "good": "good", "rehearsal": "accent"}


def teams_payload(message: Message) -> Json:
    return fit(message, _layout, MAX_BYTES)


def _layout(notice: Notice) -> Json:
    state = _run(f"{notice.state} · ", weight="bolder", size="large", color=_COLOURS[notice.tone])
    body = [_paragraph(state, _run(notice.title, weight="bolder", size="large"))]
    if notice.rehearsal:
        body.append(_paragraph(_run(notice.rehearsal, weight="bolder")))
    body.append(_paragraph(_run(notice.lead)))
    if notice.rows:
        body += [_row(notice.columns, weight="bolder"), *(_row(row) | {"spacing": "small"} for row in notice.rows)]
    if notice.rows_left_out:
        body.append(_paragraph(_run(notice.rows_left_out, isSubtle=True)))
    body += map(_labelled, notice.facts)
    body += (_paragraph(_run(f"• {note}"), spacing="small") for note in notice.notes)
    if notice.cases:
        body.append(_paragraph(_run(notice.cases_heading, weight="bolder", size="medium"), separator=True))
    for case in notice.cases:
        body.append(_paragraph(_run(case.question, weight="bolder"), _run(f" [{case.id}]", isSubtle=True)))
        body += map(_labelled, case.details)
        if case.trace:
            opens = {"type": "Action.OpenUrl", "url": case.trace}
            body.append(_paragraph(_run("Open the trace", selectAction=opens), spacing="small"))
    body += (_paragraph(_run(f"{label}: "), _run(text, fontType="monospace")) for label, text in notice.commands)
    body.append(_paragraph(_run(notice.footer, size="small", isSubtle=True), separator=True))
    card: Json = {"type": "AdaptiveCard", "version": "1.4", "msteams": {"width": "Full"}, "body": body}
    if notice.link:
        card["actions"] = [{"type": "Action.OpenUrl", "title": notice.link.label, "url": notice.link.text}]
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return {"type": "message", "attachments": [attachment]}


def _row(row: MetricRow, **style: object) -> Json:
    name = f"{row.metric} in {row.slice}" if row.slice else row.metric
    cells = [("stretch", name), ("70px", row.today), ("70px", row.expected), ("70px", row.change)]
    columns = [{"type": "Column", "width": width, "items": [_paragraph(_run(text, **style))]} for width, text in cells]
    return {"type": "ColumnSet", "columns": columns}


def _labelled(item: Labelled) -> Json:
    return _paragraph(_run(f"{item.label}: ", isSubtle=True), _run(item.text), spacing="small")


def _paragraph(*runs: Json, **style: object) -> Json:
    return {"type": "RichTextBlock", "inlines": list(runs), **style}


def _run(text: str, **style: object) -> Json:
    """A TextRun reads no Markdown, unlike a TextBlock or a FactSet. It does expand {{DATE(...)}}, hence the break."""
    return {"type": "TextRun", "text": text.replace("{{", "{\u200b{\u200b"), **style}
