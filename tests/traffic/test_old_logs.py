"""Logs that are past retention when they come, and records that come a second time."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from monitor.domain.traffic import DraftCase, period_of
from monitor.store import traffic, traffic_copies, traffic_counts
from monitor.store.database import Database
from monitor.traffic import intake, repeats
from monitor.traffic.languages import count_languages
from tests.support.traffic import everything_stored, load, record
from tests.traces.spans import START, Desk, rag_trace
from tests.traffic.test_drop_alerts import NO_MODELS, check
from tests.traffic.test_languages import ENGLISH


@pytest.fixture
def desk(database_url):
    with closing(Database(database_url)) as database:
        yield Desk(database)


def counted(connection):
    sums = traffic_counts.totals(connection, "support", 0, period_of(datetime.now(UTC)) + 1)
    return {metric: (each.records, each.total) for (metric, _), each in sums.items()}


async def read(rig, query, *arguments):
    async with rig.monitor() as monitor:
        return await monitor.database.fetch(query, *arguments)


async def left_after(rig, days):
    rig.day += timedelta(days=days)
    async with rig.monitor() as monitor:
        await monitor.forget_old_traffic(rig.day)
    return await read(rig, traffic.count, "support")


def log_of(at, size=4):
    return [record(n, at=at + timedelta(minutes=n + 1), id=f"{at} {n}") | ENGLISH for n in range(size)]


async def test_an_old_log_and_its_draft_are_kept_for_a_week(rig_on_each_database):
    rig = rig_on_each_database
    load(rig, log_of(rig.day - timedelta(days=40)))
    async with rig.monitor() as monitor:
        first = (await monitor.database.fetch(traffic.load, [1]))[1]
        drawn = DraftCase(case=first.case, asked_at=first.at, times_asked=1, suggestion=None)
        await monitor.database.commit(traffic_copies.replace_draft, "support", [drawn])
    assert await left_after(rig, 7) == 4
    assert len(await read(rig, traffic_copies.draft, "support")) == 1
    assert await left_after(rig, 1) == 0
    assert "locker" not in everything_stored(rig)


async def test_what_retention_deleted_is_neither_counted_nor_spared_when_its_log_comes_again(rig):
    rig.configure(traffic=NO_MODELS | {"retention_days": 2})
    log, earlier = log_of(rig.day - timedelta(days=1)), log_of(rig.day - timedelta(days=9), 3)
    load(rig, log)
    await check(rig)
    assert await left_after(rig, 4) == 0
    assert load(rig, earlier + log).added == 7
    await check(rig)
    sums = await read(rig, counted)
    assert sums["not_declined"] == sums["language_match"] == (7, 7)
    assert await left_after(rig, 0) == 3


@pytest.mark.parametrize("first_days_ago", [[1], [2000, 0]], ids=["the same hour", "a stray date"])
async def test_another_log_of_a_time_that_retention_has_reached_is_counted_and_spared(
    rig_on_each_database, first_days_ago
):
    rig = rig_on_each_database
    rig.configure(traffic=NO_MODELS | {"retention_days": 2})
    start = rig.day - timedelta(days=1)
    for days in first_days_ago:
        load(rig, log_of(rig.day - timedelta(days=days)))
    assert await left_after(rig, 4) == 0
    before, _ = (await read(rig, counted))["not_declined"]
    assert load(rig, log_of(start + timedelta(seconds=30), 3)).added == 3
    assert (await read(rig, counted))["not_declined"][0] == before + 3
    assert await left_after(rig, 0) == 3


async def test_a_deleted_record_without_an_id_is_known_though_it_has_gained_feedback(rig_on_each_database):
    rig = rig_on_each_database
    rig.configure(traffic=NO_MODELS | {"retention_days": 2})
    event = record(1, at=rig.day + timedelta(seconds=61.25), question="Is bob@example.com mine?")
    load(rig, [event])
    assert await left_after(rig, 4) == 0
    load(rig, [event | {"feedback": "down"}])
    assert (await read(rig, counted))["not_declined"] == (1, 1)


async def test_a_date_alone_does_not_make_a_deleted_records_question_the_same_event(rig):
    rig.configure(traffic=NO_MODELS | {"retention_days": 2})
    first, second = (record(1, id=each, time=str(rig.day.date())) for each in "ab")
    load(rig, [first])
    assert await left_after(rig, 4) == 0
    load(rig, [first, second])
    assert (await read(rig, counted))["not_declined"] == (2, 2)


def test_records_that_share_a_time_are_not_each_held_against_all_the_others(rig, monkeypatch):
    compared, compare = [], repeats._is_same_event
    monkeypatch.setattr(repeats, "_is_same_event", lambda *pair: compared.append(pair) or compare(*pair))
    for start in 0, 50:
        log = [record(n, at=rig.day + timedelta(hours=1), question=f"Case {n}?") for n in range(start, start + 50)]
        assert load(rig, log).added == 50
    assert len(compared) <= 50


async def test_a_trace_that_is_restored_counts_once_for_its_language(desk):
    for _ in range(2):
        desk.send(rag_trace(0, ENGLISH["question"], ENGLISH["answer"]))
        assert len(desk.wait()) == 1
        await count_languages(
            desk.database, desk.target, desk.query(traffic.report, "support").languages_up_to, desk.now
        )
        with desk.database.write() as connection:
            traffic.forget(connection, "support", START + timedelta(days=1))
    assert desk.query(counted)["language_match"] == (1, 1)


@pytest.mark.parametrize("batch", [1, 2000])
@pytest.mark.parametrize("sessions", [("a", "a"), (None, "a"), (None, None)])
async def test_a_log_without_ids_may_come_again_with_feedback(rig_on_each_database, monkeypatch, sessions, batch):
    rig = rig_on_each_database
    monkeypatch.setattr(intake, "_BATCH_RECORDS", batch)
    event = record(1, at=rig.day + timedelta(seconds=61), question="Is bob@example.com mine?")
    assert load(rig, [event | {"session": sessions[0]}] * 2).added == 2
    event |= {"session": sessions[1]}
    again = [event | {"feedback": "down"}, event | {"feedback": "up"}, event | {"asked_again": False}]
    assert [(each.added, each.duplicates) for each in (load(rig, again), load(rig, again))] == [(1, 2), (0, 3)]
    assert (await read(rig, counted))["no_thumbs_down"] == (3, 2)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"session": "a"}, {"session": "b"}),
        ({}, {"answer": "Another."}),
        ({}, {"question": "Another?"}),
        ({"user_group": "trial"}, {"user_group": "paid"}),
        ({"id": "a"}, {"id": "b"}),
    ],
)
def test_two_users_at_the_same_moment_are_two_records(rig, one, other):
    event = record(1, at=rig.day + timedelta(seconds=61))
    assert [load(rig, [event | each]).added for each in (one, other)] == [1, 1]
