"""The `sas`, `local_judge` and `local_writer` sections of the configuration."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, SecretStr, ValidationInfo

from monitor.domain.settings import Section

MULTILINGUAL_EMBEDDER = "sentence-transformers/paraphrase-multilingual-mpnet-base-v2"
SMALL_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def _locate(model: str, info: ValidationInfo) -> str:
    if not model.startswith((".", "~")):
        return model
    folder: Path = (info.context or {}).get("folder", Path())
    return str((folder / Path(model).expanduser()).resolve())


ModelName = Annotated[str, Field(min_length=1), AfterValidator(_locate)]


class _Runtime(Section):
    device: str = Field(default="cpu", pattern=r"^[a-z]+(:\d+)?$")
    """Where the models run, as torch names it: `cpu`, `cuda`, `cuda:1`, `mps`."""
    token: SecretStr | None = None
    """A Hugging Face token, for private models."""


class SasSettings(_Runtime):
    """Semantic answer similarity."""

    model: ModelName = MULTILINGUAL_EMBEDDER
    """A bi-encoder or cross-encoder: its name on the Hugging Face hub, or a folder (`./models/sas`)."""
    batch_size: int = Field(default=32, ge=1, le=1024)
    """Texts given to the model at once, on average. It changes speed and memory, not scores."""


class LocalJudgeSettings(_Runtime):
    """The judge used when no LLM judge is configured. Each model is a name on the Hugging Face hub, or a folder."""

    model: ModelName = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
    """The entailment (NLI) model for English."""
    multilingual_model: ModelName | None = "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7"
    """The entailment model for `languages`, loaded only when one of them turns up. With null, they are skipped."""
    languages: frozenset[Annotated[str, Field(pattern=r"^[a-z]{2,3}$")]] = frozenset(
        "ar bn de es fa fr he hi id it ja ko mr nl pl ps pt ru sv sw ta tr uk ur vi zh".split()  # noqa: SIM905
    )
    """ISO 639 codes of the languages that `multilingual_model` reads. Cases in any other are skipped."""
    relevance_model: ModelName = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
    """The cross-encoder that rates a passage against a question."""
    embedding_model: ModelName = SMALL_EMBEDDER
    """The bi-encoder that recognises declining and pairs up sentences."""


class LocalWriterSettings(_Runtime):
    """The models that write an eval set when no LLM judge is configured. They read English only."""

    model: ModelName = "google/flan-t5-base"
    """The instruction-tuned sequence-to-sequence model that writes questions."""
    reader_model: ModelName = "deepset/roberta-base-squad2"
    """The extractive question-answering model that reads the passage a second time."""
