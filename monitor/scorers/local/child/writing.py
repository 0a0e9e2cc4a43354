"""Writing a question about a sentence, and reading a passage for a question's answer."""

import math
import re
from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoModelForQuestionAnswering, AutoModelForSeq2SeqLM, AutoTokenizer, LogitsProcessor

from monitor.scorers.local.child.cores import CORES, spread
from monitor.scorers.local.child.packed import fastest_dtype
from monitor.scorers.local.jobs import Fact, ModelSource, Reading, WrittenQuestion

_PROMPT = "Generate a question that has the following answer: {answer}\nfor the following text: {sentence}"
_QUESTION_TOKENS, _ANSWER_TOKENS, _READER_TOKENS = 24, 30, 512
_BATCH_SIZE = 64
_COPY_BONUS, _INVENTION_PENALTY, _EARLY_END_PENALTY, _FORCED = 1.5, 2.0, 6.0, 1000.0  # added to logits
_QUESTION_WORDS = (
    "What When Where Who How many much long often is are was were do does did can must should will has have be the a "
    "an of in for to on by with from at if you year percentage cost take get called ?"
)


def _load(kind: Any, source: ModelSource, fast: bool, hub: dict[str, Any]) -> tuple[Any, Any]:
    dtype = fastest_dtype() if fast and source.device == "cpu" else torch.float32
    model = kind.from_pretrained(source.name, dtype=dtype, **hub)
    return AutoTokenizer.from_pretrained(source.name, **hub), model.to(source.device).eval()


class _KeepToSentence(LogitsProcessor):
    """Favours the sentence's words that the question has yet to use, and puts off its end while many are left.

    Left alone, a small model drops the conditions that make a question answerable, and invents others.
    """

    def __init__(self, wanted: torch.Tensor, bias: torch.Tensor, openings: torch.Tensor, ending: int) -> None:
        self._wanted, self._bias, self.openings, self.ending = wanted, bias, openings, ending

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        unused = self._wanted.scatter(1, input_ids, 0.0)
        scores = scores + self._bias + _COPY_BONUS * unused
        scores[:, self.ending] -= _EARLY_END_PENALTY * unused.sum(1) / self._wanted.sum(1).clamp(min=1)
        forced = self.openings[:, input_ids.size(1) - 1, None]
        return scores.scatter_add(1, forced.clamp(min=0), (forced >= 0) * _FORCED)


class QuestionWriter:
    """An instruction-tuned sequence-to-sequence model, such as Flan-T5."""

    def __init__(self, source: ModelSource, fast: bool, **hub: Any) -> None:
        self._tokenizer, self._model = _load(AutoModelForSeq2SeqLM, source, fast, hub)

    def write(self, facts: Sequence[Fact]) -> list[WrittenQuestion]:
        size = min(math.ceil(len(facts) / CORES), _BATCH_SIZE) or 1
        # Here and not in the threads, which cannot share a tokenizer.
        batches = [self._encode(facts[start : start + size]) for start in range(0, len(facts), size)]
        return [question for batch in spread(self._generate, batches) for question in batch]

    def _encode(self, facts: Sequence[Fact]) -> tuple[Any, _KeepToSentence]:
        def tokens(text: str) -> list[int]:
            return list(self._tokenizer(text, add_special_tokens=False).input_ids)

        wanted = torch.zeros(len(facts), self._model.config.vocab_size)
        bias, openings = wanted - _INVENTION_PENALTY, torch.full((len(facts), _QUESTION_TOKENS), -1)
        for row, fact in enumerate(facts):
            wanted[row, tokens(fact.keywords)] = 1
            stems = re.sub(r"(?:s|ed)\b", "", fact.keywords), re.sub(r"[sd]\b", "", fact.keywords)
            bias[row, tokens(" ".join((fact.sentence, fact.keywords.lower(), *stems, _QUESTION_WORDS)))] = 0
            opening = tokens(fact.opening)
            openings[row, : len(opening)] = torch.tensor(opening)
        prompts = [_PROMPT.format(answer=fact.answer, sentence=fact.sentence) for fact in facts]
        device, mark = self._model.device, self._tokenizer.convert_tokens_to_ids("?")
        inputs = self._tokenizer(prompts, return_tensors="pt", padding=True).to(device)
        return inputs, _KeepToSentence(wanted.to(device), bias.to(device), openings.to(device), mark)

    @torch.inference_mode()
    def _generate(self, prepared: tuple[Any, _KeepToSentence]) -> list[WrittenQuestion]:
        inputs, guide = prepared
        written = self._model.generate(
            **inputs,
            max_new_tokens=_QUESTION_TOKENS,
            eos_token_id=[guide.ending, self._tokenizer.eos_token_id],
            logits_processor=[guide],
            return_dict_in_generate=True,
            output_logits=True,
        )
        tokens = written.sequences[:, 1:]
        steps = zip(written.logits, tokens.T, strict=True)
        chances = torch.stack([step.log_softmax(1).gather(1, chosen[:, None])[:, 0] for step, chosen in steps], 1)
        real = (tokens != self._tokenizer.pad_token_id) & (guide.openings[:, : tokens.size(1)] < 0)
        means = (chances.where(real, 0).sum(1) / real.sum(1).clamp(min=1)).tolist()
        texts = self._tokenizer.batch_decode(tokens, skip_special_tokens=True)
        return [WrittenQuestion(text.strip(), math.exp(mean)) for text, mean in zip(texts, means, strict=True)]


class Reader:
    """An extractive question-answering model that can also find no answer, as those trained on SQuAD 2.0 can."""

    def __init__(self, source: ModelSource, fast: bool, **hub: Any) -> None:
        self._tokenizer, self._model = _load(AutoModelForQuestionAnswering, source, fast, hub)

    def read(self, pairs: Sequence[tuple[str, str]]) -> list[Reading]:
        options = {"truncation": "only_second", "max_length": _READER_TOKENS, "return_tensors": "pt"}
        return spread(self._find, [(self._tokenizer(*pair, **options), pair[1]) for pair in pairs])

    @torch.inference_mode()
    def _find(self, prepared: tuple[Any, str]) -> Reading:
        inputs, passage = prepared
        output = self._model(**inputs.to(self._model.device))
        in_passage = torch.tensor([part == 1 for part in inputs.sequence_ids()])
        # The first token stands for "no answer", and takes its share of the probability.
        starts, ends = (each[0].float().cpu().softmax(0) * in_passage for each in output[:2])
        spans = torch.outer(starts, ends).triu().tril(_ANSWER_TOKENS)
        first, last = divmod(int(spans.argmax()), len(spans))
        if not spans[first, last]:
            return Reading("", 0.0)
        # Spans that differ only in where they are cut are one answer.
        overlapping = float(spans[: last + 1, first:].sum())
        return Reading(passage[inputs.token_to_chars(first).start : inputs.token_to_chars(last).end], overlapping)
