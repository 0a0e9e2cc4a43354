"""Column names -> our fields."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from monitor.datasets.rows import Unreadable, quoted
from monitor.datasets.settings import Columns, FieldName

Purpose = Literal["eval_set", "answers", "traffic"]

# Best first: where a file has two names of one field, the earlier is read. "answer" and "document_ids" are not
# fields but names that mean the truth in some files and the system's output in others.
_NAMES: dict[FieldName | Literal["answer", "document_ids"], str] = {
    "id": "id query_id question_id case_id test_id example_id qid",
    "question": "question query_text user_input query input inputs question_text user_question user_query questions "
    "queries prompt q messages input_value frage fragen pregunta preguntas pergunta perguntas domanda vraag pytanie "
    "вопрос 问题 問題 質問 질문",
    "reference_answer": "reference_answer ground_truth_answer ground_truth reference expected_output expected_answer "
    "expected_response truth gold_answer golden_answer correct_answer ideal_answer reference_output expected ideal "
    "ground_truths ground_truth_answers reference_answers expected_answers references erwartete_antwort "
    "referenzantwort musterantwort réponse_attendue respuesta_esperada 参考答案 标准答案 "
    "reference_responses referência referencia référence referenz resposta_esperada resposta_correta risposta_attesa "
    "verwacht_antwoord",
    "acceptable_answer_variants": "acceptable_answer_variants answer_variants acceptable_answers variants",
    "relevant_document_ids": "relevant_document_ids reference_context_ids retrieval_ground_truth relevant_doc_ids "
    "relevant_document_id relevant_doc_id relevant_docs relevant_ids expected_document_ids expected_doc_ids",
    "failure_indicators": "failure_indicators failure_indicator",
    "should_decline": "should_decline should_refuse unanswerable is_impossible",
    "answerable": "answerable is_answerable",
    "must_pass": "must_pass",
    "query_type": "query_type question_type category kategorie catégorie categoría categoria categorie",
    "difficulty": "difficulty schwierigkeit difficulté dificultad",
    "tags": "tags tag",
    "quotations": "quotations",
    "annotator_notes": "annotator_notes notes note comments comment description bemerkung kommentar "
    "commentaire notas 备注",
    "created_at": "created_at created created_on date_created",
    "last_verified": "last_verified last_verified_at verified_at verified_on last_reviewed zuletzt_geprüft",
    "history": "history chat_history conversation_history",
    "turns": "turns conversation_turns",
    "expected_tools": "expected_tools expected_tool_calls reference_tool_calls",
    "tool_calls": "tool_calls tools_called",
    "generated_answer": "generated_answer actual_output response actual_answer predicted_answer predicted_answers "
    "system_answer generated_response prediction",
    "contexts": "contexts retrieved_contexts retrieval_context retrieved_context retrieved_passages passages context "
    "retrieved_documents",
    "retrieved_document_ids": "retrieved_document_ids retrieved_context_ids retrieved_doc_ids retrieved_ids",
    "labels": "labels",
    "answer": "answer answers output outputs output_value a antwort réponse respuesta resposta risposta antwoord "
    "odpowiedź ответ 答案 回答 답변",
    "document_ids": "document_ids doc_ids document_id doc_id dokument_ids dokument_id",
}
ANSWER_MEANINGS = ("answer", "generated_answer")
_PREFIX = re.compile(
    r"_*(inputs?|vars|attributes|(?:additional_?)?metadata|(?:reference_?|expected_?)?outputs?)[._: ]+(.+)", re.I
)
_LABEL = re.compile(r"labels?[._: ]+(.+)", re.I)
_ASSERTION = re.compile(r"assert|__expected\d*", re.I)
_PREFIXED_RANK = 100  # added to the rank of a name found under a prefix, so that a plain column wins


@lru_cache(maxsize=4096)
def normalized_name(name: str) -> str:
    """Without case, spacing or punctuation: `Expected Output`, `expected_output` and `expectedOutput` are one name."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name[:500]).casefold())


_MEANINGS = {
    normalized_name(name): (str(meaning), rank)
    for meaning, names in _NAMES.items()
    for rank, name in enumerate(names.split())
}


