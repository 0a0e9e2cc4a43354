"""A row that holds a whole conversation -> a row, and then a case, for each of its turns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from monitor.datasets import values
from monitor.datasets.columns import field_of
from monitor.datasets.records import RecordReader, case_id
from monitor.datasets.rows import BadRow, Row, Unreadable, quoted
from monitor.domain.answers import Record
from monitor.domain.cases import Turn
from monitor.domain.conversations import MAX_TURNS, with_earlier_answers
from monitor.domain.digest import digest
from monitor.domain.tools import tool_calls_in

# Written beside `turns`, these hold for every turn. Anything else there describes the outcome, and so the last turn.
_SHARED = frozenset(
    ("query_type", "difficulty", "tags", "annotator_notes", "created_at", "last_verified", "must_pass", "")
) | {"failure_indicators", "history"}
_NAME_KEYS = ("conversation_id", "conversation", "name")
_ROLE_KEYS = ("role", "type", "speaker", "from")

Cells = dict[str, object]


@dataclass(frozen=True, slots=True)
class ConversationRow:
    name: str
    turns: tuple[Row, ...]


def split_turns(row: Row | BadRow, reader: RecordReader) -> Row | BadRow | ConversationRow:
    """Any other row comes back as it is."""
    if isinstance(row, BadRow) or (column := _turns_column(row, reader)) is None:
        return row
    reader.used.setdefault("turns", {})[column] = None
    around = {name: value for name, value in row.values.items() if name != column and value not in (None, "", [])}
    try:
        name = _take_name(around, reader)
        turns = _turns(row.values[column], around, reader)
    except Unreadable as error:
        return BadRow(row.place, f"{quoted(column)} {error}")
    rows = []
    for number, turn in enumerate(turns, 1):
        own = {field_of(key, reader.columns) for key, value in turn.items() if value is not None} - {""}
        inherited = {
            key: value
            for key, value in around.items()
            if (field := field_of(key, reader.columns)) not in own and (field in _SHARED or number == len(turns))
        }
        rows.append(Row(f"{row.place}, turn {number}", inherited | turn, row.from_table))
    if column == "conversationTurns" and len(rows) == 1 and not name:  # Bedrock writes every question so
        return replace(rows[0], place=row.place)
    return ConversationRow(name, tuple(rows))


def read_turns(row: ConversationRow, reader: RecordReader) -> list[tuple[str, Record | BadRow]]:
    """Each turn's history ends with the questions before it. The answers to them come when it is asked."""
    # An empty row of a table is passed over, but a conversation cannot go on without one of its turns.
    read = [(turn.place, reader.read(turn) or BadRow(turn.place, "the question is missing")) for turn in row.turns]
    records = [result for _, result in read if isinstance(result, Record)]
    if len(records) < len(read):
        return read
    opening = records[0].case.history
    if stray := next(
        (turn for turn, each in zip(row.turns, records, strict=True) if each.case.history not in ((), opening)), None
    ):
        cause = "a later turn cannot have a history of its own: the turns before it are its history"
        return [(stray.place, BadRow(stray.place, cause))]
    questions = [Turn("user", each.case.question) for each in records]
    name = row.name or f"c-{digest(opening, questions)[:12]}"
    answers = [each.answer.text if each.answer else "" for each in records]
    linked: list[tuple[str, Record | BadRow]] = []
    for index, (turn, record) in enumerate(zip(row.turns, records, strict=True)):
        case = record.case
        has_id = case.id != case_id(case.question, case.history)
        case = replace(
            case,
            id=case.id if has_id else f"{name}-turn-{index + 1}",
            history=(*opening, *questions[:index]),
            conversation=name,
            turn=index + 1,
        )
        answer = record.answer and with_earlier_answers(record.answer, answers[:index])
        linked.append((turn.place, replace(record, case=case, answer=answer)))
    return linked


def _turns_column(row: Row, reader: RecordReader) -> str | None:
    """A row that has a question is a single case, whatever else it has."""
    turns, question = reader.turns_and_question(tuple(row.values))
    if question is None or row.values[question] in (None, ""):
        return turns
    if turns or not _is_recorded_conversation(row.values[question]) or "turns" in reader.columns:
        return None
    if reader.purpose == "answers" and not {"generated_answer", "answer"} & {
        field_of(name, reader.columns) for name in row.values
    }:
        return question
    reader.note(
        f"Of each conversation in {quoted(question)} the last question is asked, with the rest as its history. "
        f"To ask every turn, use --column turns={question}, or the same under the target's `columns`."
    )
    return None


