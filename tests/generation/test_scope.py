import pytest

from monitor.generation.facts import agreed_answer, facts_in, facts_worth_asking
from monitor.generation.scope import standing_alone

HISTORY = "In the Northern War, Sweden took Riga from Poland, and Anna Berg led the Baltic Fleet."


@pytest.mark.parametrize(
    ("question", "kept"),
    [
        ("When did Sweden take Riga?", True),
        ("Who replaced Berg?", False),
        ("How many ships did the Baltic Fleet lose?", True),
        ("How many ships did Sweden lose at Riga?", False),
        ("When did the army winter in Riga, Poland?", False),
    ],
)
def test_a_title_does_not_say_which_event_is_meant(question, kept):
    assert standing_alone(question, HISTORY, "Northern War") == (f"Northern War: {question}" if kept else None)


def test_a_rule_names_its_documents_subject():
    passage, question = "A full charge takes 4 hours.", "How long does a full charge take?"
    assert standing_alone(question, passage, "Batteries") == f"Batteries: {question}"
    assert standing_alone(question, passage, "Charging") == question


def test_without_a_title_a_question_names_what_its_passage_repeats():
    passage = "Barley likes cool weather. Barley is sown early. Most barley is malted. Farmers export 5 tonnes a year."
    assert standing_alone("How many tonnes do farmers export a year?", passage, "") is None
    assert standing_alone("How many tonnes of barley do farmers export a year?", passage, "")


@pytest.mark.parametrize("sentence", ["Sweden replaced him with Anna Berg in 1701.", "Painting a fence is very easy."])
def test_no_try_is_spent_on_a_sentence_that_cannot_give_a_clear_question(sentence):
    assert facts_worth_asking(sentence, "Northern War") == []


@pytest.mark.parametrize(
    ("sentence", "question", "found", "kept"),
    [
        ("A full van holds 12 bikes.", "How many bikes does a full van hold?", "12", True),
        ("A full van holds up to 12 bikes.", "How many bikes does a full van hold?", "12", False),
        ("Full vans carry 80% of bikes.", "How many bikes do full vans carry?", "80%", False),
    ],
)
def test_a_reference_is_of_the_kind_asked_for_and_keeps_its_limit(sentence, question, found, kept):
    assert bool(agreed_answer(found, question, facts_in(sentence)[0])) == kept
