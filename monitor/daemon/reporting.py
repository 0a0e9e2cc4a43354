"""Sending the report: on its schedule, once to each channel, however many replicas there are."""

import asyncio
import logging
import time
from datetime import datetime

from monitor.channels.report import mail_report, post_report
from monitor.channels.settings import ChatSettings, EmailSettings
from monitor.config.schedule import Schedule, is_in_the_future
from monitor.config.settings import Config
from monitor.domain.alerts import DeliveryError
from monitor.reports.period import ReportSpan, target_periods
from monitor.reports.period_wording import worded
from monitor.run.monitor import Monitor
from monitor.store import report_deliveries
from monitor.store.database import Database
from monitor.web.report_file import report_file

log = logging.getLogger(__name__)

_RETRY_SECONDS = 300


async def send_report(
    config: Config, database: Database, channel: EmailSettings | ChatSettings, span: ReportSpan, only: str | None = None
) -> bool:
    """Of the targets that the channel is for; False if there are none. Raises DeliveryError."""
    chosen = [each for each in config.select(only) if channel.targets is None or each.name in channel.targets]
    if not chosen:
        return False
    periods = await database.fetch(target_periods, chosen, span)
    report = worded(periods, span, config.report.timezone, config.server.public_url)
    if isinstance(channel, EmailSettings):
        await mail_report(channel, report, await asyncio.to_thread(report_file, report, periods))
    else:
        await post_report(channel, report)
    return True


class Reporter:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._retry_at: dict[str, float] = {}

    async def send_if_due(self, now: datetime) -> None:
        """A crash between sending and recording repeats a report. Any number of missed ones make one."""
        config, database, owner = self._monitor.config, self._monitor.database, self._monitor.scope.owner or ""
        if not config.report.channels:
            return
        async with database.lock(f"report {owner}", wait=False) as held:
            if not held:
                return
            sent = await database.fetch(report_deliveries.sent_for, owner)
            for name, channel in config.report.channels.items():
                if name not in sent or is_in_the_future(sent[name], now):
                    await database.commit(report_deliveries.record, owner, name, now)  # it waits for the next slot
                elif (due := _last_slot(config.report.timetable, sent[name], now)) and await self._is_done(
                    name, channel, due
                ):
                    await database.commit(report_deliveries.record, owner, name, due)

    async def _is_done(self, name: str, channel: EmailSettings | ChatSettings, due: datetime) -> bool:
        """A channel that refuses is tried again, as its password or URL may be mended."""
        if time.monotonic() < self._retry_at.get(name, 0):
            return False
        self._retry_at[name] = time.monotonic() + _RETRY_SECONDS
        config = self._monitor.config
        try:
            await send_report(config, self._monitor.database, channel, ReportSpan.ending(due, config.report.days))
        except DeliveryError as error:
            log.error("The report did not reach %s, and will be tried again. %s", name, error)
            return False
        log.info("Sent the report to %s.", name)
        del self._retry_at[name]
        return True


def _last_slot(timetable: Schedule, after: datetime, now: datetime) -> datetime | None:
    last = None
    while (after := timetable.next_after(after)) <= now:
        last = after
    return last
