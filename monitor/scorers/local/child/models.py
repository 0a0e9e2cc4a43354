"""Loading bi-encoders and cross-encoders, from the cache before the hub, and running them on text of any length."""

import hashlib
import math
import pickle
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

from monitor.scorers.local.child.cores import CORES, spread
from monitor.scorers.local.child.packed import accelerate
from monitor.scorers.local.child.writing import QuestionWriter, Reader
from monitor.scorers.local.jobs import ModelSource, ModelUnavailable, Vectors

Row = TypeVar("Row")

_VOCABULARIES: dict[bytes, Any] = {}
_RETRY_AFTER_SECONDS = 60
_SLACK_TOKENS = 8  # special tokens, and a piece that tokenizes a little longer alone than it did in its text


def _backend(tokenizer: Any) -> Tokenizer:
    backend: Tokenizer = getattr(tokenizer, "backend_tokenizer", tokenizer)
    # Without its files, transformers makes a tokenizer of special tokens alone, to which all texts are alike.
    if backend.get_vocab_size(with_added_tokens=False) < 100:
        raise FileNotFoundError("Its tokenizer files are missing.")
    # Three of the default models have one vocabulary, which takes 300 MB each time that it is held.
    backend.model = _VOCABULARIES.setdefault(hashlib.sha256(pickle.dumps(backend.model)).digest(), backend.model)
    return backend


