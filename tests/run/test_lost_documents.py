import pytest

from tests.support.rig import lost, open_rig, right


def wrong(number):
    return right(number) | {"answer": f"Locker {number} opens with a key."}


@pytest.mark.parametrize(
    ("before", "after", "pages"),
    [(wrong, wrong, False), (wrong, lost, True), (lost, lost, True)],
    ids=["another model", "lost beside better answers", "lost beside documents added"],
)
async def test_cases_that_improved_make_up_for_worse_answers_but_not_for_lost_documents(tmp_path, before, after, pages):
    with open_rig(tmp_path, cases=30) as rig:
        rig.configure(judge_anchors=0)
        rig.reply = lambda number: (before if number >= 24 else right)(number)
        await rig.run(3)
        rig.reply = lambda number: (after if number < 6 else right)(number)
        await rig.run(5 if pages else 2)

        told = [request.json for request in rig.webhook.requests if request.json["kind"] == "quality_drop"]
        assert [(each["event"], each["cause"]) for each in told] == [("opened", "retrieval")] * pages