def _is_recorded_conversation(value: object) -> bool:
    """Ragas keeps one where the question belongs, with the last reply too."""
    messages = values.parse_literal(value) if isinstance(value, str) and value.startswith("[{") else value
    return isinstance(messages, list) and len(messages) > 1 and _role(messages[-1]) == "assistant"


def _take_name(around: Cells, reader: RecordReader) -> str:
    ids = [key for key in around if field_of(key, reader.columns) == "id"]
    name = values.text(around[ids[0]] if ids else values.first_value(around, _NAME_KEYS))
    for key in ids:
        reader.used.setdefault("id", {})[key] = None
        del around[key]
    return name


def _turns(value: object, around: Cells, reader: RecordReader) -> list[Cells]:
    items = values.as_list(value)
    if not items:
        raise Unreadable("is empty. Write the questions to ask: a scenario alone is not played out")
    if isinstance(items, str):
        raise Unreadable('must be a list of cases, like [{"question": "..."}, {"question": "..."}]')
    if _role(items[0]):
        turns = _from_messages(items, around, reader)
    else:
        turns = [dict(item) if isinstance(item, dict) else {"question": item} for item in items]
    if len(turns) > MAX_TURNS:
        raise Unreadable(f"has more than {MAX_TURNS} turns. Split the conversation")
    if any(field_of(str(key), {}) == "turns" for turn in turns for key in turn):
        raise Unreadable("holds a turn with turns of its own")
    return [{str(key): cell for key, cell in turn.items()} for turn in turns]


def _role(item: object) -> str | None:
    """None for what is not a message."""
    if not isinstance(item, dict) or not isinstance(role := values.first_value(item, _ROLE_KEYS), str):
        return None
    return values.ROLES.get(role.strip().lower())


def _from_messages(messages: Sequence[Any], around: Cells, reader: RecordReader) -> list[Cells]:
    """DeepEval's and Ragas's form: each message of the user is a turn, and what follows is its reply."""
    if not all(map(_role, messages)):
        raise Unreadable("holds a turn that is not an object with `role` and `content`")
    starts = [index for index, message in enumerate(messages) if _role(message) == "user"]
    if not starts:
        raise Unreadable("has no message from the user")
    if starts[0]:
        reader.note("Messages before the user's first, such as a greeting, are left out of a conversation.")
    exchanges = [messages[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
    turns = [{reader.columns.get("question") or "question": _said(asked), **_reply(rest)} for asked, *rest in exchanges]
    _spread_expected_tools(around, turns, reader)
    if reader.purpose == "eval_set":
        reader.note("In a conversation of messages, the assistant's replies are read as the references.")
        has_outcome = any(field_of(key, reader.columns) == "reference_answer" for key in around)
        for turn in turns[: -1 if has_outcome else None]:
            turn["reference_answer"] = turn.pop("generated_answer", None)
    return turns


def _said(message: Mapping[str, Any]) -> str:
    has_text = values.first_value(message, values.CONTENT_KEYS) is not None
    return values.turns([message])[0].content if has_text else ""


def _reply(messages: Sequence[Mapping[str, Any]]) -> Cells:
    replies = [message for message in messages if _role(message) == "assistant"]
    if not replies:
        return {}
    reply: Cells = {"generated_answer": next(filter(None, map(_said, reversed(replies))), "")}
    if (passages := values.first_value(replies[-1], ("retrieval_context", "contexts"))) is not None:
        reply["contexts"] = passages
    called = [call for message in replies for call in _listed(values.first_value(message, ("tools_called",)))]
    if tool_calls_in(calls := called or list(messages)):
        reply["tool_calls"] = calls
    return reply


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _spread_expected_tools(around: Cells, turns: Sequence[Cells], reader: RecordReader) -> None:
    """A call that is expected of the whole conversation goes to the turn that made it, or else to the last."""
    made = [(call.name, turn) for turn in turns for call in tool_calls_in(turn.get("tool_calls"))]
    for key in [key for key in around if field_of(key, reader.columns) == "expected_tools"]:
        for expected in values.expected_tools(around.pop(key)):
            index = next((at for at, (name, _) in enumerate(made) if name == expected.name), None)
            turn = turns[-1] if index is None else made.pop(index)[1]
            turn[key] = [*_listed(turn.get(key)), expected.document]