def _cut(tokenizer: Tokenizer, text: str, size: int, at_least: int = 1) -> list[str]:
    """The text in pieces of equal length, each of `size` tokens or fewer."""
    if at_least == 1 and len(text.encode()) < size:
        return [text]
    offsets = tokenizer.encode(text, add_special_tokens=False).offsets
    count = min(max(math.ceil(len(offsets) / size), at_least), len(offsets))
    starts = [0, *(offsets[len(offsets) * piece // count][0] for piece in range(1, count))]
    return [text[start:end] for start, end in zip(starts, [*starts[1:], len(text)], strict=True)]


def _in_batches(
    forward: Callable[[list[Row]], torch.Tensor], rows: Sequence[Row], lengths: Sequence[int], size: int, parallel: bool
) -> Vectors:
    """The output for each row. Like lengths share a batch, and batches hold equal work so that cores end together."""

    @torch.inference_mode()
    def run(batch: NDArray[np.intp]) -> Vectors:
        return forward([rows[index] for index in batch]).float().cpu().numpy()

    order, cores = np.argsort(lengths, kind="stable"), CORES if parallel else 1
    work, count = np.sort(lengths).cumsum(), cores * math.ceil(len(rows) / size / cores)
    batches = np.split(order, work.searchsorted(work[-1] * np.arange(1, count) / count))
    filled = filter(len, batches)
    return np.concatenate(spread(run, filled) if parallel else list(map(run, filled)))[np.argsort(order)]


class CrossEncoder:
    """A model that reads two texts together and classifies the pair."""

    def __init__(self, source: ModelSource, fast: bool, **hub: Any) -> None:
        tokenizer = AutoTokenizer.from_pretrained(source.name, **hub)
        self._model = AutoModelForSequenceClassification.from_pretrained(source.name, **hub).to(source.device).eval()
        accelerate(self._model) if fast else self._model.float()
        config = self._model.config
        self.labels: list[str] = [config.id2label[index].lower() for index in range(config.num_labels)]
        window = min(tokenizer.model_max_length, getattr(config, "max_position_embeddings", 512))
        self.window: int = window - _SLACK_TOKENS
        self._padding = tokenizer.pad_token_id or 0
        self._typed = "token_type_ids" in tokenizer.model_input_names
        self._tokenizer: Tokenizer = _backend(tokenizer)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # a "[SEP]" in an answer is text

    def length(self, text: str) -> int:
        return len(self._tokenizer.encode(text, add_special_tokens=False))

    def cut(self, text: str, size: int, at_least: int = 1) -> list[str]:
        return _cut(self._tokenizer, text, size, at_least)

    def logits(self, pairs: Sequence[tuple[str, str]], batch_size: int = 16, *, parallel: bool = False) -> Vectors:
        """Raw logits, a row for each pair. Callers cut long texts first; what is still too long loses its end."""
        rows = [self._encode(*pair) for pair in pairs]
        if not rows:
            return np.empty((0, len(self.labels)), np.float32)
        return _in_batches(self._classify, rows, [len(ids) for ids, _ in rows], batch_size, parallel)

    def _classify(self, rows: list[tuple[list[int], list[int]]]) -> torch.Tensor:
        ids, types = zip(*rows, strict=True)
        inputs = {
            "input_ids": self._stack(ids, self._padding),
            "attention_mask": self._stack([[1] * len(row) for row in ids], 0),
        }
        if self._typed:
            inputs["token_type_ids"] = self._stack(types, 0)
        logits: torch.Tensor = self._model(**inputs).logits
        return logits

    def _encode(self, first: str, second: str) -> tuple[list[int], list[int]]:
        left, right = (self._tokenizer.encode(text, add_special_tokens=False) for text in (first, second))
        room = self.window + _SLACK_TOKENS - self._tokenizer.num_special_tokens_to_add(True)
        right.truncate(max(room - len(left), room // 2))
        left.truncate(room - len(right))
        pair = self._tokenizer.post_process(left, right)
        return pair.ids, pair.type_ids

    def _stack(self, rows: Sequence[list[int]], padding: int) -> torch.Tensor:
        width = max(map(len, rows))
        return torch.tensor([row + [padding] * (width - len(row)) for row in rows], device=self._model.device)


class BiEncoder:
    """A model that turns one text into a vector."""

    def __init__(self, source: ModelSource, fast: bool, **hub: Any) -> None:
        from sentence_transformers import SentenceTransformer  # seconds to import, and cross-encoders do without

        self._model = SentenceTransformer(source.name, device=source.device, **hub).eval()
        transformer = self._model.transformers_model
        accelerate(transformer) if fast and transformer is not None else self._model.float()
        self._window: int = min(self._model.max_seq_length or 512, 8192)
        self._tokenizer = _backend(self._model.tokenizer)
        self._turn = threading.Lock()

    def pieces(self, text: str) -> list[str]:
        """The text itself if the model can read it whole, or else as many pieces as it takes."""
        with self._turn:
            # The library sets both anew for each batch.
            self._tokenizer.no_padding()
            self._tokenizer.no_truncation()
            if len(text.encode()) < self._window - _SLACK_TOKENS or len(self._tokenizer.encode(text)) <= self._window:
                return [text]
            return _cut(self._tokenizer, text, self._window - _SLACK_TOKENS)

    def embed(self, texts: Sequence[str], batch_size: int = 64, *, parallel: bool = False) -> Vectors:
        """Unit vectors. A text beyond the window gets the mean of its pieces', so that its end counts too."""
        pieces = [self.pieces(text) for text in texts]
        flat = [piece for own in pieces for piece in own]
        vectors = _in_batches(self._embed, flat, list(map(len, flat)), batch_size, parallel)
        sums = np.add.reduceat(vectors, np.cumsum([0, *map(len, pieces[:-1])]))
        units: Vectors = sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12)
        return units

    def _embed(self, texts: list[str]) -> torch.Tensor:
        """What the library's `encode` does, but with only its tokenizer taken in turns."""
        from sentence_transformers.util import batch_to_device

        model = self._model
        with self._turn:
            features = model.preprocess(texts, prompt=model.prompts.get(model.default_prompt_name or ""))
        vectors: torch.Tensor = model(batch_to_device(features, model.device))["sentence_embedding"]
        return vectors[:, : model.truncate_dim]


Model = CrossEncoder | BiEncoder | QuestionWriter | Reader
Kind = TypeVar("Kind", bound=Model)

_KIND_NAMES = {
    CrossEncoder: "cross-encoder",
    BiEncoder: "bi-encoder",
    QuestionWriter: "sequence-to-sequence model",
    Reader: "question-answering model",
}


class Models:
    """The models loaded so far. Without `fast` they run as their libraries do, in float32: a yardstick for tests."""

    def __init__(self, *, fast: bool = True) -> None:
        self._fast = fast
        self._loaded: dict[ModelSource, Model] = {}
        self._failures: dict[ModelSource, tuple[float, str]] = {}
        self._turn = threading.Lock()

    def get(self, source: ModelSource, kind: type[Model] | None = None) -> Model:
        """Raises ModelUnavailable. A failure is remembered for a while, so that each case does not wait it out."""
        with self._turn:
            if source not in self._loaded:
                until, reason = self._failures.get(source, (-math.inf, ""))
                if time.monotonic() < until:
                    raise ModelUnavailable(reason)
                try:
                    self._loaded[source] = self._load(source, kind)
                except Exception as error:  # the libraries raise many kinds
                    reason = _why_not_loaded(source, error)
                    self._failures[source] = (time.monotonic() + _RETRY_AFTER_SECONDS, reason)
                    raise ModelUnavailable(reason) from None
            return self._loaded[source]

    def of_kind(self, kind: type[Kind], source: ModelSource) -> Kind:
        # An encoder is told by its files. The others are what the work takes them for.
        asked: type[Any] = kind
        model = self.get(source, asked if asked in (QuestionWriter, Reader) else None)
        if not isinstance(model, kind):
            raise ModelUnavailable(f"The model {source.name} is not a {_KIND_NAMES[kind]}, which this work needs.")
        return model

    def _load(self, source: ModelSource, kind: type[Model] | None) -> Model:
        if Path(source.name).is_absolute():
            if not Path(source.name).is_dir():
                raise FileNotFoundError("There is no such folder.")
            return self._open(source, kind, local_files_only=True)
        with suppress(Exception):  # absent from the cache, or left incomplete by a download that was cut short
            return self._open(source, kind, local_files_only=True)
        print(f"Downloading the model {source.name}", file=sys.stderr)
        return self._open(source, kind, token=source.token.get_secret_value() if source.token else None)

    def _open(self, source: ModelSource, kind: type[Model] | None, **hub: Any) -> Model:
        config = AutoConfig.from_pretrained(source.name, trust_remote_code=False, **hub)
        classifies = any(name.endswith("ForSequenceClassification") for name in config.architectures or ())
        kind = kind or (CrossEncoder if classifies else BiEncoder)
        return kind(source, self._fast, trust_remote_code=False, **hub)


def _why_not_loaded(source: ModelSource, error: Exception) -> str:
    detail = str(error).strip().partition("\n")[0] or type(error).__name__
    if source.token and (secret := source.token.get_secret_value().strip()):
        detail = detail.replace(secret, "***")
    return (
        f"Could not load the model {source.name} on {source.device}. Check its name, its token if it is private, "
        f"and that it is in the cache or the hub can be reached. ({detail[:300]})"
    )
