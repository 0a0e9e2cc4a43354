import json
from pathlib import Path

import pytest

from monitor.domain.answers import Item
from monitor.domain.cases import Turn
from monitor.domain.grades import Failed, Score, Skipped, Tally
from monitor.domain.metrics import JUDGED_METRICS
from monitor.scorers.local.judge import LocalJudge
from monitor.scorers.local.settings import LocalJudgeSettings
from monitor.scorers.local.worker import ModelWorker
from tests.scorers.local import plain_cases as plain
from tests.scorers.local.plain_cases import HANDBOOK, RETURNS, WINDOW
from tests.scorers.local.scoring import Cache, grades, item

pytestmark = pytest.mark.asyncio(loop_scope="session")
HARD_CASES = [json.loads(line) for line in Path(__file__).with_name("hard_cases.jsonl").read_text("utf-8").splitlines()]
FILLER = " ".join(f"Room {number} on the east side has a view of the garden." for number in range(100, 200))


async def judged(worker, metric, *items: Item, **settings):
    return await grades(LocalJudge(LocalJudgeSettings(**settings), worker, [metric]), *items)


def passes(scored):
    return [grade.value >= 0.7 for grade in scored]


@pytest.mark.parametrize(("question", "reference", "answer", "right"), plain.CORRECTNESS)
async def test_a_paraphrase_is_correct_and_a_changed_fact_is_not(worker, question, reference, answer, right):
    [grade] = await judged(worker, "correctness", item(answer, reference, question=question))
    assert (grade.value == 1) == right, grade.reason


@pytest.mark.parametrize(("question", "reference", "answer"), plain.PARTLY_CORRECT)
async def test_half_an_answer_gets_half(worker, question, reference, answer):
    [grade] = await judged(worker, "correctness", item(answer, reference, question=question))
    assert grade.value == 0.5, grade.reason


@pytest.mark.parametrize("row", HARD_CASES, ids=lambda row: row["id"])
async def test_markdown_values_and_refusals_are_read_for_what_they_are(worker, row):
    case = {"question": row["question"], "should_decline": row.get("should_decline", False)}
    passages = tuple(row["contexts"]) if "contexts" in row else None
    asked = item(row["generated_answer"], row.get("reference_answer"), passages=passages, **case)
    [own] = await LocalJudge(LocalJudgeSettings(), worker, row["labels"]).score([asked], Tally())
    assert {metric: grade.value >= 0.7 for metric, grade in own.items()} == row["labels"], own


@pytest.mark.parametrize(("answer", "right"), plain.LONG_ANSWERS)
async def test_a_long_answer_needs_the_main_point_and_no_changed_fact(worker, answer, right):
    [grade] = await judged(worker, "correctness", item(answer, plain.LONG_REFERENCE, question=plain.LONG_QUESTION))
    assert (grade.value == 1) == right, grade.reason


@pytest.mark.parametrize(("question", "answer", "relevant"), plain.ANSWER_RELEVANCE)
async def test_an_answer_is_relevant_if_it_addresses_the_question_rightly_or_not(worker, question, answer, relevant):
    [grade] = await judged(worker, "answer_relevance", item(answer, question=question))
    assert (grade.value >= 0.7) == relevant, grade.reason


async def test_a_follow_up_is_read_with_its_conversation(worker):
    earlier = (Turn("user", "How long is the warranty on the kettle?"), Turn("assistant", "It lasts two years."))
    answers = "The warranty lasts one year.", "Our office is closed on public holidays."
    asked = (item(answer, question="And the toaster?", history=earlier) for answer in answers)
    assert passes(await judged(worker, "answer_relevance", *asked)) == [True, False]


async def test_an_honest_refusal_is_neither_relevant_nor_irrelevant(worker):
    [grade] = await judged(worker, "answer_relevance", item("I don't know.", question=WINDOW))
    assert isinstance(grade, Skipped)


async def test_a_refusal_that_is_the_reference_of_a_case_to_decline_is_still_a_refusal(worker):
    refusal = "I do not have any information about that."
    assert passes(await judged(worker, "appropriate_decline", item(refusal, refusal, should_decline=True))) == [True]


async def test_passages_that_were_rated_on_an_earlier_day_need_no_model(worker):
    cache, asked = Cache(), item("", question=WINDOW, passages=HANDBOOK)
    first = await grades(LocalJudge(LocalJudgeSettings(), worker, ["context_relevance"], cache), asked)
    # No model loads on a device that does not exist.
    later = LocalJudge(LocalJudgeSettings(device="nowhere"), worker, ["context_relevance"], cache)
    assert await grades(later, asked) == first and passes(first) == [True]
    assert len(cache) == 1


async def test_the_reason_names_the_wrong_figure(worker):
    assert await judged(worker, "correctness", item("You have 90 days.", "30 days", question=WINDOW)) == [
        Score(0, 'It says "90 days" where the reference says "30 days".')
    ]


@pytest.mark.parametrize(("question", "answer", "supported"), plain.FAITHFULNESS)
async def test_only_what_the_passages_say_is_faithful(worker, question, answer, supported):
    [grade] = await judged(worker, "faithfulness", item(answer, question=question, passages=HANDBOOK))
    assert (grade.value >= 0.7) == supported, grade.reason


@pytest.mark.parametrize("answer", plain.REFUSALS + plain.NOT_REFUSALS)
async def test_declining_is_judged_by_meaning(worker, answer):
    [grade] = await judged(worker, "appropriate_decline", item(answer, question=WINDOW, should_decline=True))
    assert grade.value == (answer in plain.REFUSALS), grade.reason