@lru_cache(maxsize=4096)
def _meaning(name: str) -> tuple[str, int]:
    """What a name stands for, or "", and its rank among the names of that field."""
    if _ASSERTION.fullmatch(name):
        return "assertion", 0
    if known := _MEANINGS.get(normalized_name(name)):
        return known
    if _LABEL.fullmatch(name):
        return "label", 0
    if not (match := _PREFIX.fullmatch(name)):
        return "", 0
    prefix, rest = normalized_name(match[1]), normalized_name(match[2])
    meaning, rank = _MEANINGS.get(rest, ("", 0))
    if "output" in prefix:
        truth = not prefix.startswith("output")
        if meaning in ANSWER_MEANINGS or rest in ("text", "result", "content"):
            meaning = "reference_answer" if truth else "answer"
        elif meaning in ("question", "id"):
            meaning = ""
    elif prefix == "attributes":  # a span's
        meaning = meaning if rest.removesuffix("value") in ("input", "output") else ""
    elif "metadata" in prefix:
        meaning = "" if meaning == "question" else meaning
    elif rest in ("text", "message", "content"):
        meaning, rank = "question", _PREFIXED_RANK
    return meaning, rank + _PREFIXED_RANK


def is_question(name: str) -> bool:
    return _meaning(name)[0] == "question"


def best_name(names: Iterable[object], meanings: Collection[str]) -> str | None:
    """Of an object's keys, the likeliest to hold one of these fields."""
    fitting = (name for name in names if isinstance(name, str) and _meaning(name)[0] in meanings)
    return min(fitting, key=lambda name: _meaning(name)[1], default=None)


def field_of(name: str, columns: Columns) -> str:
    """What a column holds, going by the mapping and its name alone, or ""."""
    mapped = (field for field, wanted in columns.items() if wanted and find_column(wanted, [name]))
    meaning = _meaning(name)[0]
    return next(mapped, "" if meaning in columns else meaning)


def find_column(wanted: str, names: Collection[str]) -> tuple[str, tuple[str, ...]] | None:
    """The column that a mapping names, and the steps of a dotted path that remain to be taken inside it."""
    steps = wanted.split(".")
    for cut in range(len(steps), 0, -1):
        head = ".".join(steps[:cut]).removesuffix("[]")
        alike = (name for name in names if normalized_name(name) == (normalized_name(head) or None))
        if (name := head if head in names else next(alike, None)) is not None:
            return name, tuple(step.removesuffix("[]") for step in steps[cut:])
    return None


def header_score(names: Collection[str], columns: Columns) -> int:
    """How many fields a row would name if it were the header; 0 unless one is the question or turns."""
    short = [name for name in names if len(name) < 200]
    found = {_meaning(name)[0] for name in short} - {""}
    found |= {field for field, wanted in columns.items() if wanted and find_column(wanted, short)}
    return len(found) if found & {"question", "turns"} else 0


@dataclass(frozen=True, slots=True, kw_only=True)
class ColumnMap:
    """Where each field is in rows that have one set of names."""

    fields: dict[str, tuple[str, tuple[str, ...]]]  # field -> column, and a path inside it
    assertions: tuple[str, ...]  # promptfoo's
    labels: dict[str, str]  # metric -> column
    notes: tuple[str, ...]


