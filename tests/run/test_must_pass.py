import pytest

from tests.support.rig import case, lost, open_rig, right


@pytest.fixture
def rig(tmp_path):
    with open_rig(tmp_path, cases=60) as rig:
        rig.write_cases(case(n) | {"must_pass": n in (7, 8)} for n in range(60))
        rig.configure(sample_size=5, judge_anchors=0)
        yield rig


def times_asked(rig, number):
    return sum(request.json["question"] == case(number)["question"] for request in rig.endpoint.requests)


async def test_a_marked_case_is_asked_on_every_run_and_pages_alone_until_it_is_mended(rig):
    run = await rig.run(2)
    assert (times_asked(rig, 7), run.cases, rig.messages) == (2, 5, [])

    rig.reply = lambda number: (lost if number == 7 else right)(number)
    await rig.run(2)
    [page] = [request.json for request in rig.webhook.requests]
    assert (page["kind"], page["severity"], times_asked(rig, 7)) == ("case_failing", "critical", 8)
    assert '"What is the code of locker 7?" failed correctness 3 times in a row' in page["summary"]

    rig.reply = lambda number: (lost if number in (7, 8) else right)(number)
    await rig.run()
    rig.mend()
    await rig.run()
    assert [event for _, event in rig.messages] == ["opened", "worsened", "resolved"]


async def test_one_bad_answer_is_no_page_and_taking_the_mark_off_is_no_recovery(rig):
    rig.reply = lambda number: (lost if number == 7 and times_asked(rig, 7) <= 1 else right)(number)
    await rig.run()
    assert rig.messages == []

    rig.reply = lambda number: (lost if number == 7 else right)(number)
    await rig.run()
    rig.write_cases(map(case, range(60)))
    run = await rig.run()
    assert [alert.shown_state for alert in run.alerts] == ["withdrawn"]
