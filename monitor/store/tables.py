"""The schema. A change here needs a migration in `migrations/versions`; a test compares the two.

Columns exist for what queries filter on. The rest of a value is one JSON document, so its field names are part of
the stored format too.
"""

from datetime import UTC, datetime

from sqlalchemy import Column, Dialect, ForeignKey, ForeignKeyConstraint, Index, MetaData, Table
from sqlalchemy.types import BigInteger, Boolean, Date, DateTime, Double, Integer, LargeBinary, Text, TypeDecorator

from monitor.store.compression import CompressedText


class Instant(TypeDecorator[datetime]):
    """A moment in time. SQLite has no time zones, so both databases hold UTC without one."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


metadata = MetaData()

targets = Table(
    "targets",
    metadata,
    Column("name", Text, primary_key=True),
    Column("last_run_id", Integer),
    Column("last_measured_run_id", Integer),
    Column("silenced_until", Instant),
    Column("silence_reason", Text),
    Column("detector_memory", Text),
    Column("judge_state", Text),
    Column("owner", Text),
    Column("restored_at", Instant),
    Column("canary_state", Text),
)

configurations = Table(
    "configurations",
    metadata,
    Column("id", Text, primary_key=True),
    Column("document", Text, nullable=False),
)

runs = Table(
    "runs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("target", Text, nullable=False),
    Column("trigger", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("started_at", Instant, nullable=False),
    Column("texts_dropped", Boolean, nullable=False, default=False),
    Column("document", Text, nullable=False),
    Column("slices", Text, nullable=False),
    Index("runs_by_time", "target", "started_at"),
    Index("runs_by_status", "target", "status", "trigger"),
    sqlite_autoincrement=True,
)

# Kept up as runs finish, so that a scrape costs the same after a year as after a day.
run_totals = Table(
    "run_totals",
    metadata,
    Column("target", Text, primary_key=True),
    Column("status", Text, primary_key=True),
    Column("runs", BigInteger, nullable=False),
    Column("calls", BigInteger, nullable=False),
    Column("prompt_tokens", BigInteger, nullable=False),
    Column("completion_tokens", BigInteger, nullable=False),
    Column("cost", Double, nullable=False),
)

# Each wording of a case, once.
cases = Table(
    "cases",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("document", Text, nullable=False),
)

asks = Table(
    "asks",
    metadata,
    Column("run_id", ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("round", Integer, nullable=False),
    Column("case_key", Text, nullable=False),
    Column("case_digest", ForeignKey("cases.digest"), nullable=False),
    Column("answer_print", BigInteger, nullable=False, key="answer_hash"),
    Column("latency_seconds", Double),
    Column("unanswered_reason", Text),
    Column("scores", Text, nullable=False),  # metric to number; null if failed, absent if skipped
    Index("asks_by_case", "case_key", "run_id"),
)

# Apart from `asks`, so that reading a history stays quick and retention is one delete.
ask_texts = Table(
    "ask_texts",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("answer", CompressedText, nullable=False),
    Column("reasons", CompressedText, nullable=False),
    Column("passage_ids", Text),  # a JSON list; null where the system exposes none
    ForeignKeyConstraint(["run_id", "position"], ["asks.run_id", "asks.position"], ondelete="CASCADE"),
)

passages = Table(
    "passages",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("target", Text, nullable=False),
    Column("key", Text, nullable=False),  # a digest of the target and the text
    Column("text", Text, nullable=False),
    Index("passages_by_key", "key", unique=True),
    sqlite_autoincrement=True,
)

# The passages that each run's texts name, so that retention can tell which are still needed.
run_passages = Table(
    "run_passages",
    metadata,
    Column("run_id", ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
    Column("passage_id", ForeignKey("passages.id"), primary_key=True),
    Index("run_passages_by_passage", "passage_id"),
    sqlite_with_rowid=False,
)

# Scores that stored answers got later, from another scorer or against an edited case.
regrades = Table(
    "regrades",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("standard", Text, primary_key=True),  # a hash of the metric, its version and what it read of the case
    Column("score", Double),  # null if skipped
    ForeignKeyConstraint(["run_id", "position"], ["asks.run_id", "asks.position"], ondelete="CASCADE"),
)

incidents = Table(
    "incidents",
    metadata,
    Column("id", Text, primary_key=True),
    Column("target", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("opened_at", Instant, nullable=False),
    Column("closed_at", Instant),
    Column("accepted", Boolean, nullable=False),
    Column("document", Text, nullable=False),
    Index("incidents_by_target", "target", "opened_at"),
    Index("incidents_by_closing", "closed_at"),
)

outbox = Table(
    "outbox",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("channel", Text, nullable=False),
    Column("target", Text, nullable=False),
    Column("incident_id", Text, nullable=False),
    Column("state", Text, nullable=False),  # pending, sent, abandoned or cancelled
    Column("queued_at", Instant, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("next_attempt_at", Instant, nullable=False),
    Column("last_error", Text),
    Column("message", Text, nullable=False),
    Column("owner", Text),
    Index("outbox_by_state", "state", "channel"),
    Index("outbox_by_incident", "incident_id"),
    sqlite_autoincrement=True,
)

markers = Table(
    "markers",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("target", Text, nullable=False),
    Column("at", Instant, nullable=False),
    Column("label", Text, nullable=False),
    Index("markers_by_time", "target", "at"),
)

# Each holds its own copy of what was asked and answered, so that a label outlives retention.
review_items = Table(
    "review_items",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("target", Text, nullable=False),
    Column("origin", Text, nullable=False),
    Column("case_key", Text, nullable=False),
    Column("pool", Text, nullable=False),
    Column("monthly", Boolean, nullable=False),
    Column("drawn_at", Instant, nullable=False),
    Column("labelled_at", Instant),
    Column("rulings", Text, nullable=False),
    Column("blind_label", Text),
    Column("label", Text),
    Column("item", Text, nullable=False),
    Column("handed_out_at", Instant),
    Column("discarded_at", Instant),
    Index("review_items_by_origin", "target", "origin", unique=True),
    Index("review_items_by_labelling", "target", "labelled_at"),
    Index("review_items_by_case", "case_key"),
    sqlite_autoincrement=True,
)

case_edits = Table(
    "case_edits",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("target", Text, nullable=False),
    Column("closed_as", Text),  # in_file, superseded or undone; null while it is laid over the file
    Column("document", Text, nullable=False),
    Index("case_edits_by_target", "target", "closed_as"),
    sqlite_autoincrement=True,
)

# A row for each target that has had traffic.
traffic_reports = Table(
    "traffic_reports",
    metadata,
    Column("target", Text, primary_key=True),
    Column("retention_days", Integer, nullable=False),
    Column("pruned_at", Instant),
    Column("clock_doubted_at", Instant),
    Column("side_calls_allowed", Integer),
    Column("document", Text, nullable=False),
)

_RECORD_ID = BigInteger().with_variant(Integer, "sqlite")  # where only INTEGER counts up by itself

traffic = Table(
    "traffic",
    metadata,
    Column("id", _RECORD_ID, primary_key=True),
    Column("target", Text, nullable=False),
    Column("key", Text, nullable=False),
    Column("at", Instant, nullable=False),
    Column("question_key", Text, nullable=False),
    Column("answered", Boolean, nullable=False),
    Column("user_group", Text),
    Column("thumbs_down", Boolean),
    Column("asked_again", Boolean),
    Column("version", Text),
    Column("trace_id", Text),
    Column("sample_day", Date),  # set where a record with a lower key may take its place
    Column("topic", Integer),
    Column("arrived_at", Instant),
    Column("returned", Boolean),  # it came again after retention had deleted it, so it must not be counted again
    Index("traffic_by_key", "key", "target", unique=True),
    Index("traffic_by_time", "target", "at"),
    Index("traffic_by_sample", "target", "sample_day", "key"),
    sqlite_autoincrement=True,
)

# Apart from `traffic`, so that counting and sampling read no passages.
traffic_texts = Table(
    "traffic_texts",
    metadata,
    Column("record_id", _RECORD_ID, ForeignKey("traffic.id", ondelete="CASCADE"), primary_key=True),
    Column("question", Text, nullable=False),
    Column("history", Text),
    Column("answer", Text),
    Column("model", Text),
    Column("session", Text),
)

traffic_grades = Table(
    "traffic_grades",
    metadata,
    Column("record_id", _RECORD_ID, ForeignKey("traffic.id", ondelete="CASCADE"), primary_key=True),
    Column("drawn", Text, nullable=False),
    Column("rulings", Text, nullable=False),
)

traffic_vectors = Table(
    "traffic_vectors",
    metadata,
    Column("target", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("at", Instant, nullable=False),
    Column("vector", LargeBinary, nullable=False),
    Index("traffic_vectors_by_time", "target", "at"),
)

# Sums of scores. They hold none of the users' text, so they outlive the records and give the baselines.
traffic_counts = Table(
    "traffic_counts",
    metadata,
    Column("target", Text, primary_key=True),
    Column("period", Integer, primary_key=True),
    Column("user_group", Text, primary_key=True),
    Column("version", Text, primary_key=True),
    Column("topic", Integer, primary_key=True),
    Column("metric", Text, primary_key=True),
    Column("metric_version", Text, primary_key=True),
    Column("records", BigInteger, nullable=False),
    Column("total", Double, nullable=False),
    Column("squares", Double, nullable=False),
)

traffic_topics = Table(
    "traffic_topics",
    metadata,
    Column("target", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("model", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("vector", LargeBinary, nullable=False),
    Column("seen_at", Instant, nullable=False),
)

# The time of the last scheduled report that each channel has taken.
report_deliveries = Table(
    "report_deliveries",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("channel", Text, primary_key=True),
    Column("sent_for", Instant, nullable=False),
)

# A trace that waits for more spans, or was joined a short while ago. `due_at` is when to join it, or else to forget it.
traces = Table(
    "traces",
    metadata,
    Column("trace_id", Text, primary_key=True),
    Column("target", Text, primary_key=True),
    Column("waiting", Boolean, nullable=False),
    Column("due_at", Instant, nullable=False),
    Column("has_entry", Boolean, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("joined", Integer, nullable=False),
    Column("outcome", Text),
    Column("counted_on", Date),
    Column("stub", Text),
    Index("traces_by_time", "waiting", "due_at"),
)

# What one request said of one trace.
trace_steps = Table(
    "trace_steps",
    metadata,
    Column("id", _RECORD_ID, primary_key=True),
    Column("trace_id", Text, nullable=False),
    Column("target", Text, nullable=False),
    Column("document", Text, nullable=False),
    ForeignKeyConstraint(["trace_id", "target"], ["traces.trace_id", "traces.target"], ondelete="CASCADE"),
    Index("trace_steps_by_trace", "trace_id", "target"),
)

counted_traces = Table(
    "counted_traces",
    metadata,
    Column("target", Text, primary_key=True),
    Column("minute", Instant, primary_key=True),
    Column("fingerprints", LargeBinary, nullable=False),
)

forgotten_records = Table(
    "forgotten_records",
    metadata,
    Column("target", Text, primary_key=True),
    Column("hour", Instant, primary_key=True),
    Column("fingerprints", LargeBinary, nullable=False),
)

trace_counts = Table(
    "trace_counts",
    metadata,
    Column("target", Text, primary_key=True),
    Column("day", Date, primary_key=True),
    Column("outcome", Text, primary_key=True),
    Column("service", Text, primary_key=True),
    Column("count", BigInteger, nullable=False),
)

traffic_drafts = Table(
    "traffic_drafts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("target", Text, nullable=False),
    Column("case_id", Text, nullable=False),
    Column("asked_at", Instant, nullable=False),
    Column("times_asked", Integer, nullable=False),
    Column("done", Boolean, nullable=False),
    Column("suggestion", Text),
    Column("document", Text, nullable=False),
    Column("handed_out_at", Instant),
    Column("left_out_key", Text),  # the `question_key` of one that is not to be drawn again
    Index("traffic_drafts_by_case", "target", "case_id", unique=True),
    sqlite_autoincrement=True,
)

cache = Table(
    "memo",
    metadata,
    Column("key", Text, primary_key=True),
    Column("stored_at", Instant, nullable=False),
    Column("value", LargeBinary, nullable=False),
    Index("memo_by_age", "stored_at"),
)

judge_spending = Table(
    "judge_spending",
    metadata,
    Column("day", Date, primary_key=True),
    Column("calls", BigInteger, nullable=False),
    Column("prompt_tokens", BigInteger, nullable=False),
    Column("completion_tokens", BigInteger, nullable=False),
    Column("cost", Double, nullable=False),
)


secrets = Table(
    "secrets",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", LargeBinary, nullable=False),
)
