"""SAS from either kind of model. Every score comes from its own pair alone."""

import numpy as np
from scipy.special import expit

from monitor.domain.grades import Grade, Score
from monitor.scorers.local.child.models import BiEncoder, CrossEncoder, Models
from monitor.scorers.local.child.text import encodable, quoted
from monitor.scorers.local.jobs import ModelSource, ModelUnavailable, Similarities, SimilarityJob


def compare(job: SimilarityJob, models: Models) -> Similarities:
    source = ModelSource(job.settings.model, job.settings.device, job.settings.token)
    if isinstance(embedder := models.get(source), BiEncoder):
        return _by_cosine(job, embedder)
    model = models.of_kind(CrossEncoder, source)
    if len(model.labels) != 1:
        raise ModelUnavailable(
            f"The model {job.settings.model} sorts pairs into {len(model.labels)} classes. "
            "SAS needs a cross-encoder with one output, or a bi-encoder."
        )
    return Similarities(_by_logit(job, model), {})


def _by_cosine(job: SimilarityJob, model: BiEncoder) -> Similarities:
    vectors = {text: np.frombuffer(stored, "<f4") for text, stored in job.embeddings.items()}
    references = dict.fromkeys(text for _, own in job.answers for text in own if text not in vectors)
    unknown = list(references | dict.fromkeys(answer for answer, _ in job.answers if answer not in vectors))
    if unknown:
        embedded = model.embed(list(map(encodable, unknown)), job.settings.batch_size, parallel=True)
        vectors.update(zip(unknown, embedded, strict=True))
    grades = [
        _closest({text: float(vectors[answer] @ vectors[text]) for text in own}, len(model.pieces(encodable(answer))))
        for answer, own in job.answers
    ]
    return Similarities(grades, {text: vectors[text].astype("<f4").tobytes() for text in references})


def _by_logit(job: SimilarityJob, model: CrossEncoder) -> list[Grade]:
    parts = {
        (answer, text): _side_by_side(model, encodable(answer), encodable(text))
        for answer, own in job.answers
        for text in own
    }
    pairs = [pair for own in parts.values() for pair in own]
    logits = model.logits(pairs, job.settings.batch_size, parallel=True)
    scores = dict(zip(pairs, expit(logits[:, 0]).tolist(), strict=True))
    return [
        _closest(
            {text: float(np.mean([scores[pair] for pair in parts[answer, text]])) for text in own},
            max(len(parts[answer, text]) for text in own),
        )
        for answer, own in job.answers
    ]


def _side_by_side(model: CrossEncoder, answer: str, reference: str) -> list[tuple[str, str]]:
    """Pairs that fit the window. Two long texts are read in step; a short one stands beside each piece of the other."""
    if model.length(answer) + model.length(reference) <= model.window:
        return [(answer, reference)]
    half = model.window // 2
    count = max(len(model.cut(text, half)) for text in (answer, reference))
    left, right = (
        [text] * count if model.length(text) <= half else model.cut(text, half, count) for text in (answer, reference)
    )
    return list(zip(left, right, strict=False))


def _closest(similarities: dict[str, float], pieces: int) -> Grade:
    reference = max(similarities, key=similarities.__getitem__)
    note = f" The answer is beyond the model's window, so it was read in {pieces} parts." if pieces > 1 else ""
    value = round(min(max(similarities[reference], 0.0), 1.0), 6)
    return Score(value, f"Similarity {value:.2f} to {quoted(reference)}.{note}")
