from datetime import timedelta

from monitor.domain.traffic import period_of
from monitor.store import traffic_counts
from monitor.traffic import languages
from tests.support.traffic import load, record
from tests.traffic.test_drop_alerts import NO_MODELS, check, days

ENGLISH = {"question": "What is the code that opens the locker?", "answer": "The code is the one that you chose."}
GERMAN = {"answer": "Der Code ist derselbe, den Sie bei der Anmeldung gewählt haben."}


async def test_answers_that_turn_to_another_language_raise_an_alert(rig):
    rig.configure(traffic=NO_MODELS)
    days(rig, 8, size=40, more=lambda number: ENGLISH)
    assert await check(rig) is None
    days(rig, 1, size=40, more=lambda number: ENGLISH | GERMAN)
    finding = (await check(rig)).finding
    assert finding.summary.startswith("Answers in the wrong language rose to 100%")
    assert {each.after for each in finding.examples} == {GERMAN["answer"]}


async def test_each_period_gives_a_sample_that_is_counted_once(rig, monkeypatch):
    monkeypatch.setattr(languages, "_A_PERIOD", 5)
    rig.configure(traffic=NO_MODELS)
    load(rig, [record(n, at=rig.day + timedelta(hours=6 * (n % 2)), id=n) | ENGLISH for n in range(30)])
    rig.day += timedelta(days=1)
    for _ in range(2):
        await check(rig)
    async with rig.monitor() as monitor:
        sums = await monitor.database.fetch(traffic_counts.totals, "support", 0, period_of(rig.day))
    counted = {metric: each.records for (metric, _), each in sums.items()}
    assert (counted["language_match"], counted["not_declined"]) == (10, 30)
