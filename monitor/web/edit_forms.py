"""What the forms that edit a case carry, and how a page answers them."""

from collections.abc import Sequence
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Response
from pydantic import AfterValidator, Field, Json
from starlette.datastructures import URL

from monitor.datasets import values
from monitor.domain.cases import Case, Turn
from monitor.domain.edits import case_version
from monitor.review.editing import EvalSetEditor
from monitor.web.inputs import OwnPath, Signed
from monitor.web.replies import see_other

MAX_FORM_BYTES = 8 * 2**20
NO_CASE = "none"  # the version of a case that was not in the eval set when the form was shown

# As a file's cell would be read, so that an edit which is written back reads the same.
CaseText = Annotated[str, Field(max_length=200_000), AfterValidator(values.text)]

_LISTS = {
    "variants": "acceptable_answer_variants",
    "indicators": "failure_indicators",
    "documents": "relevant_document_ids",
}


class VersionedForm(Signed):
    version: str | None = Field(default=None, max_length=100)
    back: OwnPath = ""


class CaseForm(VersionedForm):
    """A list has an item on each line."""

    question: CaseText = ""
    history: Json[list[tuple[CaseText, CaseText]]] | None = None
    reference: CaseText = ""
    variants: CaseText = ""
    indicators: CaseText = ""
    documents: CaseText = ""
    should_decline: bool = False
    must_pass: bool = False

    @classmethod
    def of(cls, case: Case, *, is_new: bool = False) -> "CaseForm":
        return cls.model_construct(
            version=NO_CASE if is_new else case_version(case),
            question=case.question,
            history=list(case.history),
            reference=case.reference_answer or "",
            should_decline=case.should_decline,
            must_pass=case.must_pass,
            **{box: "\n".join(getattr(case, field)) for box, field in _LISTS.items()},  # type: ignore[arg-type]
        )

    @property
    def blank_case(self) -> Case:
        return Case(id="", question=self.question, history=tuple(Turn(*turn) for turn in self.history or ()))

    def changes_to(self, case: Case) -> dict[str, Any]:
        changes: dict[str, Any] = {
            field: items(getattr(self, box), getattr(case, field)) for box, field in _LISTS.items()
        }
        changes |= {"reference_answer": self.reference or None, "must_pass": self.must_pass}
        if self.should_decline and not case.should_decline:
            changes |= {"reference_answer": None, "acceptable_answer_variants": ()}
        return changes | {"should_decline": self.should_decline}


def items(typed: str, shown: tuple[str, ...]) -> tuple[str, ...]:
    """A box that was left alone keeps its items, even one of several lines."""
    if typed == values.text("\n".join(shown)):
        return shown
    return tuple(dict.fromkeys(filter(None, map(str.strip, typed.split("\n")))))


def saved(path: str, editor: EvalSetEditor) -> Response:
    """On to a page that offers to undo what was just done."""
    return see_other(with_receipt(path, editor.target.name, [edit.id for edit in editor.made]))


def with_receipt(path: str, target: str, ids: Sequence[int]) -> str:
    address = URL(path)
    receipt = urlencode({"edited": ".".join(map(str, ids)), "of": target}) if ids else ""
    return str(address.replace(query="&".join(filter(None, (address.query, receipt)))))
