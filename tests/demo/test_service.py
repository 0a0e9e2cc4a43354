import json
import re
import subprocess

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.demo.corpus import CASES, HANDBOOK, Passage, read_corpus
from monitor.demo.rag import REFUSAL, SampleRag
from monitor.demo.service import sample_service
from monitor.domain.errors import InputError
from tests.support.command import COMMAND, rag_monitor

RETURNS = "How long can unopened accessories be returned?"
PASSAGES = read_corpus(HANDBOOK)
ROWS = [json.loads(line) for line in CASES.read_text().splitlines()]


@pytest.fixture
def rag():
    return SampleRag(PASSAGES)


def test_the_eval_set_has_every_query_type_and_names_only_documents_that_exist(rag):
    assert {row["query_type"] for row in ROWS} == {"factual_lookup", "policy_procedural", "synthesis", "edge_case"}
    assert {document for row in ROWS for document in row.get("relevant_document_ids", ())} == rag.documents


def test_a_healthy_service_finds_every_answerable_question_its_document(rag):
    for row in ROWS:
        if not row.get("should_decline"):
            assert {source.id for source in rag.ask(row["question"]).sources} & set(row["relevant_document_ids"])


def test_it_declines_what_the_handbook_does_not_cover(rag):
    assert rag.ask("Who is the chief executive?").answer == REFUSAL


def test_answers_vary_between_two_wordings_at_most_and_the_seed_repeats_them():
    def month(seed):
        rag = SampleRag(PASSAGES, seed=seed)
        return [[rag.ask(row["question"]).answer for _ in range(5)] for row in ROWS]

    assert month(1) == month(1) != month(2)
    assert max(len(set(answers)) for answers in month(1)) == 2


@pytest.mark.parametrize(
    ("text", "question", "answer"),
    [
        ("Das Lager steht in Köln. Es öffnet am 3. März.", "Wann öffnet es?", "Es öffnet am 3. März."),
        ("仓库位于上海。退货期限是30天。", "退货期限是多少天？", "退货期限是30天。"),  # noqa: RUF001
    ],
)
def test_it_answers_in_german_and_chinese(text, question, answer):
    rag = SampleRag([Passage(id="a", text=text), Passage(id="b", text="Something else.")])
    assert rag.ask(question).answer == answer


def test_each_fault_breaks_its_own_stage_and_mending_undoes_it(rag):
    healthy = rag.ask(RETURNS)

    def under(kind):
        rag.mend()
        rag.damage(kind, documents=["refund-policy.md"])
        return rag.ask(RETURNS)

    assert "60 days" in healthy.answer
    assert "refund-policy.md" not in {source.id for source in under("index").sources}
    spoilt, refused, edited = under("generation"), under("refusals"), under("sources")
    assert spoilt.sources == refused.sources == healthy.sources
    assert spoilt.answer not in (healthy.answer, REFUSAL)
    assert refused.answer == REFUSAL
    assert "10 days" in edited.answer
    assert edited.answer in edited.sources[0].text
    rag.mend()
    assert (rag.ask(RETURNS).answer, rag.ask(RETURNS).sources) == (healthy.answer, healthy.sources)


def test_long_answers_are_reworded_in_markdown_and_cite_the_passage_that_holds_them():
    rag = SampleRag(PASSAGES, wordings=12)

    replies = [rag.ask("How long does standard shipping take?") for _ in range(60)]

    answers = {reply.answer for reply in replies}
    assert 5 < len(answers) <= 24  # it may slip to its second-best sentence
    assert any("**7 business days**" in answer for answer in answers)
    assert all(len(answer.split()) > 20 and "\n\n" in answer for answer in answers)
    for reply in replies:
        cited = re.findall(r"(\d+)[^\d\n]* \[(\d)\]\.", reply.answer)
        assert cited
        assert all(figure in reply.sources[int(number) - 1].text for figure, number in cited)


@pytest.mark.parametrize("kind", ["index", "generation", "refusals", "sources"])
def test_each_fault_spoils_a_long_answer_too(kind):
    rag = SampleRag(PASSAGES, wordings=3)
    assert "60 days" in rag.ask(RETURNS).answer

    rag.damage(kind, documents=["refund-policy.md"])

    assert "60 days" not in rag.ask(RETURNS).answer


@pytest.mark.parametrize("wordings", [0, 3])
@given(question=st.text(), kind=st.sampled_from(["index", "generation", "refusals", "sources"]), share=st.floats(0, 1))
def test_any_question_gets_a_reply_under_any_fault(wordings, question, kind, share):
    rag = SampleRag(PASSAGES[:5], wordings=wordings)
    rag.damage(kind, share=share)
    assert rag.ask(question).answer
    assert rag.ask(f"refund {question}").answer


def test_it_can_be_damaged_and_mended_over_http_and_reports_a_new_version_each_time():
    with sample_service() as service, httpx.Client(base_url=service.address) as client:
        healthy = client.post("/ask", json={"question": RETURNS}).json()
        client.post("/damage", json={"kind": "index", "share": 1}).raise_for_status()
        damaged = client.post("/ask", json={"question": RETURNS}).json()
        client.post("/mend").raise_for_status()
        mended = client.post("/ask", json={"question": RETURNS}).json()
        mistyped = client.post("/damage", json={"kind": "index", "documents": ["refunds.md"]})

    assert healthy["sources"][0]["id"] == "refund-policy.md"
    assert (damaged["answer"], damaged["sources"]) == (REFUSAL, [])
    assert mended["sources"] == healthy["sources"]
    assert len({reply["version"] for reply in (healthy, damaged, mended)}) == 3
    assert (mistyped.status_code, mistyped.json()["detail"]) == (422, "The corpus has no document 'refunds.md'")


@pytest.mark.parametrize(
    ("content", "message"),
    [('{"id": 1, "text": "a"}\n{"id": 2}', "line 2: text"), ("id,text", "line 1: Invalid JSON"), ("\n", "no passages")],
)
def test_a_bad_corpus_is_refused_by_line(tmp_path, content, message):
    (tmp_path / "corpus.jsonl").write_text(content)
    with pytest.raises(InputError, match=message):
        read_corpus(tmp_path / "corpus.jsonl")


def test_the_command_serves_until_sigterm_and_a_second_one_says_that_the_port_is_taken():
    with subprocess.Popen([COMMAND, "demo-service", "--port", "0"], stderr=subprocess.PIPE, text=True) as process:
        try:
            url = httpx.URL(re.search(r"http\S+", process.stderr.readline())[0])
            assert "60 days" in httpx.post(url, json={"question": RETURNS}, timeout=60).json()["answer"]
            assert "cannot listen" in rag_monitor("demo-service", "--port", url.port, expect=2).stderr
        finally:
            process.terminate()
    assert process.returncode == 0
