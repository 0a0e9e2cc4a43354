"""Whether the passages hold what the question needs, as rated by a search reranker."""

import math
from collections.abc import Iterator, Sequence

from scipy.special import expit

from monitor.domain.grades import Score
from monitor.scorers.local.child.models import CrossEncoder
from monitor.scorers.local.child.text import quoted, sentences, terms

# A reranker's logit of -1.8 meets the pass mark: a passage that answers in other words gets about that.
_MIDPOINT, _SPREAD = -3.5, 2.0
_CERTAIN = 5.0
_WHOLE_BYTES, _PIECE_BYTES = 1200, 500  # in a full window, the reranker overlooks one pertinent sentence


def relevance(question: str, passages: Sequence[str], ranker: CrossEncoder) -> Score:
    """The rating of the best passage. A long one is read in pieces, each rated alone."""
    best, place, text, asked = -math.inf, 0, "", set(terms(question))
    for number, passage in enumerate(passages, 1):
        # Among sentences on other subjects, the reranker undervalues the one that has all of the question's words.
        pointed = [each for each in sentences(passage) if asked and asked <= set(terms(each)) and each != passage]
        for piece in (*_pieces(passage), *pointed[:1]):
            logit = float(ranker.logits([(question, piece)])[0, -1])
            if logit >= _CERTAIN:
                return Score(1.0, f"Passage {number} answers the question: {quoted(piece)}")
            best, place, text = max((best, place, text), (logit, number, piece))
    if not place:
        return Score(0.0, "The passages are empty.")
    value = round(float(expit((best - _MIDPOINT) / _SPREAD)), 4)
    if value >= 0.7:
        return Score(value, f"Passage {place} bears on the question: {quoted(text)}")
    return Score(value, f"No passage holds what the question needs. Passage {place} comes closest: {quoted(text)}")


def _pieces(passage: str) -> Iterator[str]:
    """Runs of whole sentences, each starting with the last of the one before."""
    if passage.strip() and len(passage.encode()) <= _WHOLE_BYTES:
        yield passage
        return
    run: list[str] = []
    for sentence in sentences(passage):
        if len(run) > 1 and len(" ".join([*run, sentence]).encode()) > _PIECE_BYTES:
            yield " ".join(run)
            run = run[-1:]
        run.append(sentence)
    if run:
        yield " ".join(run)
