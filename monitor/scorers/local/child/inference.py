"""The three things that the judge asks of its models: entailment, a search rating and an embedding."""

from collections.abc import Callable, MutableMapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from monitor.domain.digest import digest
from monitor.scorers.local.child.models import BiEncoder, CrossEncoder, Models
from monitor.scorers.local.jobs import ModelSource, ModelUnavailable, Vectors
from monitor.scorers.local.settings import LocalJudgeSettings

CERTAIN = 6.0  # log odds, for what needs no model

Pairs = Sequence[tuple[str, str]]


class Inference(NamedTuple):
    """Log odds."""

    entailment: float
    contradiction: float


Entailment = Callable[[Pairs], list[Inference]]
"""What follows, for each (premise, hypothesis)."""


class JudgeModels:
    """A model is loaded when it is first needed. `outputs` holds those for pairs read before, and takes new ones."""

    def __init__(self, settings: LocalJudgeSettings, models: Models, outputs: MutableMapping[str, bytes]) -> None:
        self.settings = settings
        self._models = models
        self._outputs = outputs
        self._vectors: dict[str, Vectors] = {}

    def infer(self, name: str, pairs: Pairs) -> list[Inference]:
        def log_odds(model: CrossEncoder, new: Pairs) -> Vectors:
            if not {"entailment", "contradiction"} <= set(model.labels):
                raise ModelUnavailable(
                    f"The local judge needs a model with the labels entailment and contradiction; {name} has "
                    f"{', '.join(model.labels[:5])}."
                )
            logits, places = model.logits(new), map(model.labels.index, Inference._fields)
            return np.stack([logits[:, own] - logsumexp(np.delete(logits, own, 1), axis=1) for own in places], 1)

        return [Inference(*row) for row in self._once(name, pairs, log_odds)]

    def rate(self, pairs: Pairs) -> list[float]:
        """The reranker's logit for each (question, text)."""
        rows = self._once(self.settings.relevance_model, pairs, lambda model, new: model.logits(new)[:, -1:])
        return [logit for [logit] in rows]

    def embed(self, texts: Sequence[str]) -> Vectors:
        """Unit vectors. They are cheap to compute and large to store, so they are not among the `outputs`."""
        if new := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            model = self._models.of_kind(BiEncoder, self._source(self.settings.embedding_model))
            self._vectors.update(zip(new, model.embed(new), strict=True))
        return np.array([self._vectors[text] for text in texts])

    def _once(self, name: str, pairs: Pairs, compute: Callable[[CrossEncoder, Pairs], Vectors]) -> list[list[float]]:
        keys = {pair: digest(name, pair) for pair in pairs}
        if new := [pair for pair, key in keys.items() if key not in self._outputs]:
            rows = compute(self._models.of_kind(CrossEncoder, self._source(name)), new)
            self._outputs.update((keys[pair], row.astype("<f4").tobytes()) for pair, row in zip(new, rows, strict=True))
        return [np.frombuffer(self._outputs[keys[pair]], "<f4").tolist() for pair in pairs]

    def _source(self, name: str) -> ModelSource:
        return ModelSource(name, self.settings.device, self.settings.token)
