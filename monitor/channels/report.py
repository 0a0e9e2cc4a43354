"""A report laid out as text, as mail and for Slack."""

import logging
from collections.abc import Iterator, Sequence

from monitor.channels.mail import Email, addressed, template
from monitor.channels.settings import ChatSettings, EmailSettings
from monitor.channels.slack import MAX_BYTES, MAX_HEADER, code, escape, markup, plain, section
from monitor.channels.transport import HttpDestination, Json, encode
from monitor.channels.wording import line, safe_link
from monitor.domain.digest import digest
from monitor.domain.report import FigureRow, PeriodReport, ReportPart, TargetReport

log = logging.getLogger(__name__)

_MAX_BLOCKS, _SLACK_ENTRIES = 50, 3
_SIGNS = {"bad": "🔴", "warn": "🟠", "good": "✅", "": "⚪"}


def report_text(report: PeriodReport) -> str:
    paragraphs = [report.title]
    for target in report.targets:
        heading = f"{target.target}: {target.verdict}"
        paragraphs.append(f"{heading}\n{'=' * len(heading)}\n{target.lead}")
        for part in target.parts:
            lines = [*part.sentences, *_table(report, part.figures), *_bullets(part)]
            paragraphs.append("\n  ".join([part.heading, *lines]))
    return "\n\n".join(filter(None, [*paragraphs, report.footer, report.link]))


async def mail_report(settings: EmailSettings, report: PeriodReport, file: str) -> None:
    """Mail programs drop charts, so the file that has them is attached."""
    mail = addressed(settings, report.subject, report.end, digest(report.subject, report.end.isoformat(), settings.to))
    mail.set_content(report_text(report))
    html = template("report.html").render(report=report, link=safe_link(report.link))
    mail.add_alternative(html, subtype="html")
    mail.add_attachment(file, subtype="html", filename=f"rag-report-{report.end:%Y-%m-%d}.html")
    if refusal := await Email(settings).send_to_some(mail):
        log.warning("%s", refusal)  # another attempt would send it to the others twice


async def post_report(settings: ChatSettings, report: PeriodReport) -> None:
    await HttpDestination("Slack", settings.webhook_url, settings.ca_file).post(slack_report(report))


def slack_report(report: PeriodReport) -> Json:
    """As many targets in full as Slack will take, and a line each for the rest."""
    for in_full in range(min(len(report.targets), _MAX_BLOCKS), -1, -1):
        blocks: list[Json] = [{"type": "header", "text": plain(line(report.title, MAX_HEADER), MAX_HEADER)}]
        blocks += (block for target in report.targets[:in_full] for block in _blocks(report, target))
        if rest := report.targets[in_full:]:
            blocks += [{"type": "divider"}, section(plain("\n".join(map(_headline, rest))))]
        if link := safe_link(report.link):
            blocks.append(section(markup(f"*<{escape(link)}|See the charts>*")))
        blocks.append({"type": "context", "elements": [plain(report.footer)]})
        if len(blocks) <= _MAX_BLOCKS and len(encode(blocks)) <= MAX_BYTES:
            break
    return {"text": escape(report.subject, 300), "mrkdwn": False, "unfurl_links": False, "blocks": blocks}


def _blocks(report: PeriodReport, target: TargetReport) -> Iterator[Json]:
    yield {"type": "divider"}
    yield section(plain(f"{_headline(target)}\n{target.lead}"))
    for part in target.parts:
        table = "\n".join(_table(report, part.figures))
        yield section(markup(f"*{part.heading}*" + f"\n```{code(table)}```" * bool(table)))
        if lines := [*part.sentences, *_bullets(part)[:_SLACK_ENTRIES]]:
            more = ["- …"] * (len(part.entries) > _SLACK_ENTRIES)
            yield section(plain("\n".join(lines + more)))


def _headline(target: TargetReport) -> str:
    return f"{_SIGNS[target.mood]} {target.target}: {target.verdict}"


def _bullets(part: ReportPart) -> list[str]:
    return [f"- {label}: {text}" if label else text for label, text in part.entries]


def _table(report: PeriodReport, figures: Sequence[FigureRow]) -> list[str]:
    rows = [FigureRow("", *report.columns), *figures] if figures else []
    label, now, before = (max((len(row[column]) for row in rows), default=0) for column in range(3))
    return [f"{row.label:<{label}}  {row.now:>{now}}  {row.before:>{before}}  {row.change}".rstrip() for row in rows]
