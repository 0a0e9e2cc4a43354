"""PagerDuty, through the Events API v2: one of its alerts for each incident."""

from collections.abc import Sequence
from contextlib import suppress

from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, wait_exponential

from monitor.channels.plain import plain_text
from monitor.channels.settings import PagerDutySettings
from monitor.channels.transport import HttpDestination, Json
from monitor.channels.wording import line, word
from monitor.domain.alerts import DeliveryError, Message

MAX_SUMMARY = 1024


class PagerDuty:
    def __init__(self, settings: PagerDutySettings) -> None:
        self._destination = HttpDestination("PagerDuty", settings.url, settings.ca_file)
        self._routing_key = settings.routing_key
        self.predecessors: Sequence[PagerDuty] = ()  # with the keys that this process had before an edit

    def has_key_of(self, other: "PagerDuty") -> bool:
        return self._routing_key == other._routing_key

    async def send(self, message: Message) -> None:
        if message.event.closes:
            await self._post(message, {"event_action": "resolve"})
            # Only the key that opened a page can resolve it. That key may well be revoked, so it gets one try.
            for earlier in self.predecessors:
                with suppress(DeliveryError):
                    await earlier._post(message, {"event_action": "resolve"})
        elif message.is_test:
            await self._rehearse(message)
        else:
            await self._post(message, trigger_event(message))

    async def _rehearse(self, message: Message) -> None:
        """Nothing is stored about a rehearsal, so nobody would come back to close its page."""
        try:
            await self._post(message, trigger_event(message))
        except DeliveryError as error:
            if error.retryable:  # it may have arrived all the same
                await self._withdraw(message)
            raise
        await self._withdraw(message)

    async def _withdraw(self, message: Message) -> None:
        retryable = retry_if_exception(lambda error: isinstance(error, DeliveryError) and error.retryable)
        retrying = AsyncRetrying(retry=retryable, stop=stop_after_attempt(4), wait=wait_exponential(0.2), reraise=True)
        try:
            await retrying(self._post, message, {"event_action": "resolve"})
        except DeliveryError as error:
            reason = f"{error}. If the rehearsal opened a page, resolve it in PagerDuty"
            raise DeliveryError(reason, retryable=error.retryable) from None

    async def _post(self, message: Message, event: Json) -> None:
        # A rehearsal has keys of its own, so that it can never close a real page.
        key = f"rag-monitor-{'rehearsal-' if message.is_test else ''}{line(message.page, 200)}"
        await self._destination.post({"routing_key": self._routing_key.get_secret_value(), "dedup_key": key, **event})


def trigger_event(message: Message) -> Json:
    notice = word(message)
    return {
        "event_action": "trigger",
        "client": "rag-monitor",
        "payload": {
            "summary": line(f"{notice.subject}. {notice.lead}", MAX_SUMMARY),
            "source": line(message.target, 255) or "rag-monitor",
            "severity": message.severity,
            "timestamp": message.at.isoformat(),
            "class": message.finding.kind,
            "custom_details": {"details": plain_text(notice)},
        },
        "links": [{"href": notice.link.text, "text": notice.link.label}] if notice.link else [],
    }
