"""What is judged again, and what is not."""

from contextlib import closing

from monitor.config.load import load_config
from monitor.domain.answers import Answer, Item
from monitor.domain.cases import Case
from monitor.domain.grades import Score, Skipped
from monitor.grading.judges import Judges
from monitor.scorers.local.jobs import JudgeReply
from monitor.scorers.local.judge import quotable
from monitor.scorers.local.worker import ModelWorker

CASE = Case(id="a", question="How long do refunds take?", reference_answer="30 days")
PASSAGES = ("Refunds take 30 days.",)


async def graded(rig, metrics, answer, case=CASE, target=None):
    config = load_config(rig.config_file)
    with closing(config.open_database()) as database:
        async with Judges(database) as judges:
            evaluator = await judges.evaluator(config, target, metrics)
            (grades,) = await evaluator.grade([Item(case, answer)])
            return grades, evaluator.versions


async def test_a_reworded_answer_keeps_the_verdict_on_its_passages(rig):
    for text in "Refunds take 30 days.", "It takes 30 days.":
        grades, _ = await graded(rig, ["correctness", "context_relevance"], Answer(text=text, contexts=PASSAGES))

    assert ["context_relevance" in call.axes for call in rig.judge.calls] == [True, False]
    assert [grade.value for grade in grades.values()] == [1, 1]


async def test_a_custom_metric_that_shows_the_judge_more_changes_the_version_of_the_others(rig):
    rig.config["judge"]["custom_metrics"] = {"polite": "It is polite."}
    rig.save()
    answer = Answer(text="30 days", contexts=PASSAGES)
    _, alone = await graded(rig, ["correctness"], answer)
    _, beside = await graded(rig, ["correctness", "polite"], answer)

    assert [bool(call.passages) for call in rig.judge.calls] == [False, True]
    assert alone["correctness"] != beside["correctness"]


async def test_part_of_a_targets_metrics_are_judged_as_the_target_judges_them(rig):
    answer = Answer(text="30 days", contexts=PASSAGES)
    _, part = await graded(rig, ["correctness"], answer, target="support")
    _, whole = await graded(rig, ["correctness", "faithfulness"], answer, target="support")

    assert rig.judge.calls[0].passages
    assert part["correctness"] == whole["correctness"]


async def test_adding_a_language_scores_what_was_skipped(rig):
    case = Case(id="a", question="Wie lange dauert es, bis ich mein Geld nach einer Rückgabe zurückbekomme?")
    answer = Answer(text="30 Tage.", contexts=("Nach einer Rückgabe erhalten Sie Ihr Geld innerhalb von 30 Tagen.",))
    del rig.config["judge"]
    kinds = []
    for languages in ["fr"], ["fr", "de"]:
        rig.config["local_judge"] = {"languages": languages}
        rig.save()
        grades, _ = await graded(rig, ["context_relevance"], answer, case)
        kinds.append(type(grades["context_relevance"]))

    assert kinds == [Skipped, Score]


async def test_the_local_judge_reads_an_answer_again_beside_other_passages(rig, monkeypatch):
    async def declines_unless_quoted(_worker, job):
        ((item, metrics, _),) = job.requests
        return [JudgeReply(dict.fromkeys(metrics, Score(float(item.answer.text in quotable(item)))), {})]

    monkeypatch.setattr(ModelWorker, "run", declines_unless_quoted)
    del rig.config["judge"]
    rig.save()
    text = "We cannot say how long a refund takes."
    for passages, value in ((text,), 1), (PASSAGES, 0):
        grades, _ = await graded(rig, ["no_false_decline"], Answer(text=text, contexts=passages))
        assert grades["no_false_decline"].value == value
