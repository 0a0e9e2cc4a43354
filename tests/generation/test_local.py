import json
from collections import Counter

import pytest

from monitor.datasets.load import load_eval_set
from monitor.demo.corpus import HANDBOOK, read_corpus
from monitor.demo.service import sample_service
from monitor.generation.facts import agreed_answer, facts_in, is_faithful, standing_alone
from tests.support.command import rag_monitor, rag_monitor_json
from tests.support.http import http_server


def fact(sentence, answer):
    return next(each for each in facts_in(sentence) if each.answer == answer)


@pytest.mark.parametrize(
    ("question", "faithful"),
    [
        ("How much is deducted from the refund if the box is missing?", True),
        ("How much is deducted?", False),
        ("How much is deducted from the refund in Spain if the box is missing?", False),
        ("How much is not deducted from the refund if the box is missing?", False),
    ],
)
def test_a_question_keeps_its_sentences_conditions_and_adds_none(question, faithful):
    sentence = "If the box is missing, 40 euros are deducted from the refund."
    assert is_faithful(question, fact(sentence, "40 euros")) == faithful


@pytest.mark.parametrize(
    ("question", "title", "kept"),
    [
        ("When did Toruń build a Vistula bridge?", "", "When did Toruń build a Vistula bridge?"),
        ("When did the river flood Warsaw?", "", None),
        (
            "When did the river flood Warsaw?",
            "Vistula river > History",
            "Vistula river: When did the river flood Warsaw?",
        ),
        ("When did the new bridge open?", "Vistula river", None),
        ("How long is it in Warsaw?", "Vistula river", None),
    ],
)
def test_a_question_about_named_things_says_which(question, title, kept):
    assert standing_alone(question, "The river Vistula passes Kraków, Warsaw and Toruń.", title) == kept


def test_a_figure_in_a_short_sentence_gets_further_tries_that_start_in_its_own_words():
    openings = [
        each.opening for each in facts_in("Failed payments are retried after 3 days.") if each.answer == "3 days"
    ]
    assert openings == ["", "After how many days are failed payments", "What is the"]


def test_the_second_reading_must_find_the_same_whole_answer():
    price = fact("A spare battery costs 420 euros and a charger 30 euros.", "30 euros")
    assert agreed_answer("30", "How much does a charger cost?", price) == "30 euros"
    assert agreed_answer("420 euros", "How much does a charger cost?", price) is None
    places = fact("Bikes are sold in Belgium and Spain.", "Belgium and Spain")
    assert agreed_answer("Belgium", "Where are bikes sold?", places) is None


def test_init_writes_cases_with_the_ids_that_the_endpoint_returns(tmp_path):
    texts = {
        "shop/battery": "A spare battery costs 420 euros.",
        "shop/shipping": "Express shipping costs 49 euros.",
        "fees": "The late fee on an overdue invoice is 10 euros.",
        "de": "Die Lieferung nach Hause kostet bei uns immer genau 12 Euro und dauert nicht lange.",
    }
    (tmp_path / "docs/shop").mkdir(parents=True)
    for name, text in texts.items():
        (tmp_path / f"docs/{name}.md").write_text(text)

    def answer(request):
        words = set(json.loads(request.body or "{}").get("question", "").lower().split())
        name = max(texts, key=lambda name: len(words & set(texts[name].lower().split())))
        return {"answer": texts[name], "sources": [{"id": f"https://example.com/{name}#2", "text": texts[name]}]}

    with http_server(answer) as server:
        result = rag_monitor_json("init", server.url, "--documents", "docs", cwd=tmp_path)
    assert result["endpoint"]["document_ids"] == "map(&without_part(@), sources[].id)"
    assert "as https://example.com/{path_stem}" in result["notes"][0]
    cases = load_eval_set(tmp_path / "eval.jsonl").cases
    assert {(case.reference_answer, *case.relevant_document_ids, *case.quotations) for case in cases} == {
        (reference, f"https://example.com/{name}", texts[name])
        for name, reference in {"shop/battery": "420 euros", "shop/shipping": "49 euros", "fees": "10 euros"}.items()
    }


@pytest.mark.verify
def test_from_a_folder_to_a_page_that_names_the_lost_document(tmp_path):
    (tmp_path / "docs").mkdir()
    for passage in read_corpus(HANDBOOK):
        with (tmp_path / "docs" / passage.id).open("a") as file:
            file.write(f"{'' if file.tell() else f'# {passage.title}'}\n\n{passage.text}")
    with sample_service() as service:
        rag_monitor("init", service.url, "--documents", "docs", cwd=tmp_path, timeout=1200)
        rag_monitor("run", cwd=tmp_path, timeout=1200)
        cases = load_eval_set(tmp_path / "eval.jsonl").cases
        by_count = Counter(case.relevant_document_ids[0] for case in cases).most_common()
        lost = by_count[len(by_count) // 2][0]
        service.rag.damage("index", documents=[lost])
        said = rag_monitor("run", cwd=tmp_path, timeout=1200).stdout
    title = next(passage.title for passage in read_corpus(HANDBOOK) if passage.id == lost)
    assert "quality_drop opened: Retrieval:" in said
    assert f"no longer get {title}" in said
