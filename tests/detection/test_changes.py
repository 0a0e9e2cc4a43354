import random
from dataclasses import replace

import pytest

from monitor.detection.behaviour import Behaviour
from monitor.detection.case_series import CaseSeries
from monitor.detection.changes import Signal, compare
from monitor.detection.usual_reply import UsualReply
from monitor.domain.answers import Answer
from monitor.domain.cases import Case
from monitor.domain.tools import ToolCall

VOCABULARY = ("refund", "card", "order", "parcel", "invoice", "week", "store", "policy", "limit", "the", "and", "your")


def healthy(number, draw):
    """A cited answer, reworded on each draw, whose last passage varies now and then."""
    own = random.Random(number)
    sentences = [" ".join(own.choices(VOCABULARY, k=9)).capitalize() for _ in range(6)]
    ids = [f"doc{number}-{rank}" for rank in range(5)]
    ids[-1] += "0" * (draw.random() < 0.1)
    return Answer(
        text=" ".join(f"{each} [1]." for each in [*sentences[:2], *draw.sample(sentences[2:], draw.randint(1, 3))]),
        contexts=(". ".join(sentences), *ids[1:]),
        document_ids=tuple(ids),
        system_version="gpt-a",
        prompt_tokens=draw.randint(900, 1100),
    )


def changes(fault=lambda answer: answer, *, cases=30, earlier=3, seed=0, **options):
    draw = random.Random(seed)
    answers = [[*(healthy(n, draw) for _ in range(earlier)), fault(healthy(n, draw))] for n in range(cases)]
    return compare([list(map(Behaviour.of, each)) for each in answers], **options)


def reworded(rewrite):
    return lambda answer: replace(answer, text=rewrite(answer.text))


def other_documents(answer):
    ids, contexts = (tuple(f"new-{each}" for each in old) for old in (answer.document_ids, answer.contexts))
    return replace(answer, document_ids=ids, contexts=contexts)


@pytest.mark.parametrize(
    ("fault", "opening"),
    [
        (reworded(lambda text: " ".join(text.split()[:15])), "Answers are being cut off: 30 of 30 now end in mid-s"),
        (reworded(lambda text: text.replace(" [1]", "")), "Answers have lost their citations: 0 of 30 cite"),
        (reworded(lambda text: text.replace("[1]", "[9]")), "Citations are being invented: 30 of 30"),
        (reworded(lambda text: f"{text} {text}"), "Answers are longer: they now average"),
        (reworded(lambda text: ""), "Answers are empty: 30 of 30"),
        (
            reworded(lambda text: f"Die Erstattung dauert in der Regel {len(text)} Tage."),
            "Answers have changed language: 30 of 30 are now in German",
        ),
        (reworded(lambda text: " ".join(f"{w}{len(text)}" for w in text.split())), "Answers have become nonsense"),
        (reworded(lambda text: f"{text} This is no advice."), 'Answers repeat themselves: 30 of 30 now say "This is'),
        (
            lambda answer: replace(answer, contexts=answer.contexts[:2], document_ids=answer.document_ids[:2]),
            "Fewer passages are retrieved: 2 per answer, where there were 5.",
        ),
        (other_documents, "Retrieval has changed: no question gets doc0-0"),
        (lambda answer: replace(answer, system_version="gpt-b"), "The reported model or version changed from gpt-a"),
        (lambda answer: replace(answer, prompt_tokens=10_000), "More tokens are used: 10,000 per question"),
    ],
)
def test_the_first_sentence_names_the_change(fault, opening):
    assert changes(fault)[0].sentence.startswith(opening)


def test_a_system_that_only_rewords_as_usual_has_not_changed():
    assert not any(changes(seed=seed, earlier=1 + seed % 3, cases=15) for seed in range(30))


def test_fewer_passages_are_not_lost_documents():
    found = changes(lambda answer: replace(answer, contexts=answer.contexts[:2], document_ids=answer.document_ids[:2]))
    assert [each.signal for each in found] == [Signal.PASSAGES]


def test_one_earlier_answer_shows_a_change_of_sources_only_if_they_are_taken_to_be_steady():
    assert not changes(other_documents, earlier=1)
    assert changes(other_documents, earlier=1, steady_sources=True)[0].signal is Signal.SOURCES


def test_marks_that_the_first_release_threw_away_have_not_just_appeared():
    old, new = Answer(text="It takes 30 days."), Answer(text="It takes 30 days.", removed=("[doc1]",))
    assert not compare([[Behaviour.of(old), Behaviour.of(old), Behaviour.of(new)]] * 30)


def test_a_few_cases_are_too_few_to_show_a_change():
    assert not CaseSeries([[0, 1]] * 9).rose(0.1)
    assert CaseSeries([[0, 1]] * 10).rose(0.1)
    assert CaseSeries([[0, 0, 0, 1]] * 5).rose(0.1)


def after_three_of(before, today):
    return compare([list(map(Behaviour.of, [before, before, before, today]))] * 20)


def test_ids_that_are_newly_mapped_are_no_change_of_sources():
    today = healthy(1, random.Random(0))
    assert after_three_of(replace(today, document_ids=None), today) == []


def test_a_trace_that_does_not_come_loses_neither_tools_nor_sources():
    bare = Answer(text="It is on its way.")
    shown = replace(bare, contexts=("Sent.",), tool_calls=(ToolCall(name="get_order"),))
    traced, case = replace(shown, from_trace=("contexts", "tool_calls")), Case(id="q", question="Where is it?")

    assert [each.signal for each in after_three_of(shown, bare)] == [Signal.TOOLS]
    assert UsualReply.of(case, [shown]).difference(bare) == "has lost its usual sources"
    assert after_three_of(traced, bare) == []
    assert UsualReply.of(case, [traced]).difference(bare) is None


@pytest.mark.parametrize("ids", [(), tuple("abcde")])
def test_the_same_passages_under_other_ids_are_no_change(ids):
    """As when a preset begins to read a file's name where it read "blob"."""
    uploaded = [replace(healthy(n, random.Random(n)), document_ids=("blob",) * 5) for n in range(30)]
    cases = [[*[Behaviour.of(each)] * 3, Behaviour.of(replace(each, document_ids=ids))] for each in uploaded]

    assert Signal.SOURCES not in [each.signal for each in compare(cases)]
