import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta, timezone

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import text

from monitor.domain.answers import Answer, Unanswered
from monitor.domain.cases import Case
from monitor.domain.errors import InputError
from monitor.domain.grades import Failed, Score, Skipped, Usage
from monitor.domain.runs import Ask, RunStatus, Trigger
from monitor.store import asks, runs, targets
from monitor.store.cache import StoredCache
from monitor.store.database import Database, StoreError
from monitor.store.spending import StoredLedger
from monitor.store.tables import metadata
from tests.support.http import free_port

NOW = datetime(2026, 3, 2, 8, tzinfo=timezone(timedelta(hours=2)))

words = st.text(max_size=30)
several = st.lists(words, max_size=3).map(tuple)
grades = st.builds(Score, st.floats(0, 1), words) | st.builds(Skipped, words) | st.builds(Failed, words)
cases = st.builds(Case, id=words, question=words, tags=several, last_verified=st.none() | st.dates())
answered = st.builds(
    Ask,
    case=cases,
    reply=st.builds(Answer, text=words, contexts=st.none() | several, document_ids=st.none() | several),
    grades=st.dictionaries(st.sampled_from(["correctness", "recall@5"]), grades),
)
unanswered = st.builds(Ask, case=cases, reply=st.just(Unanswered("It answered 503.")), round=st.integers(0, 3))


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as opened:
        yield opened


def test_the_migrations_build_the_tables_that_the_code_expects(database):
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_processes_that_start_together_on_an_empty_database_all_succeed(database_url):
    command = [sys.executable, "-c", f"from monitor.store.database import Database; Database({database_url!r})"]
    assert [process.wait() for process in [subprocess.Popen(command) for _ in range(3)]] == [0, 0, 0]


def test_a_newer_database_is_refused(database, database_url):
    with database.write() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InputError, match="newer than this rag-monitor"):
        Database(database_url)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(made=st.lists(answered | unanswered, max_size=4))
def test_every_ask_comes_back_as_it_went_in(database, made):
    with database.write() as connection:
        run = runs.begin(connection, "support", Trigger.MANUAL, NOW)
        asks.save(connection, "support", run.id, made)
        stored = asks.of_run(connection, run.id)
    assert [each.ask for each in stored] == made
    assert all(each.at == NOW for each in stored)


def test_only_measured_monitoring_runs_feed_the_baseline(database):
    ask = Ask(case=Case(id="a", question="?"), reply=Answer(text="!"), grades={"sas": Score(1)})
    outcomes = [(Trigger.SCHEDULE, "measured"), (Trigger.GATE, "measured"), (Trigger.SCHEDULE, "unmeasured")]
    with database.write() as connection:
        targets.hold(connection, "support")
        for trigger, status in outcomes:
            run = runs.begin(connection, "support", trigger, NOW)
            runs.finish(connection, replace(run, status=RunStatus(status), usage=Usage(calls=2)))
            asks.save(connection, "support", run.id, [ask])

        assert runs.measured_times(connection, "support", NOW, NOW) == {1: NOW}
        assert (runs.latest(connection)["support"].id, runs.latest_measured(connection)["support"].id) == (3, 1)
        assert runs.totals(connection)["support"].usage.calls == 6


def test_a_run_that_was_given_up_on_cannot_be_saved_later(database):
    with database.write() as connection:
        run = runs.begin(connection, "support", Trigger.SCHEDULE, NOW)
        runs.give_up_unfinished(connection, "support")

        assert not runs.finish(connection, replace(run, status=RunStatus.MEASURED))
        assert runs.get(connection, run.id).status == "interrupted"


def test_requests_share_the_run_that_is_waiting(database):
    with database.write() as connection:
        first, second = runs.request(connection, "support", NOW), runs.request(connection, "support", NOW)
        begun = runs.begin_requested(connection, "support", NOW)

        assert first.id == second.id == begun.id
        assert runs.request(connection, "support", NOW).id != begun.id


def test_a_transaction_that_fails_leaves_nothing(database):
    with pytest.raises(KeyError), database.write() as connection:
        runs.begin(connection, "support", Trigger.MANUAL, NOW)
        raise KeyError
    with database.read() as connection:
        assert runs.recent(connection, "support") == []


def test_spending_from_many_threads_adds_up(database):
    ledger, day = StoredLedger(database), date(2026, 3, 2)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: ledger.add(day, Usage(calls=1, cost=0.5)), range(20)))
    assert ledger.spent_on(day) == Usage(calls=20, cost=10)
    assert ledger.spent_on(day + timedelta(days=1)) == Usage()


def test_the_memo_takes_more_keys_than_one_statement_can(database):
    values = {f"key{number}": b"\x00%d" % number for number in range(6000)}
    StoredCache(database).remember(values)
    assert StoredCache(database).recall([*values, *map(str, range(70_000))]) == values


async def test_a_lock_is_freed_the_moment_its_holder_dies(database, database_url):
    holding = (
        "import asyncio, sys; from monitor.store.database import Database\n"
        "async def hold():\n"
        "    async with Database(sys.argv[1]).lock('a'): print(flush=True); await asyncio.sleep(600)\n"
        "asyncio.run(hold())"
    )
    holder = await asyncio.create_subprocess_exec(sys.executable, "-c", holding, database_url, stdout=subprocess.PIPE)
    await holder.stdout.readline()
    async with database.lock("a", wait=False) as same, database.lock("b", wait=False) as other:
        assert (same, other) == (False, True)
    holder.kill()
    await holder.wait()
    async with asyncio.timeout(30), database.lock("a") as taken:
        assert taken


async def test_a_change_waits_out_a_postgresql_restart(postgres):
    with closing(Database(postgres.new_database())) as database:
        postgres.stop()
        saving = asyncio.create_task(database.commit(runs.begin, "support", Trigger.MANUAL, datetime.now(UTC)))
        await asyncio.to_thread(postgres.start)
        assert (await saving).id == 1


@pytest.mark.parametrize(
    ("url", "error"),
    [
        ("postgresql://me:MARKER@127.0.0.1:{port}/x", StoreError),
        ("postgresql://me:a@MARKER@127.0.0.1:{port}/x", InputError),
        ("mysql://me:MARKER@127.0.0.1/x", InputError),
        ("MARKER", InputError),
        ("sqlite://", InputError),
    ],
)
def test_a_bad_database_address_is_explained_without_its_password(url, error):
    with pytest.raises(error, match="database") as raised:
        Database(url.format(port=free_port()))
    assert "MARKER" not in str(raised.value)
