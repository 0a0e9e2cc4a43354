from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from monitor.config.targets import TargetSettings
from monitor.datasets.credentials import without_credentials
from monitor.domain.answers import Answer
from monitor.domain.cases import Case, Turn
from monitor.domain.digest import digest
from monitor.domain.tools import ToolCall
from monitor.domain.traffic import Drawn, Query
from monitor.store import traffic
from monitor.store.database import Database
from monitor.store.tables import traffic_counts
from monitor.traffic.intake import Intake, admit, amend, take_in
from monitor.traffic.privacy import fit_to_keep
from monitor.traffic.records import record_documents
from tests.support.rig import case
from tests.web.site import open_site

NOW = datetime(2026, 3, 20, 12, tzinfo=UTC)
ADDRESS = "bob@example.com"


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as opened:
        yield opened


def target(**settings):
    return TargetSettings(name="support", dataset="x", endpoint={"url": "http://127.0.0.1:1"}, traffic=settings)


def query(number, **more):
    return Query(**{"key": digest(number), "at": NOW, "case": Case(id="", question=f"Why {number}?"), **more})


def stored(database):
    with database.read() as connection:
        return list(traffic.newest(connection, "support", offset=0, limit=10_000))


@pytest.mark.parametrize(("mask", "left"), [(True, 0), (False, 15)])
def test_every_text_is_masked_unless_that_is_turned_off(database, mask, left):
    lists = dict.fromkeys(("contexts", "document_ids", "titles"), (ADDRESS,))
    personal = query(
        1,
        case=Case(id="", question=ADDRESS, history=(Turn(ADDRESS, ADDRESS),)),
        answer=Answer(text=ADDRESS, tool_calls=(ToolCall(ADDRESS, ADDRESS, ADDRESS),), **lists),
        **dict.fromkeys(("user_group", "version", "model", "session", "trace_id"), ADDRESS),
    )
    with database.write() as connection:
        admit(connection, target(mask=mask), [personal], sampled=False)
    assert repr(stored(database)).count(ADDRESS) == left


def test_masking_keeps_sessions_apart_and_leaves_random_ids_alone():
    uuid = "550e8400-e29b-41d4-a716-446655440000"
    kept = [fit_to_keep(query(1, session=name), "salt", mask=True) for name in (ADDRESS, "ann@example.com", uuid)]
    assert len({each.session for each in kept}) == 3
    assert kept[2].session == uuid
    assert [fit_to_keep(each, "salt", mask=True) for each in kept] == kept


@pytest.mark.parametrize("order", [1, -1])
def test_a_days_sample_is_the_same_in_whatever_order_it_comes(database, order):
    asked = [query(number, at=NOW + timedelta(days=number % 2)) for number in range(400)]
    with database.write() as connection:
        batches = [asked[start : start + 50] for start in range(0, 400, 50)][::order]
        assert sum(len(admit(connection, target(kept_per_day=20), each, sampled=True)) for each in batches) == 400
    lowest = [key for day in (asked[::2], asked[1::2]) for key in sorted(each.key for each in day)[:20]]
    assert {each.key for each in stored(database)} == set(lowest)


def test_logs_and_graded_records_are_not_pushed_out_of_the_sample(database):
    settings, (*low, high, highest) = target(kept_per_day=2), sorted(map(query, range(10)), key=lambda each: each.key)
    with database.write() as connection:
        admit(connection, settings, [highest], sampled=False)
        admit(connection, settings, [high], sampled=True)
        traffic.add_grades(connection, {traffic.last_id(connection): (Drawn.RANDOM, {})})
        admit(connection, settings, low, sampled=True)
    assert {each.key for each in stored(database)} == {each.key for each in (*low[:2], high, highest)}


def test_an_amended_record_is_masked_and_stored_once(database):
    late = replace(first := query(1), thumbs_down=True, answer=Answer(text=ADDRESS))
    with database.write() as connection:
        admit(connection, target(), [first], sampled=True)
        amend(connection, target(), [(first, late)])
    assert [(each.thumbs_down, each.answer.text) for each in stored(database)] == [(True, "[email]")]


def test_a_record_that_comes_again_with_feedback_gains_it_and_keeps_it(database):
    for more in {}, {"thumbs_down": True}, {"asked_again": False}, {}:
        take_in(database, target(), [query(1, **more)], NOW, intake := Intake())
    assert [(each.thumbs_down, each.asked_again) for each in stored(database)] == [(True, False)]
    assert (intake.added, intake.duplicates) == (0, 1)
    with database.read() as connection:
        counts = connection.execute(traffic_counts.select().where(traffic_counts.c.metric == "no_thumbs_down"))
        assert [(row.records, row.total) for row in counts] == [(1, 0)]


