"""What can be said of every real answer without a model. Like metrics, each is 1 when all is well."""

import re
from collections.abc import Collection, Sequence
from functools import cached_property

from monitor.domain.answers import Item
from monitor.domain.digest import digest
from monitor.domain.grades import Grade, Score
from monitor.domain.metrics import METRICS
from monitor.domain.thinking import without_thinking
from monitor.domain.traffic import Query
from monitor.domain.updating import updated
from monitor.grading.evaluator import without_model

NOT_DECLINED, FOUND_PASSAGES = "not_declined", "found_passages"
NO_THUMBS_DOWN, NOT_ASKED_AGAIN = "no_thumbs_down", "not_asked_again"
LANGUAGE_MATCH = "language_match"
FEEDBACK = NO_THUMBS_DOWN, NOT_ASKED_AGAIN
# People speak of these by what goes wrong.
TROUBLES = {
    NOT_DECLINED: "Declines",
    FOUND_PASSAGES: "Empty retrievals",
    NO_THUMBS_DOWN: "Thumbs-down",
    NOT_ASKED_AGAIN: "Repeated questions",
    "not_truncated": "Cut-off answers",
    LANGUAGE_MATCH: "Answers in the wrong language",
}

_FINE = Score(1.0)
_OPENING = 240  # characters. A long answer often ends by saying what its sources leave out.
_SOURCES = r"(?:documents?|documentation|passages?|sources?|context|texts?|information|knowledge base|excerpts?)"
_DECLINES = re.compile(
    rf"""\b(?:
      (?:i|we)(?:'m|\ am|'re|\ are|\ was|\ were|\ do|\ did|\ can|\ could|\ have)?(?:\ \w+ly)?
        \ ?(?:not|n't|'t|\ unable|\ no)\ (?:\w+\ ){{0,2}}
        (?:know|have|find|found|answer|help|assist|provide|say|tell|see|locate|determine|advise|give|do|aware|sure|certain
          |information|idea|access|details|record|data)
    | {_SOURCES}(?:\ \w+){{0,3}}\ (?:do|does|did)(?:\ not|n't)(?:\ \w+ly)?
        \ (?:contain|mention|say|provide|specify|include|address|cover|answer|state|explain|indicate)
    | not\ (?:\w+\ )?(?:mentioned|specified|covered|available|found|stated|provided)\ in\ (?:\w+\ ){{0,2}}{_SOURCES}
    | none\ of\ the\ (?:\w+\ )?{_SOURCES} | (?:unable\ to|cannot)\ answer
    | (?:no|not\ enough|isn't\ enough|insufficient)\ (?:\w+\ )?(?:information|context|mention|answer|results)
    | (?:outside|beyond|out\ of)\ (?:of\ )?(?:my|the)?\ ?(?:scope|knowledge) | i\ can\ only | empty\ response
    | (?:cannot|can't)\ be\ (?:answered|determined\ from)
    | keine\ (?:\w+\ )?(?:informationen|angaben|antwort) | wei(?:ß|ss)\ ich\ (?:\w+\ )?nicht | nicht\ beantworten
    | ich\ wei(?:ß|ss)\ (?:\w+\ )?nicht | je\ ne\ (?:sais|peux|dispose|trouve)\ pas | je\ n'ai\ (?:pas|aucune)
    | no\ (?:tengo|puedo|encuentro|encontré|dispongo|lo\ sé|sé) | não\ (?:sei|tenho|encontrei|posso|consigo)
    | non\ (?:lo\ so|ho|posso) | ik\ weet\ het\ niet | geen\ informatie
    )\b | 无法回答 | 没有找到 | 我不知道 | わかりません | 分かりません | お答えできません | 見つかりません""",
    re.VERBOSE,
)


class Signals:
    def __init__(self, decline_phrases: Sequence[str] = (), *, without: Collection[str] = ()) -> None:
        self._phrases = sorted(map(_plain, decline_phrases))
        rows = (row for row in METRICS.values() if row.name not in without)
        self._metrics = [row for row in rows if callable(row.scorer) and row.applies_to_traffic]

    @cached_property
    def versions(self) -> dict[str, str]:
        """Scores of different versions are never compared."""
        own = {NOT_DECLINED: digest(_DECLINES.pattern, self._phrases)[:8], FOUND_PASSAGES: "1"}
        return own | dict.fromkeys(FEEDBACK, "1") | {row.name: row.version for row in self._metrics}

    def of(self, query: Query) -> dict[str, Score]:
        """Those that apply. Few users react, so no reaction counts as a good one."""
        grades: dict[str, Grade] = {
            NO_THUMBS_DOWN: _unless(query.thumbs_down, "The user gave it a thumbs-down."),
            NOT_ASKED_AGAIN: _unless(query.asked_again, "The user asked again."),
        }
        if query.answer:
            answer = updated(query.answer, text=without_thinking(query.answer.text))
            declines = self._declines(answer.text)
            grades[NOT_DECLINED] = _unless(declines, "It declines." if answer.text.strip() else "It is empty.")
            if answer.contexts is not None or answer.document_ids is not None:
                grades[FOUND_PASSAGES] = _unless(not (answer.contexts or answer.document_ids), "Nothing was retrieved.")
            if not declines:  # a refusal cites nothing, and one trouble must not count as two
                item = Item(query.case, answer)
                grades |= {row.name: without_model(row, item) for row in self._metrics}
        return {name: grade for name, grade in grades.items() if isinstance(grade, Score)}

    def _declines(self, text: str) -> bool:
        opening = _plain(text.lstrip()[:_OPENING])
        if not opening or _DECLINES.search(opening):
            return True
        return bool(self._phrases) and any(map(_plain(text).__contains__, self._phrases))


def _plain(text: str) -> str:
    return " ".join(text.lower().replace("\u2019", "'").split())


def _unless(trouble: bool | None, reason: str) -> Score:
    return Score(0.0, reason) if trouble else _FINE
