"""The part of `init` that starts from documents."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import typer

from monitor.cli.generate import generation_document, print_generation, write_eval_set
from monitor.config.settings import Config
from monitor.domain.errors import MeasurementError
from monitor.domain.text import Document, short
from monitor.endpoints.paths import without_parts
from monitor.endpoints.settings import EndpointSettings
from monitor.generation.document_ids import AS_IT_IS, find_mapping, formatted
from monitor.generation.eval_file import cases_in
from monitor.generation.id_check import returned_ids, trial_questions
from monitor.generation.index import PassageIndex
from monitor.generation.state import state_file


@dataclass(frozen=True, kw_only=True)
class IdMatch:
    """How to make the eval set and the endpoint name documents alike."""

    note: str | None = None
    id_format: str | None = None
    endpoint_keys: dict[str, Any] = field(default_factory=dict)
    comparable: bool = True


class DocumentStart:
    """The documents are read first and the cases written last, so that a fault anywhere shows in seconds."""

    def __init__(self, context: typer.Context, documents: Path, eval_set: Path) -> None:
        cases_in(eval_set)
        self._eval_set = eval_set
        self._index = context.with_resource(PassageIndex(documents, without=[eval_set]))
        self._questions = trial_questions(self._index)
        self.question = next(iter(self._questions.values()), None)
        self.likely_ids = {formatted(each, form) for each in self._questions for form in (AS_IT_IS, "{name}")}

    @staticmethod
    def wrote(eval_set: Path) -> bool:
        return state_file(eval_set).exists()

    def write(self, endpoint: EndpointSettings, size: int | None) -> IdMatch:
        match = _match_ids(endpoint, self._questions)
        written = write_eval_set(self._index, self._eval_set, Config(), size=size, id_format=match.id_format)
        self._outcome = self._index, self._eval_set, *written
        if stopped := written[0].stopped:
            raise MeasurementError(f"{stopped} The cases so far are in {self._eval_set}; run this again with --size.")
        return match

    def document(self) -> Document:
        return generation_document(*self._outcome)

    def show(self) -> None:
        print_generation(*self._outcome)


def _match_ids(settings: EndpointSettings, questions: Mapping[str, str]) -> IdMatch:
    if not (returned := asyncio.run(returned_ids(settings, questions))):
        return IdMatch(note="The endpoint returned no document ids, so they could not be checked against the files'.")
    ours, (theirs, *_) = next(iter(returned.items()))
    if not (mapping := find_mapping(returned)):
        return IdMatch(
            comparable=False,
            note=f"The ids do not match: the endpoint returns {short(theirs)}, and the documents have ids like {ours}. "
            "No rule links them, so retrieval is not scored. To score it, point endpoint.document_ids at a field that "
            "names the file, or give the documents as JSON Lines with the endpoint's ids; then remove `columns`.",
        )
    changes = []
    if mapping.id_format != AS_IT_IS:
        changes.append(f"the eval set names them as {mapping.id_format}")
    keys = {"document_ids": without_parts(settings.document_ids)} if mapping.drop_parts else {}
    changes += ["endpoint.document_ids cuts off the page or chunk"] * mapping.drop_parts
    note = f"The endpoint gives documents ids like {short(theirs)}, so {', and '.join(changes)}."
    return IdMatch(note=note if changes else None, id_format=mapping.id_format, endpoint_keys=keys)
