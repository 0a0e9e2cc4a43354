"""Asking more until a test has made up its mind. The daemon's detector and the gate's both work this way."""

import asyncio
import logging
from collections.abc import Sequence
from datetime import datetime
from typing import Protocol

from monitor.domain.answers import Endpoint
from monitor.domain.runs import Ask
from monitor.domain.sheets import ScoreSheet
from monitor.grading.evaluator import Evaluator
from monitor.run.layout import ScoreLayout

log = logging.getLogger(__name__)


class SequentialTest(Protocol):
    def record(self, sheet: ScoreSheet) -> None: ...

    def next_asks(self) -> list[int]: ...


async def follow_up(
    test: SequentialTest,
    made: Sequence[Ask],
    layout: ScoreLayout,
    evaluator: Evaluator,
    endpoint: Endpoint,
    now: datetime,
) -> list[Ask]:
    """Give the test the asks made so far, and then each round that it wants. Returns them all."""
    asks: list[Ask] = []
    while True:
        asks += made
        test.record(layout.sheet_of(made, now, evaluator.versions))
        if not (indexes := await asyncio.to_thread(test.next_asks)):
            return asks
        log.info("Gathering more evidence: %d extra questions.", len(indexes))
        made = await evaluator.evaluate([layout.cases[i] for i in indexes], endpoint, round=asks[-1].round + 1)
