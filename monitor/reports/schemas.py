"""The shapes of runs, answers and incidents in JSON. The API publishes them, and `--json` prints the same."""

from collections.abc import Sequence
from typing import Annotated, Literal, NotRequired

from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Cause, Milestone
from monitor.domain.grades import Usage
from monitor.domain.runs import Latency, RunAlert, RunStatus, Trigger
from monitor.domain.schemas import Shape, Time, ToolCallDocument, about, fields_of
from monitor.domain.text import Document

_Range = tuple[float, float] | None
_Latency = Annotated[Document, fields_of(Latency)] | None


class MetricDocument(Shape):
    """One metric over a run, or over a slice of it. Scores go from 0 to 1, and higher is better."""

    value: Annotated[float | None, about("The mean score, or the alert's figure if extra questions confirmed a drop.")]
    sample_value: Annotated[float | None, about("The mean score without any extra questions.")]
    baseline: Annotated[float | None, about("What the history of these cases predicts.")]
    scored: int
    skipped: Annotated[int, about("Cases that the metric does not apply to.")]
    failed: Annotated[int, about("Cases that the judge could not grade.")]
    interval: Annotated[_Range, about("The 95% interval of `value`.")]
    baseline_range: Annotated[_Range, about("The range of a healthy run.")]
    median: float | None
    pass_mark: Annotated[float | None, about("The score at which a case passes.")]
    pass_rate: float | None
    floor: Annotated[float | None, about("The mean below which an alert is raised, whatever the baseline.")]
    detectable_drop: Annotated[float | None, about("The smallest sudden drop likely to be caught on its first day.")]


class RunDocument(Shape):
    """One pass over cases, and what it adds up to."""

    id: int | None
    target: str | None
    trigger: Trigger
    status: Annotated[RunStatus, about("It is `unmeasured` if too few cases were answered and graded.")]
    started_at: Time
    duration_seconds: float
    cases: int
    answered: int
    coverage: Annotated[float, about("The share of its cases that were answered and graded.")]
    extra_asks: Annotated[int, about("Extra questions, asked to confirm a suspected drop.")]
    note: Annotated[str | None, about("Why it did not measure.")]
    notices: Annotated[Sequence[str], about("What has changed in the monitoring itself since the last measured run.")]
    metrics: Annotated[dict[str, MetricDocument], about("By metric.")]
    slices: Annotated[
        dict[str, dict[str, dict[str, MetricDocument]]], about("By dimension, such as `tag`, then value, then metric.")
    ]
    latency_seconds: _Latency
    first_token_seconds: _Latency
    judge: Annotated[Document, fields_of(Usage)]
    system_version: str | None
    alerts: list[Annotated[Document, fields_of(RunAlert)]]


class AnswerDetails(Shape, total=False):
    titles: Annotated[Sequence[str], about("Of the documents, in the order of their ids.")]
    removed: Annotated[Sequence[str], about("What `endpoint.remove` took out of the answer.")]
    finish_reason: str
    prompt_tokens: int
    completion_tokens: int
    cost: float
    trace_id: str
    earlier_answers: Annotated[Sequence[str], about("The start of each earlier answer in its conversation.")]


class AskDocument(AnswerDetails):
    """A case, the system's answer to it, and its scores."""

    id: Annotated[str, about("The case's.")]
    question: str
    reference_answer: str | None
    answer: str | None
    scores: Annotated[dict[str, float | None], about("By metric. Null where it was skipped or is in `failed`.")]
    reasons: Annotated[dict[str, str], about("By metric: why it has that score, or none.")]
    failed: Annotated[list[str], about("The metrics that the judge could not grade.")]
    error: Annotated[str | None, about("Why the endpoint gave no answer.")]
    contexts: Annotated[Sequence[str] | None, about("The retrieved passages. Null if the system does not show them.")]
    retrieved_document_ids: Sequence[str] | None
    cut: Annotated[list[str], about("The fields that hold only their start. A smaller `limit` may give them whole.")]
    latency_seconds: float | None
    round: Annotated[int, about("0 for the run's sample, and more for extra questions.")]
    conversation: NotRequired[str | None]
    turn: NotRequired[int]
    tool_calls: NotRequired[list[ToolCallDocument]]


class DropDocument(Shape):
    """A metric that is lower than it should be."""

    metric: str
    slice: Annotated[str | None, about("Where, such as `tag=billing`. Null for the whole target.")]
    value: float
    expected: Annotated[float, about("Its baseline, or for `below_floor` its floor.")]


class FindingDocument(Shape):
    """What was wrong at one time."""

    summary: str
    cause: Annotated[Cause | None, about("The likely one.")]
    metrics: Sequence[str]
    drops: Annotated[list[DropDocument], about("The most telling first.")]
    cases: Annotated[Sequence[str], about("The ids of those that broke, worst first.")]
    notes: Annotated[Sequence[str], about("Further evidence, a sentence each.")]


class NewsDocument(Shape):
    """What had changed since the last message."""

    metrics: Annotated[list[str], about("Those that are down too.")]
    cause: Annotated[Cause | None, about("The likely cause, if it has changed.")]
    larger: Annotated[bool, about("Whether the drop has clearly grown.")]
    first_seen: Time


class EventDocument(Shape):
    """An entry of an incident's timeline."""

    at: Time
    event: Annotated[Milestone, about("`announced` follows a silence. `worst` is a new low that sent no message.")]
    run_id: int | None
    silenced: Annotated[bool, about("Whether a silence held its message back.")]
    by: Annotated[str | None, about("The name that a person gave.")]
    note: Annotated[str | None, about("Why it ended, or was reopened.")]
    news: Annotated[NewsDocument | None, about("For `worsened`.")]
    finding: FindingDocument | None


class IncidentDocument(FindingDocument):
    """One trouble from start to end. Its summary, cause and evidence are from the last check that found it."""

    id: str
    target: str
    kind: Kind
    state: Annotated[
        Literal["open", "resolved", "accepted", "withdrawn"], about("A `withdrawn` one is no longer watched.")
    ]
    opened_at: Time
    announced_at: Annotated[Time | None, about("When people were last told. Null while a silence holds it back.")]
    since: Annotated[Time, about("When the trouble probably began.")]
    closed_at: Time | None
    run_id: Annotated[int | None, about("The last run that found it.")]
    worst: Annotated[EventDocument | None, about("The entry of `timeline` with the largest drop.")]
    timeline: Annotated[list[EventDocument], about("Oldest first.")]
