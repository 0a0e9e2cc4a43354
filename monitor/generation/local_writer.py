"""Factual questions from small local models: one writes many, and the few that pass every check are kept."""

from collections.abc import Collection, Sequence

from monitor.domain.languages import ENGLISH, language_of
from monitor.generation.facts import agreed_answer, facts_worth_asking, is_faithful
from monitor.generation.index import PassageIndex
from monitor.generation.passages import SourcePassage, flat
from monitor.generation.scope import standing_alone
from monitor.generation.writers import FACTUAL, WrittenCase
from monitor.scorers.local.jobs import Fact, ModelError, ModelSource, ReadJob, WriteJob, WrittenQuestion
from monitor.scorers.local.settings import LocalWriterSettings
from monitor.scorers.local.worker import ModelWorker

# Questions about figures are seldom wrong, and those about phrases often, so these must be surer.
_MIN_LIKELIHOOD, _MIN_LIKELIHOOD_FOR_PHRASE, _MIN_CONFIDENCE = 0.55, 0.66, 0.85
_TRIES_PER_CASE, _SMALLEST_ROUND, _LARGEST_ROUND = 6, 16, 128
_SEARCH_RANK = 3


class LocalWriter:
    name = "local"
    prefers_figures = True  # a try at one is three times as likely to give a case

    def __init__(self, settings: LocalWriterSettings, worker: ModelWorker, index: PassageIndex) -> None:
        self._writer = ModelSource(settings.model, settings.device, settings.token)
        self._reader = ModelSource(settings.reader_model, settings.device, settings.token)
        self._worker, self._index = worker, index
        self.stopped: str | None = None

    def round_size(self, missing: int) -> int:
        return min(max(missing * _TRIES_PER_CASE, _SMALLEST_ROUND), _LARGEST_ROUND)

    def chances(self, passage: SourcePassage) -> int:
        facts = facts_worth_asking(passage.text, passage.headings)
        return len(facts) if facts and language_of(passage.text, ()) == ENGLISH else 0

    async def write(self, passages: Sequence[SourcePassage], quoted: Collection[str]) -> list[WrittenCase]:
        chosen = ((passage, facts_worth_asking(passage.text, passage.headings)[passage.tries]) for passage in passages)
        # Like lengths share a batch.
        tries = sorted((each for each in chosen if each[1].quotation not in quoted), key=lambda t: len(t[1].sentence))
        try:
            questions = await self._worker.run(WriteJob(self._writer, [fact for _, fact in tries]))
            fit = [(*each, new.text) for each, new in zip(tries, questions, strict=True) if self._is_fit(new, *each)]
            readings = await self._worker.run(ReadJob(self._reader, [(text, flat(at.text)) for at, _, text in fit]))
        except ModelError as error:
            self.stopped = str(error)
            return []
        return [
            WrittenCase(alone[:-1].rstrip() + "?", answer, FACTUAL, (at,), (fact.quotation,))
            for (at, fact, question), reading in zip(fit, readings, strict=True)
            if reading.confidence >= _MIN_CONFIDENCE
            and (answer := agreed_answer(reading.answer, question, fact))
            and (alone := standing_alone(question, at.text, at.headings))
        ]

    def _is_fit(self, question: WrittenQuestion, passage: SourcePassage, fact: Fact) -> bool:
        has_figure = any(map(str.isdigit, fact.answer))
        return (
            question.likelihood >= (_MIN_LIKELIHOOD if has_figure else _MIN_LIKELIHOOD_FOR_PHRASE)
            and is_faithful(question.text, fact)
            and standing_alone(question.text, passage.text, passage.headings) is not None
            # If other documents suit it better, it is too vague, or they may answer it otherwise.
            and any(found.document == passage.document for found in self._index.search(question.text, _SEARCH_RANK))
        )