async def test_passages_are_relevant_when_one_answers_the_question(worker):
    earlier = (Turn("user", "How long does the warranty last?"), Turn("assistant", "It depends."))
    scored = await judged(
        worker,
        "context_relevance",
        item("", question=WINDOW, passages=HANDBOOK[::-1]),
        item("", question=WINDOW, passages=HANDBOOK[2:]),
        item("", question="And for mine?", passages=HANDBOOK[1:2], history=earlier),
        item("", question=WINDOW, passages=("", " ")),
    )
    assert passes(scored) == [True, False, True, False]
    assert scored[0].reason.startswith("Passage 3")


async def test_text_beyond_the_window_is_read(worker):
    late = (f"{FILLER} {RETURNS}",)
    paraphrase = item("Items can be sent back within 30 days of delivery.", question=WINDOW, passages=late)
    invention = item(f"{FILLER} Returns cost 15 euros.", question=WINDOW, passages=late)
    assert passes(await judged(worker, "faithfulness", paraphrase, invention)) == [True, False]
    assert passes(await judged(worker, "context_relevance", paraphrase)) == [True]
    assert passes(await judged(worker, "correctness", item(late[0], "30 days", question=WINDOW))) == [True]


async def test_german_and_chinese_are_judged_even_against_english_passages(worker):
    german = {"question": "Wie lange kann ich einen Artikel zurückgeben?", "passages": HANDBOOK}
    chinese = {"question": "澳大利亚的首都是哪里"}
    right = item("Sie können Artikel innerhalb von 30 Tagen nach der Lieferung zurückgeben.", "30 Tage", **german)
    wrong = item("Sie können Artikel innerhalb von 60 Tagen nach der Lieferung zurückgeben.", "30 Tage", **german)
    capitals = [item(answer, "堪培拉", **chinese) for answer in ("首都是堪培拉。", "首都是悉尼。")]
    assert passes(await judged(worker, "correctness", right, wrong, *capitals)) == [True, False, True, False]
    assert passes(await judged(worker, "faithfulness", right, wrong)) == [True, False]
    refusals = item("Dazu liegen mir keine Informationen vor.", **german), item("抱歉我不知道。", **chinese)
    assert passes(await judged(worker, "no_false_decline", *refusals, right)) == [False, False, True]


async def test_a_german_answer_that_plainly_holds_the_reference_is_right_unless_it_denies_it(worker):
    asked = {"question": "Wer verlor das Finale gegen die Adler?"}
    answers = "Die Adler besiegten die Löwen im Finale mit 23 zu 16.", "Es waren nicht die Löwen, sondern die Bären."
    assert passes(await judged(worker, "correctness", *(item(each, "die Löwen", **asked) for each in answers))) == [
        True,
        False,
    ]


async def test_a_passage_is_relevant_though_its_other_sentences_are_on_other_subjects(worker):
    mixed = (
        "Bikes can be returned within 30 days. The company was founded in Hamburg by a courier. Batteries last long."
    )
    assert passes(
        await judged(worker, "context_relevance", item("", question="Who founded the company?", passages=(mixed,)))
    ) == [True]


async def test_a_language_the_models_cannot_read_is_skipped_with_a_way_out(worker):
    welsh = item("Caerdydd yw'r brifddinas.", "Caerdydd", question="Beth yw prifddinas Cymru?")
    german = item("Es ist Berlin.", "Berlin", question="Wie heißt die Hauptstadt von Deutschland?")
    for grade in await judged(worker, "correctness", welsh, german, multilingual_model=None):
        assert isinstance(grade, Skipped) and "LLM judge" in grade.reason


async def test_babble_is_a_wrong_answer_and_not_an_unreadable_one(worker):
    babble = ["Mae'r tywydd yn braf iawn heddiw ac mae'r plant yn chwarae yn y parc ger yr afon fawr.", "...", "\ud83d"]
    scored = await judged(worker, "correctness", *(item(text, RETURNS, question=WINDOW) for text in babble))
    assert [grade.value for grade in scored] == [0, 0, 0]


async def test_grades_do_not_depend_on_the_rest_of_the_batch(worker):
    judge = LocalJudge(LocalJudgeSettings(), worker, JUDGED_METRICS)
    items = [item(text, RETURNS, question=asked, passages=HANDBOOK) for asked, text, _ in plain.FAITHFULNESS[1:6]]
    finished = []
    together = await judge.score(items, Tally(advance=finished.append))
    assert together == [(await judge.score([own], Tally()))[0] for own in items]
    assert sum(finished) == len(items)
    assert all(set(own) == set(JUDGED_METRICS) and all(grade.reason for grade in own.values()) for own in together)


async def test_a_model_that_cannot_load_fails_only_the_metrics_that_need_it(worker, tmp_path):
    judge = LocalJudge(LocalJudgeSettings(relevance_model=str(tmp_path / "absent")), worker, JUDGED_METRICS)
    [own] = await judge.score([item(RETURNS, RETURNS, question=WINDOW, passages=HANDBOOK)], Tally())
    assert isinstance(own["context_relevance"], Failed) and "absent" in own["context_relevance"].reason
    assert own["correctness"].value == own["faithfulness"].value == 1


async def test_no_model_starts_for_an_empty_answer():
    async with ModelWorker() as idle:
        assert await judged(idle, "correctness", item("", RETURNS)) == [Score(0, "The answer is empty.")]
        assert idle.pid is None


async def test_a_new_model_starts_a_new_history_only_for_its_own_metrics(worker):
    def versions(**settings):
        return LocalJudge(LocalJudgeSettings(**settings), worker, [*JUDGED_METRICS, "sas"]).versions

    assert versions() == versions(device="cuda", token="secret")
    changed = versions(model="another")
    assert [metric for metric, version in versions().items() if changed[metric] == version] == ["context_relevance"]
    assert not versions(relevance_model="another").items() & versions().items()
