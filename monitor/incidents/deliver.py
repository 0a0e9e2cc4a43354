"""Sending what is queued. A crash may repeat a message, but cannot lose one."""

import asyncio
import logging
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from monitor.domain.alerts import Channel, DeliveryError
from monitor.store import outbox
from monitor.store.database import Database, StoreError
from monitor.store.outbox import Queued, State

log = logging.getLogger(__name__)

_FIRST_RETRY = timedelta(seconds=1)
_LINGER = timedelta(seconds=5)
_LONGEST_RETRY = timedelta(minutes=5)
# A refusal, such as a revoked webhook, needs a person. It is tried again slowly, so that mending it delivers.
_RETRY_A_REFUSAL = timedelta(minutes=30)
_ABANDON_A_REFUSAL = timedelta(days=7)


async def deliver_now(database: Database, channels: Mapping[str, Channel], unrecorded: set[int]) -> None:
    """Try all that is waiting, due or not, and stay a few seconds for passing faults. For a process about to exit."""
    names = await database.fetch(outbox.channels_waiting, None)
    await asyncio.gather(*(_drain_patiently(database, name, channels.get(name), unrecorded) for name in names))


async def _drain_patiently(database: Database, name: str, channel: Channel | None, unrecorded: set[int]) -> None:
    give_up_at = datetime.now(UTC) + _LINGER
    await drain(database, name, channel, unrecorded, impatient=True)
    while waiting := await database.fetch(outbox.pending, name):
        retry_at = max(waiting[0].next_attempt_at, datetime.now(UTC) + _FIRST_RETRY)
        if retry_at > give_up_at:
            return
        await asyncio.sleep((retry_at - datetime.now(UTC)).total_seconds())
        await drain(database, name, channel, unrecorded)


async def drain(
    database: Database, name: str, channel: Channel | None, unrecorded: set[int], *, impatient: bool = False
) -> None:
    """Send one channel's messages, unless another process is doing so.

    `unrecorded` holds the ids that this process has sent and could not mark as sent, as on a full disk.
    """
    async with database.lock(f"channel {name}", wait=False) as ours:
        # A recovery must not overtake the alert it ends.
        held_up: set[str] = set()
        for queued in await database.fetch(outbox.pending, name) if ours else ():
            if queued.message.incident_id in held_up or (not impatient and queued.next_attempt_at > datetime.now(UTC)):
                held_up.add(queued.message.incident_id)
            elif error := await _attempt(database, name, channel, queued, unrecorded):
                held_up.add(queued.message.incident_id)
                if error.retry_after_seconds is not None:
                    return


async def _attempt(
    database: Database, name: str, channel: Channel | None, queued: Queued, unrecorded: set[int]
) -> DeliveryError | None:
    about = f"{queued.message.finding.kind} ({queued.message.event}) of {queued.message.target}"
    try:
        if channel is None:
            raise DeliveryError("it is no longer in the configuration", retryable=False)
        if queued.id not in unrecorded:
            await channel.send(queued.message)
            log.info("Sent %s to %s.", about, name)
    except DeliveryError as error:
        now = datetime.now(UTC)
        hopeless = not error.retryable and now - queued.queued_at > _ABANDON_A_REFUSAL
        state = State.ABANDONED if hopeless else State.PENDING
        log.warning("%s did not take %s, which is now %s: %s", name, about, state, error)
        await database.commit(outbox.record_attempt, queued.id, state, now + _wait(error, queued.attempts), str(error))
        return error
    unrecorded.add(queued.id)
    try:
        await asyncio.shield(database.commit(outbox.record_attempt, queued.id, State.SENT, datetime.now(UTC), None))
    except StoreError as error:
        log.warning("%s took %s, but %s", name, about, error)  # and the next message must still go
    else:
        unrecorded.discard(queued.id)
    return None


def _wait(error: DeliveryError, attempts: int) -> timedelta:
    if not error.retryable:
        return _RETRY_A_REFUSAL
    asked = timedelta(seconds=min(error.retry_after_seconds or 0, _RETRY_A_REFUSAL.total_seconds()))
    return max(asked, min(_FIRST_RETRY * (1 << min(attempts, 10)), _LONGEST_RETRY))