async def test_the_monitors_own_questions_are_left_out_of_a_log(rig):
    during, later = (at := (await rig.run()).started_at).isoformat(), (at + timedelta(hours=1)).isoformat()
    asked = [(case(1)["question"], during), (case(1)["question"], later), ("Where is the canteen?", during)]
    with open_site(rig.config_file) as site:
        log = [{"question": question, "time": time} for question, time in asked]
        taken = site.client().post("/api/targets/support/traffic", json=log).json()
    assert (taken["added"], taken["own_questions"], taken["duplicates"]) == (2, 1, 0)


async def test_rows_without_a_time_or_from_before_the_first_run_are_not_the_canarys(rig):
    rig.configure(canary={"schedule": "* * * * *"})
    first, hour = (await rig.run()).started_at, timedelta(hours=1)
    rows = {}, {"time": (first - hour).isoformat()}, {"time": (first + hour).isoformat()}
    with open_site(rig.config_file) as site:
        logs = ([{"question": case(1)["question"], **row}] for row in rows)
        taken = [site.client().post("/api/targets/support/traffic", json=log).json() for log in logs]
    assert [(each["added"], each["own_questions"]) for each in taken] == [(1, 0), (1, 0), (0, 1)]


def test_late_feedback_is_counted_under_its_groups_usual_spelling(database):
    shouted = query(2, user_group="TRIAL")
    with database.write() as connection:
        admit(connection, target(), [query(1, user_group="trial")], sampled=False)
        admit(connection, target(), [query(3, user_group="trial"), shouted], sampled=True)
        amend(connection, target(), [(shouted, replace(shouted, thumbs_down=True))])
        counts = connection.execute(traffic_counts.select().where(traffic_counts.c.metric == "no_thumbs_down"))
        assert [(row.user_group, row.records, row.total) for row in counts] == [("trial", 3, 2)]


@pytest.mark.parametrize(
    "name", ["gpt-4.1-2025-04-14", "us.anthropic.claude-sonnet-4-20250514-v1:0", "2027.01.04-1530", "bot@1.42.0"]
)
def test_the_name_of_a_model_or_a_release_is_no_phone_number_or_address(name):
    kept = fit_to_keep(query(1, model=name, version=name), "salt", mask=True)
    assert (kept.model, kept.version) == (name, name)
    assert "bob" not in fit_to_keep(query(1, version="bob@163.com"), "salt", mask=True).version


def test_a_personal_session_has_one_hash_in_a_database_and_another_in_the_next(tmp_path):
    sessions = []
    for name in "ab":
        with closing(Database(f"sqlite:///{tmp_path / name}.db")) as database:
            for number in 1, 2:
                with database.write() as connection:
                    admit(connection, target(), [query(number, session="+44 20 7946 0958")], sampled=False)
            sessions.append({each.session for each in stored(database)})
    assert [*map(len, sessions), len(set.union(*sessions))] == [1, 1, 2]


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ('{"db": [{"newPassword": 1234, "max_tokens": 5}]}', '{"db": [{"newPassword": "[secret]", "max_tokens": 5}]}'),
        (r'{"body": "{\"api_key\": \"a b\"}"}', r'{"body": "{\"api_key\": \"[secret]\"}"}'),
        ('{"token": "abcdefgh12345678", "key": "A-1"}', '{"token": "[secret]", "key": "A-1"}'),
        ("{'password': 'two words', 'n': 1}", "{'password': '[secret]', 'n': 1}"),
        ("Authorization: Basic Ym9iOmh1\nAccept: */*", "Authorization: [secret]\nAccept: */*"),
        ("postgres://bob:hunter2@db/x?apikey=abc&n=1", "postgres://bob:[secret]@db/x?apikey=[secret]&n=1"),
        ("Your key is sk-abcdefgh12345678abcd.", "Your key is [secret]."),
        ("Forgot your password: click here.", None),
        ('{"token":"BTC","has_password":true}', None),
    ],
)
def test_credentials_are_told_by_their_name_or_prefix(text, kept):
    assert without_credentials(text) == without_credentials(kept or text) == (kept or text)


def test_records_past_a_pages_room_come_as_excerpts():
    long = "word " * 2000
    large = query(1, case=Case(id="", question=long, history=(Turn("user", long),) * 2), answer=Answer(text=long))
    whole, excerpt = record_documents([large, large], room=50_000)
    assert (whole["answer"], whole["cut"], excerpt["cut"]) == (long, [], ["question", "history", "answer"])
    assert len(str(excerpt)) < 13_000
