"""The passages that the sample service answers from."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from monitor.domain.errors import InputError

HANDBOOK = Path(__file__).with_name("data") / "handbook.jsonl"
CASES = HANDBOOK.with_name("cases.jsonl")
MAX_CORPUS_MB = 100


class Passage(BaseModel):
    """Passages that share an `id` are chunks of one document."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    id: str
    title: str = ""
    text: str = Field(pattern=r"\S")


def read_corpus(path: Path) -> list[Passage]:
    """Read JSON Lines of `id`, `text` and an optional `title`."""
    try:
        if path.stat().st_size > MAX_CORPUS_MB * 1_000_000:
            raise InputError(f"{path}: the sample service takes a corpus of at most {MAX_CORPUS_MB} MB")
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: a corpus must be saved as UTF-8") from None
    passages = [_passage(line, f"{path}, line {number}") for number, line in enumerate(lines, 1) if line.strip()]
    if not passages:
        raise InputError(f"{path}: the corpus has no passages")
    return passages


def _passage(line: str, where: str) -> Passage:
    try:
        return Passage.model_validate_json(line)
    except ValidationError as error:
        first = error.errors()[0]
        problem = ": ".join([*map(str, first["loc"]), first["msg"]])
        raise InputError(f'{where}: {problem}. Each line is like {{"id": "faq.md", "text": "..."}}') from None
