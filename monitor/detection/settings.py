"""How much a target is asked, and how readily it alerts."""

from pydantic import Field

from monitor.domain.settings import Section, Share


class DetectionSettings(Section):
    sample_size: int = Field(default=100, ge=1, le=100_000)
    """Cases asked on each run. They rotate through a panel about three times this size."""

    baseline_days: int = Field(default=30, ge=1, le=365)
    """Days of history that each case is compared with."""

    false_alarms_per_year: float = Field(default=1, gt=0, le=365)
    """False quality alerts you will put up with in a year, over all of this target's metrics and slices together."""

    min_drop: Share = 0.02
    """A smaller drop is not worth a message. A slice is held to its own mean."""

    floors: dict[str, Share] = Field(default_factory=dict)
    """The lowest acceptable mean of each metric. The gate fails below it and the daemon alerts."""

    max_extra_asks: int | None = Field(default=None, ge=0)
    """The most asks a run may add to follow up a suspicion. Four times `sample_size` if left out."""

    fixed_drop: float | None = Field(default=None, gt=0, le=1)
    """Alert whenever a run's mean is this far under its baseline, in place of the tests that learn the noise."""

    @property
    def extra_asks_allowed(self) -> int:
        return 4 * self.sample_size if self.max_extra_asks is None else self.max_extra_asks
