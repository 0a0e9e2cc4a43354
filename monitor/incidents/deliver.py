"""Sending what is queued. A crash may repeat a message, but cannot lose one."""

import asyncio
import logging
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection

from monitor.domain.alerts import Channel, DeliveryError, Message
from monitor.domain.ownership import Scope
from monitor.store import outbox, targets
from monitor.store.database import Database, StoreError
from monitor.store.outbox import Queued, State

log = logging.getLogger(__name__)

_FIRST_RETRY = timedelta(seconds=1)
_LINGER = timedelta(seconds=5)
_LONGEST_RETRY = timedelta(minutes=5)
# A refusal, such as a revoked webhook, needs a person. It is tried again slowly, so that mending it delivers.
_RETRY_A_REFUSAL = timedelta(minutes=30)
_ABANDON_A_REFUSAL = timedelta(days=7)
_MISSING = "it is no longer in the configuration"


async def deliver_now(database: Database, scope: Scope, channels: Mapping[str, Channel], unrecorded: set[int]) -> None:
    """Try all that is waiting, due or not, and stay a few seconds for passing faults. For a process about to exit."""
    names = await database.fetch(outbox.channels_waiting, scope, None)
    await asyncio.gather(*(_drain_patiently(database, scope, name, channels.get(name), unrecorded) for name in names))


async def _drain_patiently(
    database: Database, scope: Scope, name: str, channel: Channel | None, unrecorded: set[int]
) -> None:
    give_up_at = datetime.now(UTC) + _LINGER
    await drain(database, scope, name, channel, unrecorded, impatient=True)
    while channel and (waiting := await database.fetch(_not_silenced, scope, name)):
        retry_at = max(waiting[0].next_attempt_at, datetime.now(UTC) + _FIRST_RETRY)
        if retry_at > give_up_at:
            return
        await asyncio.sleep((retry_at - datetime.now(UTC)).total_seconds())
        await drain(database, scope, name, channel, unrecorded)


async def drain(
    database: Database,
    scope: Scope,
    name: str,
    channel: Channel | None,
    unrecorded: set[int],
    *,
    impatient: bool = False,
) -> None:
    """Send one channel's messages, unless another process of this configuration is doing so.

    `unrecorded` holds the ids that this process has sent and could not mark as sent, as on a full disk.
    """
    if channel is None:
        await _note_missing(database, scope, name)
        return
    async with database.lock(f"channel {name} of {scope.owner}", wait=False) as ours:
        waiting = await database.fetch(outbox.pending, scope, name) if ours else []
        endings = {each.message.incident_id: each.id for each in waiting if each.message.event.closes}
        # A recovery must not overtake the alert it ends, nor be overtaken by the next alert on its subject.
        held_up: set[str] = set()
        for queued in waiting:
            message = queued.message
            if await database.fetch(_is_silenced, message):
                if endings.get(message.incident_id, 0) > queued.id:
                    await database.commit(outbox.settle, queued.id, State.CANCELLED)
                else:
                    held_up.add(message.page)
            elif message.page in held_up or (not impatient and queued.next_attempt_at > datetime.now(UTC)):
                held_up.add(message.page)
            elif error := await _attempt(database, name, channel, queued, unrecorded):
                held_up.add(message.page)
                if error.retry_after_seconds is not None:
                    return


def _is_silenced(connection: Connection, message: Message) -> bool:
    """An ending always goes: an attempt that seemed to fail may have opened a page."""
    return not message.event.closes and message.target in targets.silences(connection, datetime.now(UTC))


def _not_silenced(connection: Connection, scope: Scope, name: str) -> list[Queued]:
    return [each for each in outbox.pending(connection, scope, name) if not _is_silenced(connection, each.message)]


async def _note_missing(database: Database, scope: Scope, name: str) -> None:
    """The next attempt is not put off: a replica with a newer configuration may have the channel."""
    for queued in await database.fetch(outbox.pending, scope, name) if scope.is_whole else ():
        if datetime.now(UTC) - queued.queued_at > _ABANDON_A_REFUSAL:
            await database.commit(outbox.settle, queued.id, State.ABANDONED, _MISSING)
        elif queued.last_error != _MISSING:
            log.warning("A message about %s waits for %s, but %s.", queued.message.target, name, _MISSING)
            await database.commit(outbox.settle, queued.id, State.PENDING, _MISSING)


async def _attempt(
    database: Database, name: str, channel: Channel, queued: Queued, unrecorded: set[int]
) -> DeliveryError | None:
    about = f"{queued.message.finding.kind} ({queued.message.event}) of {queued.message.target}"
    try:
        if queued.id not in unrecorded:
            await channel.send(queued.message)
            log.info("Sent %s to %s.", about, name)
    except DeliveryError as error:
        now = datetime.now(UTC)
        hopeless = not error.retryable and now - queued.queued_at > _ABANDON_A_REFUSAL
        state = State.ABANDONED if hopeless else State.PENDING
        log.warning("%s did not accept %s, which is now %s: %s", name, about, state, error)
        await database.commit(outbox.record_attempt, queued.id, state, now + _wait(error, queued.attempts), str(error))
        return error
    unrecorded.add(queued.id)
    try:
        await asyncio.shield(database.commit(outbox.record_attempt, queued.id, State.SENT, datetime.now(UTC), None))
    except StoreError as error:
        log.warning("%s accepted %s, but %s", name, about, error)  # and the next message must still go
    else:
        unrecorded.discard(queued.id)
    return None


def _wait(error: DeliveryError, attempts: int) -> timedelta:
    if not error.retryable:
        return _RETRY_A_REFUSAL
    asked = timedelta(seconds=min(error.retry_after_seconds or 0, _RETRY_A_REFUSAL.total_seconds()))
    return max(asked, min(_FIRST_RETRY * (1 << min(attempts, 10)), _LONGEST_RETRY))
