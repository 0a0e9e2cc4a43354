"""Metrics of an answer's form, which need neither a reference nor a model of meaning."""

from monitor.domain.answers import Item
from monitor.domain.citations import checked_citations, citations, without_marks
from monitor.domain.grades import Score, Skipped
from monitor.domain.languages import evident_languages, language_name
from monitor.domain.text import listed
from monitor.domain.truncation import ends_in_mid_sentence, reported_cut

_ENDING = 40  # characters


def has_citation(item: Item) -> Score:
    return Score(1.0) if citations(item.answer) else Score(0.0, "The answer cites nothing.")


def citations_valid(item: Item) -> Score | Skipped:
    if not (checked := checked_citations(item.answer)):
        return Skipped("the answer has no citation that its sources can confirm or deny")
    if invented := [f"[{name}]" for name, retrieved in checked.items() if not retrieved]:
        return Score(1 - len(invented) / len(checked), f"It cites {listed(invented, 'and')}, which was not retrieved.")
    return Score(1.0)


def not_truncated(item: Item) -> Score | Skipped:
    answer = item.answer
    if (cut := reported_cut(answer)) is not None:
        return (
            Score(0.0, f'The model stopped early, giving the reason "{answer.finish_reason}".') if cut else Score(1.0)
        )
    if not answer.text.strip():
        return Skipped("the answer is empty")
    if ends_in_mid_sentence(answer.text):
        return Score(0.0, f'It ends in mid-sentence: "…{" ".join(answer.text[-_ENDING:].split())}"')
    return Score(1.0)


def language_match(item: Item) -> Score | Skipped:
    case = item.case
    if not (answered := evident_languages(without_marks(item.answer.text))):
        return Skipped("the answer is too short to show its language")
    # A short follow-up is in the language of its conversation.
    conversation = " ".join([case.question, *(turn.content for turn in case.history if turn.role == "user")])
    if not (asked := evident_languages(case.question) or evident_languages(conversation)):
        return Skipped("the question is too short to show its language")
    if set(asked).isdisjoint(answered):
        languages = language_name(answered[0]), language_name(asked[0])
        return Score(0.0, "The answer is in {}, and the question in {}.".format(*languages))
    return Score(1.0)
