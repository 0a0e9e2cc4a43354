"""A target's `traffic` section."""

from typing import Annotated

from pydantic import Field

from monitor.datasets.settings import TrafficColumns
from monitor.domain.settings import Section, Share
from monitor.scorers.local.settings import ModelName


class TrafficSettings(Section):
    """What to do with the questions that users really ask. Nothing happens until some are sent in."""

    columns: TrafficColumns = Field(default_factory=dict)
    """Our field names mapped to the log's columns, where they are not recognised."""
    service_names: tuple[str, ...] | None = None
    """The `service.name` of each service whose traces are this target's. By default, the target's name."""
    mask: bool = True
    """Replace email addresses, phone numbers and card numbers before anything is stored."""
    retention_days: int = Field(default=30, ge=1, le=36500)
    """How long a record is kept, counted from when it was asked."""
    kept_per_day: int = Field(default=5000, ge=1, le=1_000_000)
    """The most records that a day's traces leave. They are drawn at random, and the rest are only counted."""
    sample_size: int = Field(default=100, ge=0, le=3000)
    """Answers drawn at random and scored each day. Up to half as many are added for small groups and feedback."""
    max_extra_scores: int | None = Field(default=None, ge=0, le=30_000)
    """The most answers a day may add, to follow up a low score or fill a baseline. By default, 10 samples."""
    false_alarms_per_year: float = Field(default=1, gt=0, le=365)
    """False `traffic_drop` alerts you will put up with in a year, over all signals, topics, groups and versions."""
    min_drop: Share = 0.02
    """A smaller drop is not worth a message."""
    decline_phrases: tuple[Annotated[str, Field(pattern=r"\S")], ...] = ()
    """What your system says when it declines, where that is not a usual wording."""
    watch_coverage: bool = True
    """Sort questions into topics and compare them with the eval set, which loads the embedding model."""
    embedding_model: ModelName = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    """The bi-encoder that compares questions: its name on the Hugging Face hub, or a folder."""
    min_similarity: float = Field(default=0.5, gt=0, lt=1)
    """The cosine similarity from which a case is a near neighbour. Another model may need another value."""
    min_rise: float = Field(default=0.05, gt=0, le=1)
    """The smallest rise in the uncovered share that is worth a message."""

    @property
    def extra_scores_allowed(self) -> int:
        return 10 * self.sample_size if self.max_extra_scores is None else self.max_extra_scores
