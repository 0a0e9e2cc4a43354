import pytest

from tests.support.rig import alerts_of, case


def misspell(rig, column):
    rig.write_cases({("oops" if key == column else key): value for key, value in case(n).items()} for n in range(40))


@pytest.mark.parametrize(
    ("edit", "lost"),
    [
        (lambda rig: misspell(rig, "reference_answer"), "correctness any more: the case has no reference answer"),
        (lambda rig: misspell(rig, "relevant_document_ids"), "recall@3 any more"),
        (lambda rig: rig.configure(columns={"reference_answer": None}), "correctness any more"),
    ],
)
async def test_an_edit_that_leaves_a_metric_no_case_alerts_until_it_is_mended(rig, edit, lost):
    await rig.run()
    edit(rig)
    assert alerts_of(await rig.run(days=2)) == [("coverage_drop", "ongoing")]
    assert lost in rig.webhook.requests[0].json["summary"]

    rig.write_cases(map(case, range(40)))
    rig.configure(columns={})
    await rig.run()
    assert rig.messages == [("coverage_drop", "opened"), ("coverage_drop", "resolved")]


async def test_it_can_be_accepted(rig):
    await rig.run()
    misspell(rig, "reference_answer")
    await rig.run()
    rig.command("accept", "--reason", "no references from now on")
    await rig.run(days=2)
    assert [event for _, event in rig.messages] == ["opened", "accepted"]


async def test_dropping_the_metric_on_purpose_claims_no_recovery(rig):
    await rig.run()
    misspell(rig, "reference_answer")
    await rig.run()
    rig.configure(metrics=["recall@3"])
    await rig.run(days=2)
    assert [event for _, event in rig.messages] == ["opened", "withdrawn"]


async def test_a_metric_with_one_case_is_not_lost_on_the_days_that_leave_it_out(rig):
    rig.write_cases(case(n) | ({"reference_answer": None} if n else {}) for n in range(40))
    rig.configure(sample_size=10)
    await rig.run(days=6)
    assert rig.messages == []
