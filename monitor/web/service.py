"""What the web layer needs of the daemon."""

from collections.abc import Mapping
from typing import Protocol

from monitor.config.targets import Target
from monitor.domain.runs import Run
from monitor.run.monitor import Monitor
from monitor.traffic.receiver import Receiver


class Service(Protocol):
    monitor: Monitor
    receiver: Receiver

    @property
    def targets(self) -> Mapping[str, Target]:
        """The configured targets whose eval sets could be read."""

    @property
    def is_ticking(self) -> bool:
        """Whether the scheduler is still starting its jobs."""

    @property
    def database_trouble(self) -> str | None:
        """Why runs cannot be saved, while that is so."""

    def scrape(self, *, user_groups: bool) -> bytes:
        """The body of /metrics."""

    async def request_run(self, name: str) -> Run:
        """Queue a run of the target and return at once."""
