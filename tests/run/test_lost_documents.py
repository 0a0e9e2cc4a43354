import pytest

from tests.support.rig import alerts_of, case, lost, open_rig, right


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


async def test_new_chunks_that_break_some_cases_and_mend_others_are_no_loss(tmp_path):
    def rechunked(number):
        reply = (wrong if number < 6 else right)(number)
        return reply | {"sources": [{"id": f"chunk{number}", "text": f"See the table: code{number}."}]}

    with open_rig(tmp_path, cases=30) as rig:
        rig.configure(judge_anchors=0, metrics=["correctness"])
        rig.reply = lambda number: (wrong if number >= 24 else right)(number)
        await rig.run(3)
        rig.reply = rechunked
        await rig.run(3)
        assert [kind for kind, _ in rig.messages] == ["system_changed"]


DROP = ("quality_drop", "opened")
RANKED = [f"{name}@{k}" for name in ("precision", "recall", "ndcg") for k in (1, 3, 5)]


def manual(number):
    return f"manual{number // 3}"


def found(number, name=manual):
    return right(number) | {"sources": [right(number)["sources"][0] | {"id": name(number)}]}


def next_day(reply):
    """Some answers differ from the last run's, and repeats are word for word: it could be a cache."""
    return lambda number: reply(number) | ({"answer": f"It is code{number}."} if number >= 30 else {})


@pytest.fixture
def rig(tmp_path):
    """Twelve documents with three cases each, and a budget split many ways."""
    with open_rig(tmp_path, cases=36) as rig:
        rig.write_cases(case(number) | {"relevant_document_ids": [manual(number)]} for number in range(36))
        rig.configure(metrics=["correctness", *RANKED, "mrr"], judge_anchors=0, review_size=0)
        rig.reply = found
        yield rig


async def test_a_document_lost_after_one_run_pages_and_stays_open_until_it_is_back(rig):
    await rig.run()
    rig.reply = next_day(lambda number: (lost if number < 3 else found)(number))
    assert alerts_of(await rig.run()) == [DROP]
    message = rig.webhook.requests[-1].json
    assert message["cause"] == "retrieval"
    assert message["summary"].startswith("Retrieval: all 3 broken questions no longer get manual0")

    assert alerts_of(await rig.run(4)) == [("quality_drop", "ongoing")]
    rig.reply = found
    await rig.run(3)
    assert rig.messages == [DROP, ("quality_drop", "resolved")]


def renamed(number):
    return found(number, lambda number: "handbook" if number < 3 else manual(number))


def without_passages(reply):
    return lambda number: reply(number) | {"sources": [{"id": each["id"]} for each in reply(number)["sources"]]}


def missing(*numbers):
    return lambda number: (lost if number in numbers else found)(number)


def among_notices(count):
    """The first document is ranked last, so it is the one that a lower limit cuts off."""

    def reply(number):
        notices = [{"id": f"notice{rank}", "text": f"Notice {rank}."} for rank in range(2)]
        own = found(number)["sources"]
        return right(number) | {"sources": (notices + own if number < 3 else own + notices)[:count]}

    return reply


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (found, missing(0, 3, 6)),
        (missing(9, 13, 17, 21), missing(0, 1, 2, 25)),
        (found, renamed),
        (without_passages(found), without_passages(renamed)),
        (among_notices(3), among_notices(2)),
    ],
    ids=["others still get them", "noisy retrieval", "renamed", "renamed with no passages shown", "fewer passages"],
)
async def test_a_few_cases_that_miss_their_document_are_not_always_a_loss(rig, before, after):
    rig.reply = before
    await rig.run()
    rig.reply = next_day(after)
    assert DROP not in alerts_of(await rig.run())


async def test_a_change_of_system_keeps_the_baseline_of_cases_whose_documents_may_be_lost(rig):
    rig.write_cases(map(case, range(36)))
    rig.reply = lambda number: (lost if number >= 34 else right)(number)
    await rig.run()

    def wordy(number):
        reply = (lost if number < 3 else right)(number)
        return reply | {"answer": f"Thanks for asking about locker {number}. {reply['answer']}"}

    rig.reply = wordy
    [alert] = (await rig.run()).alerts
    assert alert.kind == "system_changed"
    assert {"correctness", "recall@5"} <= set(alert.metrics)