def map_columns(names: Collection[str], purpose: Purpose, columns: Columns, in_file: Collection[str] = ()) -> ColumnMap:
    """Map a row's names to fields. `in_file` holds those of the other rows, which can settle what `answer` means."""
    fields: dict[str, tuple[str, tuple[str, ...]]] = {
        field: found
        for field, wanted in columns.items()
        if wanted and field != "turns" and (found := find_column(wanted, names))
    }
    everywhere = {*names, *in_file}
    taken = {found[0] for wanted in columns.values() if wanted and (found := find_column(wanted, everywhere))}
    spelled = {normalized_name(name) for name in everywhere}
    outdated = _outdated_inputs(everywhere - taken, purpose)
    taken |= outdated.keys()
    deepeval = "input" in spelled and bool(spelled & {"expectedoutput", "actualoutput", "retrievalcontext"})
    present = {_meaning(name)[0] for name in everywhere - taken if normalized_name(name) != "context"}
    present |= {field for field, wanted in columns.items() if wanted or field.endswith("_answer")}

    notes = [f"{quoted(old)} is ignored: the run's own is {quoted(new)}." for old, new in outdated.items()]
    assertions, labels = [], {}
    if (flipped := fields.get("should_decline")) and _meaning(flipped[0])[0] == "answerable":
        fields["answerable"] = fields.pop("should_decline")
        notes.append(f"{quoted(flipped[0])} is read as answerable: a case should be declined where it says no.")
    for name in sorted((name for name in names if name not in taken), key=lambda name: _meaning(name)[1]):
        meaning = _meaning(name)[0] or _meaning_of_only_child(name, names)
        if normalized_name(name) == "a" and "q" not in spelled:
            continue  # a choice of a multiple-choice question
        if meaning == "answer":
            meaning, why = _role_of_answer(name, purpose, present)
            notes += [f"{quoted(name)} is read as {why}."] if meaning and meaning not in fields else []
        elif meaning == "document_ids":
            truth = purpose == "eval_set" and "relevant_document_ids" not in present
            truth = truth or "retrieved_document_ids" in present
            if purpose == "answers" and not truth and "relevant_document_ids" not in present:
                notes.append(f"{quoted(name)} is ignored: map it to relevant_document_ids or retrieved_document_ids.")
                continue
            meaning = "relevant_document_ids" if truth else "retrieved_document_ids"

        if meaning in ("", "turns") or meaning in columns:  # a row that comes here is a single case
            continue
        if meaning == "assertion":
            assertions += [] if "reference_answer" in columns else [name]
        elif meaning == "label":
            labels[re.sub(r"\s+", "_", _LABEL.sub(r"\1", name).lower())] = name
        elif deepeval and normalized_name(name) == "context":
            notes.append(f"{quoted(name)} is ignored: in DeepEval it holds the ideal passages, not the retrieved ones.")
        elif meaning not in fields:
            fields[meaning] = (name, ())
        elif normalized_name(rival := fields[meaning][0]) == normalized_name(name):
            raise Unreadable(f"both {quoted(rival)} and {quoted(name)} could be {meaning}. {how_to_map(meaning)}")
        else:
            notes.append(f"{quoted(name)} is ignored: {meaning} is read from {quoted(rival)}.")
    return ColumnMap(fields=fields, assertions=tuple(assertions), labels=labels, notes=tuple(notes))


def _outdated_inputs(names: Collection[str], purpose: Purpose) -> dict[str, str]:
    """Azure's results hold the data set under `inputs`, perhaps with old answers, and the run under `outputs`."""
    if purpose == "eval_set" and not best_name(names, ["reference_answer"]):
        return {}  # its `outputs` are then the reference
    inputs, outputs = ([name for name in sorted(names) if name.startswith(side)] for side in ("inputs.", "outputs."))
    outdated = {}
    for meanings in ANSWER_MEANINGS, ["contexts"], ["retrieved_document_ids"]:
        old = best_name(inputs, ["generated_answer"] if meanings is ANSWER_MEANINGS else meanings)
        if old and (new := best_name(outputs, meanings)):
            outdated[old] = new
    return outdated


def _meaning_of_only_child(name: str, names: Iterable[str]) -> str:
    """LangSmith and promptfoo let people choose the keys, but an only input can be nothing other than the question."""
    if name == "text" and "_id" in names and "title" not in names:  # BEIR's queries; its corpus has titles
        return "" if any(map(is_question, names)) else "question"
    parent, dot, _ = name.partition(".")
    if not dot or sum(other.startswith(parent + dot) for other in names) > 1:
        return ""
    if normalized_name(parent) in ("input", "inputs", "vars"):
        return "" if any(map(is_question, names)) else "question"
    return {"outputs": "answer", "expectedoutput": "reference_answer"}.get(normalized_name(parent), "")


def _role_of_answer(name: str, purpose: Purpose, present: set[str]) -> tuple[str, str]:
    has_reference = bool(present & {"reference_answer", "assertion"})
    if "generated_answer" in present:
        if has_reference or purpose == "traffic":
            return "", ""
        return "reference_answer", "the reference, because the system's output has its own column"
    if has_reference and purpose != "traffic":
        return "generated_answer", "the system's output, because the reference has its own column"
    if purpose == "eval_set":
        return "reference_answer", "the reference, because no other column holds one"
    if purpose == "traffic" or present & {"contexts", "retrieved_document_ids", "labels", "label"}:
        return "generated_answer", "the system's output, because it comes with what a system's run records"
    raise Unreadable(
        f"cannot tell whether {quoted(name)} holds the system's output or the reference. "
        f'Say which with --column "generated_answer={name}" or --column "reference_answer={name}"'
    )


def how_to_map(field: str) -> str:
    return f"Name the column with --column {field}=NAME, or under the target's `columns`"


def listed(names: Iterable[str]) -> str:
    shown = [quoted(name) for name in names]
    return ", ".join(shown[:20]) + (", …" if len(shown) > 20 else "")
