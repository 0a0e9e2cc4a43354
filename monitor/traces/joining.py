"""The steps of one trace -> a record, or the reason that there is none. Their order makes no difference."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import Self

from monitor.domain.answers import Answer
from monitor.domain.cases import Case
from monitor.domain.digest import digest
from monitor.domain.text_limits import within_limits
from monitor.domain.traces import TraceOutcome
from monitor.domain.traffic import Query
from monitor.traces.conventions import SpanRole
from monitor.traces.steps import STEPS, TraceStep

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TELLING_CHARACTERS, _PROMPT_CHARACTERS = 50, 300  # enough to know a passage by; more than a user adds to a query
_ASKERS = (SpanRole.CHAIN, SpanRole.MODEL, SpanRole.RETRIEVER)  # of those that start together, the first is believed


def record_key(trace_id: str) -> str:
    return digest("trace", trace_id)


class Trace:
    def __init__(self, steps: Iterable[TraceStep]) -> None:
        self._by_id = {step.id: step for step in steps}
        self._steps = sorted(self._by_id.values(), key=lambda step: (step.start, -step.end, step.id))

    @classmethod
    def of(cls, arrivals: Iterable[str], more: Iterable[TraceStep] = ()) -> Self:
        return cls(chain(*map(STEPS.validate_json, arrivals), more))

    @property
    def has_entry(self) -> bool:
        return any(step.is_entry for step in self._steps)

    @property
    def has_chain(self) -> bool:
        """An agent is one too."""
        return any(step.role is SpanRole.CHAIN for step in self._steps)

    @property
    def has_sources(self) -> bool:
        return any(step.calls or step.role in (SpanRole.RETRIEVER, SpanRole.RERANKER) for step in self._steps)

    @property
    def is_only_feedback(self) -> bool:
        return all("feedback" in step.labels and step.role is SpanRole.PLAIN for step in self._steps)

    @property
    def thumbs_down(self) -> bool | None:
        given = [step.labels["feedback"] for step in self._steps if "feedback" in step.labels]
        return given[-1] == "down" if given else None

    def record(self, trace_id: str, now: datetime) -> Query | TraceOutcome:
        askers = self._outermost(self._steps, lambda step: step.question is not None)
        if not askers:
            return (
                TraceOutcome.NO_QUESTION
                if any(step.role in _ASKERS for step in self._steps)
                else TraceOutcome.NOT_A_QUESTION
            )
        exchange = self._one_of_several(askers)
        asker, steps = exchange or (_first_asker(askers), self._steps)
        models = self._innermost([step for step in steps if step.role is SpanRole.MODEL])
        last_model = max(models, key=lambda step: step.end, default=None)
        if (text := self._answer(asker, last_model)) is None or asker.question is None:
            if any(step.failed for step in steps):
                return TraceOutcome.FAILED
            is_an_exchange = models or any(step.role is SpanRole.RETRIEVER for step in steps)
            return TraceOutcome.NO_ANSWER if is_an_exchange else TraceOutcome.NOT_A_QUESTION
        labels = {name: value for step in reversed(self._steps) for name, value in step.labels.items()}
        # Feedback and evaluations may follow much later, and a streamed answer may outlast its chain.
        outermost = asker if exchange else [asker, *self._around(asker)][-1]
        start, end = outermost.start, max(outermost.end, (last_model or asker).end)
        return Query(
            key=record_key(trace_id),
            at=min(_EPOCH + timedelta(microseconds=start // 1000), now) if start else now,
            case=Case(id="", question=asker.question, history=asker.history or (last_model or asker).history),
            answer=self._with_sources(
                steps,
                text=text,
                latency_seconds=(end - start) / 1e9 if 0 < start <= end else None,
                system_version=labels.get("version"),
                finish_reason=(last_model or asker).finish_reason,
                prompt_tokens=_total(step.prompt_tokens for step in models),
                completion_tokens=_total(step.completion_tokens for step in models),
            ),
            user_group=labels.get("user_group"),
            thumbs_down=self.thumbs_down,
            version=labels.get("version"),
            model=(last_model or asker).model,
            session=labels.get("session"),
            trace_id=trace_id,
        )

    def begun_within(self, seconds: float) -> list[TraceStep]:
        """The steps that began no later than that after the first."""
        first = next((step.start for step in self._steps if step.start), 0)
        return [step for step in self._steps if step.start <= first + seconds * 1e9]

    def sources(self) -> Answer:
        """Its passages and tool calls alone, for a question whose answer is known."""
        return self._with_sources(self._steps, text="")

    def _one_of_several(self, askers: Sequence[TraceStep]) -> tuple[TraceStep, Sequence[TraceStep]] | None:
        """A trace may hold several whole exchanges, as a chat over one connection does. They must not be mixed."""
        if len(askers) == 1:
            return None
        inside = {asker.id: [asker] for asker in askers}
        for step in self._steps:
            for up in self._around(step):
                inside.get(up.id, []).append(step)
        whole = (
            steps for steps in inside.values() if {SpanRole.MODEL, SpanRole.RETRIEVER} <= {step.role for step in steps}
        )
        return next(((steps[0], steps) for steps in whole), None)

    def _answer(self, asker: TraceStep, last_model: TraceStep | None) -> str | None:
        """That of the outermost chain around the last model or the question. Other chains give passages and prompts."""
        for inner in filter(None, (last_model, asker)):
            for step in (*reversed(list(self._around(inner))), inner):
                if step.failed and step.role is SpanRole.CHAIN and step.answer is None:
                    return None
                if step.answer is not None and (step is inner or step.role is SpanRole.CHAIN):
                    return step.answer
        return None

    def _with_sources(self, steps: Sequence[TraceStep], **known: object) -> Answer:
        with_documents = [step for step in steps if step.passages is not None or step.document_ids is not None]
        found = self._outermost(with_documents, lambda _: True)
        if reranked := [step for step in found if step.role is SpanRole.RERANKER]:
            found = reranked
        ids = [each for step in found for each in step.document_ids or ()]
        titles = {
            n: title for step in found for n, title in zip(step.document_ids or (), step.titles or (), strict=False)
        }
        has_texts = found and all(step.passages is not None for step in found)
        has_ids = found and all(step.document_ids is not None for step in found)
        models = [step for step in steps if step.role is SpanRole.MODEL]
        tools = self._outermost(steps, lambda step: step.role is SpanRole.TOOL)
        calls = [call for step in tools or models[-1:] for call in step.calls]
        answer = Answer(
            contexts=tuple(dict.fromkeys(text for step in found for text in step.passages or ()))
            if has_texts
            else None,
            document_ids=tuple(dict.fromkeys(ids)) if has_ids else None,
            titles=tuple(titles.get(each, "") for each in dict.fromkeys(ids)) if has_ids and titles else None,
            tool_calls=tuple(calls) if tools or models else None,
            **known,  # type: ignore[arg-type]
        )
        return within_limits(answer)

    def _around(self, step: TraceStep) -> Iterator[TraceStep]:
        """From its parent outwards. Bounded, in case ids form a ring."""
        for _ in range(min(len(self._steps), 200)):
            if (parent := self._by_id.get(step.parent)) is None:
                return
            yield (step := parent)

    def _outermost(self, steps: Sequence[TraceStep], wanted: Callable[[TraceStep], bool]) -> list[TraceStep]:
        chosen = {step.id: step for step in steps if wanted(step)}
        return [step for step in chosen.values() if not any(up.id in chosen for up in self._around(step))]

    def _innermost(self, steps: Sequence[TraceStep]) -> list[TraceStep]:
        enclosing = {up.id for step in steps for up in self._around(step)}
        return [step for step in steps if step.id not in enclosing]


def _first_asker(askers: Sequence[TraceStep]) -> TraceStep:
    """A retriever's query may have been rewritten, so it yields to what a model was asked, unless that is a prompt."""
    first = min(askers, key=lambda step: (step.start, _ASKERS.index(step.role)))
    model = next((step for step in askers if step.role is SpanRole.MODEL), None)
    if first.role is not SpanRole.RETRIEVER or not (model and model.question and first.question):
        return first
    quoted = (text[:_TELLING_CHARACTERS] in model.question for text in first.passages or ())
    return first if any(quoted) or len(model.question) > len(first.question) + _PROMPT_CHARACTERS else model


def _total(counts: Iterable[int | None]) -> int | None:
    return sum(given) if (given := [count for count in counts if count is not None]) else None
