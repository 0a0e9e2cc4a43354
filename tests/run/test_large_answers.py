import json
from dataclasses import replace

import httpx
from hypothesis import given
from hypothesis import strategies as st

from monitor.domain.answers import Answer, Item
from monitor.domain.grades import Failed, Score
from monitor.domain.text_limits import EXCERPT_CHARACTERS, excerpt_of, size_of, within_limits
from monitor.store import asks
from monitor.store.documents import ANSWER
from monitor.store.tables import ask_texts
from tests.support.rig import METRICS, right


def outcomes(ask):
    return {metric: type(grade) for metric, grade in ask.grades.items()}


async def first_ask(rig):
    async with rig.monitor() as monitor:
        return (await monitor.database.fetch(asks.at_places, [(1, 0)]))[0].ask


async def store_in_place_of_every_answer(rig, answer):
    """As the first release did, with no limit."""
    async with rig.monitor() as monitor:
        with monitor.database.write() as connection:
            whole = ANSWER.dump_json(answer, exclude={"cut"}).decode()
            connection.execute(ask_texts.update().values(answer=whole, passage_ids=None))


async def test_an_answer_over_the_limit_is_kept_as_an_excerpt_and_its_text_is_never_scored(rig):
    rig.reply = lambda number: right(number) | {"answer": f"code{number}" + " on and on" * 25_000}
    rig.configure(metrics=[*METRICS, "exact_match"], sample_size=10)

    run = await rig.run()

    ask = await first_ask(rig)
    assert outcomes(ask) == {"correctness": Failed, "faithfulness": Failed, "exact_match": Failed, "recall@3": Score}
    assert "over 200,000 characters of answer" in run.note
    assert (len(ask.answer.text), ask.answer.cut, rig.judge.calls) == (EXCERPT_CHARACTERS + 1, ("text",), [])
    assert rig.messages


async def test_passages_over_the_limit_spare_the_metrics_that_do_not_read_them(rig):
    rig.reply = lambda n: right(n) | {"sources": [{"id": f"doc{n}", "text": "x" * 1_100_000}]}
    rig.configure(metrics=["correctness", "recall@3"], sample_size=10)

    run = await rig.run()

    assert (run.status, run.overall["correctness"].mean.value) == ("measured", 1)
    assert (await first_ask(rig)).answer.cut == ("contexts",)


async def test_a_huge_stored_answer_is_exported_whole_and_never_graded_again_in_part(rig_on_each_database):
    rig, huge = rig_on_each_database, Answer(text="code0 " * 50_000)
    rig.configure(sample_size=10)
    await rig.run()
    await store_in_place_of_every_answer(rig, huge)

    assert {json.loads(line)["answer"] for line in rig.command("export").stdout.splitlines()} == {huge.text}
    ask = await first_ask(rig)
    assert ask.score("correctness") == 1, "the score that it was given stays"
    async with rig.monitor() as monitor:
        evaluator = await monitor.judges.evaluator(monitor.config, "support", ["correctness"])
        for afresh in False, True:
            (grades,) = await evaluator.grade([Item(ask.case, ask.answer)], judge_afresh=afresh)
            assert isinstance(grades["correctness"], Failed)


async def test_a_page_of_the_api_gives_excerpts_once_it_is_full_and_a_smaller_page_gives_the_rest(rig):
    await rig.run()
    await store_in_place_of_every_answer(rig, Answer(text="a", contexts=("x" * 900_000,)))

    with rig.serve("--no-schedule"):
        async with httpx.AsyncClient(base_url=rig.url, params={"sort": "asked"}) as client:
            page = (await client.get("/api/runs/1/cases")).json()["cases"]
            rest = (await client.get("/api/runs/1/cases", params={"offset": 22})).json()["cases"]

    assert [each["cut"] for each in page] == [[]] * 22 + [["contexts"]] * 18
    assert [each["cut"] for each in rest] == [[]] * 18


@given(st.integers(0, 300_000), st.lists(st.integers(0, 500_000), max_size=4), st.integers(0, 6000))
def test_an_answer_is_either_untouched_or_marked_as_cut(length, passages, ids):
    whole = Answer(text="a" * length, contexts=tuple("p" * size for size in passages), document_ids=("",) * ids)
    for kept in within_limits(whole), excerpt_of(whole):
        assert replace(kept, cut=(), **{part: getattr(whole, part) for part in kept.cut}) == whole
        assert within_limits(kept) == kept
    assert size_of(excerpt_of(whole)) < 3.1 * EXCERPT_CHARACTERS
