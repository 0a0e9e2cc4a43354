"""Any service that takes JSON: the alert as data, with its wording beside it."""

from monitor.channels.plain import plain_text
from monitor.channels.transport import Json
from monitor.channels.wording import line, word
from monitor.domain.alerts import Message

MAX_ITEMS, MAX_NAME = 100, 255


def webhook_payload(message: Message) -> Json:
    notice, finding = word(message), message.finding
    drops = [
        {
            "metric": line(drop.metric, MAX_NAME),
            "slice": line(str(drop.slice), MAX_NAME) if drop.slice else None,
            "value": drop.value,
            "expected": drop.expected,
        }
        for drop in finding.drops[:MAX_ITEMS]
    ]
    return {
        "version": 1,
        "key": line(message.key, MAX_NAME),
        "incident": line(message.incident_id, MAX_NAME),
        "target": line(message.target, MAX_NAME),
        "kind": finding.kind,
        "severity": message.severity,
        "event": message.event,
        "rehearsal": message.is_test,
        "at": message.at.isoformat(),
        "opened_at": message.opened_at.isoformat(),
        "onset": finding.onset.isoformat() if finding.onset else None,
        "cause": finding.cause,
        "news": message.news and message.news.document,
        "drops": drops,
        "cases": [line(case_id, MAX_NAME) for case_id in finding.cases[:MAX_ITEMS]],
        "link": notice.link.text if notice.link else None,
        "subject": notice.subject,
        "summary": notice.lead,
        "details": plain_text(notice),
    }
