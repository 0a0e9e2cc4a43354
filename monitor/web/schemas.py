"""The shapes of the replies that only the API gives."""

from typing import Annotated, NotRequired

from monitor.datasets.rows import BadRow
from monitor.domain.schemas import CaseDocument, Shape, Time, about, fields_of
from monitor.domain.text import Document
from monitor.reports.overview import TargetDocument
from monitor.reports.schemas import AskDocument, IncidentDocument, RunDocument
from monitor.review.editing import EditDocument
from monitor.traffic.schemas import RecordDocument

_Total = Annotated[int, about("How many match, on all pages.")]
_Key = Annotated[str, about("Names the case in addresses.")]


class TargetList(Shape):
    targets: list[TargetDocument]


class MarkerDocument(Shape):
    """A deployment."""

    at: Time
    label: str


class AddedMarker(MarkerDocument):
    target: str
    run_id: NotRequired[Annotated[int | None, about("Of the run that was queued, if one was asked for.")]]


class MarkerList(Shape):
    markers: list[MarkerDocument]


class SilenceDocument(Shape):
    target: str
    silenced_until: Time | None


class PolledRun(RunDocument):
    """A run that may be under way."""

    done: Annotated[bool, about("False while it is queued or running.")]


class RunList(Shape):
    runs: list[RunDocument]


class ResultDocument(AskDocument):
    """A stored answer to a case, with its scores."""

    text_dropped: Annotated[bool, about("Whether retention has removed the answer. Its scores stay.")]
    key: _Key
    run_id: int
    at: Time


class ResultList(Shape):
    total: _Total
    cases: list[ResultDocument]


class NamedCase(CaseDocument):
    """A case of the eval set, with its edits applied."""

    key: _Key
    version: Annotated[str, about("Send it with a change, so that nobody else's is overwritten.")]


class CaseList(Shape):
    total: _Total
    cases: list[NamedCase]


class AnsweredCase(NamedCase):
    answers: Annotated[list[ResultDocument], about("Newest first.")]


class EditList(Shape):
    edits: list[EditDocument]


class EditedCase(NamedCase, EditList):
    """A case, and the edits that this request made."""


class UndoneEdit(Shape):
    target: str
    undone: Annotated[int, about("The edit's id.")]


class IncidentList(Shape):
    incidents: list[IncidentDocument]


class IntakeDocument(Shape):
    """What became of a batch of records."""

    target: str
    added: int
    duplicates: Annotated[int, about("Those that were stored already.")]
    rejected: int
    own_questions: Annotated[int, about("Those left out because the monitor asked them.")]
    without_answer: Annotated[int, about("Those that are counted, but cannot be scored.")]
    past_retention: Annotated[int, about("Those that are older than `traffic.retention_days`.")]
    problems: Annotated[list[Annotated[Document, fields_of(BadRow)]], about("The first 100 that were rejected.")]


class RecordList(Shape):
    records: list[RecordDocument]
