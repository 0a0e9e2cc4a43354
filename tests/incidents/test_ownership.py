"""Several configurations on one database."""

import asyncio
import copy
import gzip
import json
import shutil
import socket
import sqlite3
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import httpx
import psycopg
import pytest

from monitor.config.load import load_config
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import CONFIGURATION, Finding, Status
from monitor.domain.errors import InputError
from monitor.run.claiming import INSTANCE
from monitor.run.monitor import open_monitor
from monitor.store import incidents, outbox, tables
from tests.store.test_formats import FORMATS
from tests.support.http import Response, free_port, http_server, wait_for
from tests.support.rig import open_rig, right

OPENED, RESOLVED = ("endpoint_failing", "opened"), ("endpoint_failing", "resolved")


@dataclass
class Other:
    """A copy of the rig's configuration, to be edited."""

    file: Path
    config: dict

    def save(self):
        self.file.write_text(json.dumps(self.config))
        return self.file


def copy_of(rig, file, *, webhook=None, **target):
    config = copy.deepcopy(rig.config)
    config["targets"][0] |= {"dataset": str(rig.dataset), **target}
    if webhook:
        config["alerts"] = {"webhook": {"url": webhook.url}}
    (rig.folder / file).parent.mkdir(exist_ok=True)
    other = Other(rig.folder / file, config)
    other.save()
    return other


@pytest.fixture
def servers():
    with ExitStack() as stack:
        yield lambda *respond: stack.enter_context(http_server(*respond))


@pytest.fixture
def staging(servers):
    return {"url": servers(lambda request: right(1)).url}


@pytest.fixture
def shared(tmp_path, postgres):
    with open_rig(tmp_path, postgres.new_database()) as rig:
        yield rig


async def report(monitor, status, target="support", kind=Kind.ENDPOINT_FAILING):
    finding = Finding(kind=kind, status=status, summary="Something happened.")
    await monitor.database.commit(monitor.announcer.report, target, [finding], now=datetime.now(UTC))


async def page(rig, *, delivered=True):
    async with rig.monitor() as monitor:
        await report(monitor, Status.FIRING)
        if delivered:
            await monitor.deliver_now()


def open_alerts(rig):
    return [(each["kind"], each["state"]) for each in rig.json("status")["targets"][0]["open_incidents"]]


async def test_a_test_configuration_leaves_productions_queued_page_alone(rig_on_each_database, servers):
    rig, test_channel = rig_on_each_database, servers()
    rig.webhook.respond = lambda request: Response("down", 503)
    async with rig.monitor() as monitor:
        await report(monitor, Status.FIRING)
        await monitor.drain("webhook")
    rig.webhook.respond = lambda request: "ok"

    rig.command("run", "--config", copy_of(rig, "test.yaml", name="trial", webhook=test_channel).file)
    rig.command("run", "--config", copy_of(rig, "same-name.yaml", webhook=test_channel).file, expect=2)

    assert test_channel.requests == []
    async with rig.monitor() as monitor:
        await monitor.deliver_now()
    assert rig.messages == [OPENED, OPENED]


@pytest.mark.parametrize("file", ["staging.yaml", "staging/monitor.yaml"])
async def test_a_copy_with_another_url_is_refused_and_told_what_to_do(rig_on_each_database, staging, file):
    rig = rig_on_each_database
    await page(rig)
    other = copy_of(rig, file, endpoint=staging)

    for command in ["run"], ["serve"], ["silence", "--for", "1h"]:
        error = " ".join(rig.command(*command, "--config", other.file, expect=2).stderr.split())
        assert "belongs to another configuration" in error
        assert "`database` of its own" in error

    assert open_alerts(rig) == [("endpoint_failing", "open")]
    assert rig.messages == [OPENED]


async def test_a_copy_that_has_run_once_is_still_refused_when_it_is_edited(rig, staging):
    await page(rig)
    other = copy_of(rig, "staging.yaml")
    async with open_monitor(load_config(other.file)):
        pass
    for edit in {"endpoint": staging}, {"endpoint": rig.target["endpoint"] | {"headers": {"X-App": "staging"}}}:
        with pytest.raises(InputError, match="belongs to another"):
            async with open_monitor(load_config(copy_of(rig, "staging.yaml", **edit).file)):
                pass


async def test_check_warns_of_a_refusal_and_claims_nothing(rig_on_each_database):
    rig = rig_on_each_database
    other = copy_of(rig, "staging.yaml", endpoint=rig.target["endpoint"] | {"url": f"{rig.endpoint.url}/staging"})
    assert "would refuse" not in rig.command("check", "--config", other.file).stdout
    await page(rig)
    assert "would refuse" in rig.command("check", "--config", other.file).stdout


async def test_serving_other_targets_withdraws_nothing(rig_on_each_database):
    rig = rig_on_each_database
    await page(rig)
    other = copy_of(rig, "other.yaml", name="trial")

    with rig.serve("--config", other.file) as daemon:
        wait_for(lambda: "Finished" in daemon.output())
        assert httpx.get(f"{rig.url}/api/incidents").json() == {"incidents": []}  # noqa: ASYNC210

    assert open_alerts(rig) == [("endpoint_failing", "open")]
    assert rig.messages == [OPENED]


async def test_a_target_moves_to_a_new_url_and_its_incident_goes_with_it(rig_on_each_database, staging):
    rig = rig_on_each_database
    await page(rig)
    rig.configure(endpoint=staging)
    await rig.run()
    assert rig.messages[:2] == [OPENED, RESOLVED]


async def test_a_target_renamed_during_a_restart_is_withdrawn(rig_on_each_database):
    rig = rig_on_each_database
    await page(rig)
    rig.configure(name="helpdesk")
    with rig.serve("--no-schedule"):
        wait_for(lambda: rig.messages == [OPENED, ("endpoint_failing", "withdrawn")])


async def test_a_folder_moves_and_its_file_is_renamed(rig, tmp_path_factory):
    await page(rig)
    moved = tmp_path_factory.mktemp("moved") / "folder"
    shutil.copytree(rig.folder, moved)
    file = (moved / "monitor.yaml").rename(moved / "production.yaml")
    async with open_monitor(load_config(file)) as monitor:
        assert monitor.scope.is_whole
        await report(monitor, Status.OK)
        await monitor.deliver_now()
    assert rig.messages == [OPENED, RESOLVED]


@pytest.mark.parametrize("named", [False, True])
async def test_two_teams_with_one_path_hear_only_their_own_alerts(shared, staging, servers, named):
    rig, team_b = shared, servers()
    ours = load_config(rig.config_file)
    other = copy_of(rig, "monitor.yaml", name="billing", endpoint=staging, webhook=team_b)
    if named:
        other.config["alerts"]["webhook"]["name"] = "b"
    async with open_monitor(ours) as a, open_monitor(load_config(other.save())) as b:
        await report(a, Status.FIRING)
        await report(a, Status.FIRING, CONFIGURATION, Kind.CONFIG_INVALID)
        await report(b, Status.OK, CONFIGURATION, Kind.CONFIG_INVALID)
        await b.database.commit(b.announcer.withdraw_unwatched, b.config.watches, datetime.now(UTC))
        await b.deliver_now()
        assert open_alerts(rig) == [], "the file is now team B's"
        assert await b.database.fetch(outbox.backlog, ["billing"]) == []
        await a.drain("webhook")

        await report(b, Status.FIRING, CONFIGURATION, Kind.CONFIG_INVALID)
        await report(a, Status.OK, CONFIGURATION, Kind.CONFIG_INVALID)
        await asyncio.gather(a.deliver_now(), b.deliver_now())

    assert rig.messages == [OPENED, ("config_invalid", "opened"), ("config_invalid", "resolved")]
    assert [request.json["event"] for request in team_b.requests] == ["opened"]
    assert open_alerts(rig) == [("config_invalid", "open")]


async def test_two_teams_with_one_path_and_one_channel_are_still_two(shared, staging):
    await page(shared)
    copy_of(shared, "monitor.yaml", name="billing", endpoint=staging)
    async with shared.monitor() as b:
        await b.database.commit(b.announcer.withdraw_unwatched, b.config.watches, datetime.now(UTC))
        await b.deliver_now()
    assert shared.messages == [OPENED]


async def test_two_teams_cannot_share_a_targets_name(shared, staging, servers):
    await page(shared)
    copy_of(shared, "monitor.yaml", endpoint=staging, webhook=servers())
    assert "belongs to another" in shared.command("serve", expect=2).stderr


async def test_containers_with_one_path_and_one_channel_are_told_apart_by_their_endpoints(shared, staging, monkeypatch):
    rig = shared

    async def owner_in(container):
        monkeypatch.setattr(socket, "gethostname", lambda: container)
        async with rig.monitor() as monitor:
            assert monitor.scope.is_whole
            return monitor.scope.owner

    rig.config["targets"].append(rig.target | {"name": "vendor"})  # staging asks this one too
    rig.save()
    production = await owner_in("production-1")
    assert await owner_in("production-2") == production
    rig.configure(sample_size=20)
    assert await owner_in("redeployed") == production

    rig.configure(endpoint=staging)
    with pytest.raises(InputError, match="belongs to another"):
        await owner_in("staging")


async def test_an_instance_outlasts_any_edit_and_another_instance_is_refused(shared, staging, servers, monkeypatch):
    rig, new_channel = shared, servers()
    await page(rig, delivered=False)
    monkeypatch.setenv(INSTANCE, "search/production")
    async with rig.monitor():
        pass

    copy_of(rig, "monitor.yaml", endpoint=staging)
    assert "search/production" in rig.command("run", env={INSTANCE: "search/staging"}, expect=2).stderr

    edited = copy_of(rig, "release-2/monitor.yaml", endpoint=staging, webhook=new_channel)
    async with open_monitor(load_config(edited.file)) as monitor:
        await monitor.deliver_now()
    assert [request.json["event"] for request in new_channel.requests] == ["opened"]


async def test_an_old_replica_neither_takes_nor_delays_a_message_for_a_channel_it_lacks(shared, servers):
    rig, slack = shared, servers()
    async with rig.monitor() as old:
        rig.config["alerts"]["slack"] = {"webhook_url": slack.url}
        rig.save()
        async with rig.monitor() as new:
            await report(new, Status.FIRING)
            await old.deliver_now()
            await new.drain("slack")
    assert (rig.messages, len(slack.requests)) == ([OPENED], 1)


async def test_a_message_queued_by_the_first_release_during_a_rolling_upgrade_is_sent(shared):
    await page(shared, delivered=False)
    async with shared.monitor() as monitor:
        await monitor.database.commit(lambda connection: connection.execute(tables.outbox.update().values(owner=None)))
        await monitor.deliver_now()
    assert shared.messages == [OPENED]


async def test_a_live_edit_that_names_another_configurations_target_is_a_broken_edit(rig):
    async with open_monitor(load_config(copy_of(rig, "other.yaml", name="billing").file)):
        pass
    with rig.serve("--no-schedule"):
        rig.configure(name="billing")
        wait_for(lambda: rig.messages == [("config_invalid", "opened")])
    assert "belongs to another" in rig.webhook.requests[0].json["summary"]


async def test_claim_hands_over_the_targets_with_their_incidents_and_messages(rig_on_each_database, staging, servers):
    rig, channel = rig_on_each_database, servers()
    await page(rig, delivered=False)
    other = copy_of(rig, "new.yaml", endpoint=staging, webhook=channel)

    async with rig.monitor() as old:
        assert rig.json("claim", "--config", other.file) == {"claimed": ["support"]}
        await report(old, Status.OK)
        await old.deliver_now()
    rig.command("run", "--config", other.file)

    assert [request.json["event"] for request in channel.requests][:2] == ["opened", "resolved"]
    assert rig.messages == []
    assert "new.yaml" in rig.command("run", expect=2).stderr


async def test_a_copy_in_ci_gates_silences_and_accepts_and_the_owner_tells_people(shared, staging, servers):
    rig, ci_channel = shared, servers()
    await rig.run(days=4)
    rig.lose_documents(10)
    await rig.run()
    in_ci = copy_of(rig, "ci/monitor.yaml", webhook=ci_channel).file
    rig.mend()

    rig.command("gate", "--config", in_ci, "--url", f"{rig.endpoint.url}/candidate")
    rig.command("silence", "--config", in_ci, "--for", "1h")
    assert "the daemon or the next `run`" in rig.command("accept", "--config", in_ci).stderr
    assert (
        "belongs to another"
        in rig.command("run", "--config", copy_of(rig, "ci/monitor.yaml", endpoint=staging).file, expect=2).stderr
    )

    async with rig.monitor() as monitor:
        await monitor.deliver_now()
    assert rig.messages == [("quality_drop", "opened"), ("quality_drop", "accepted")]
    assert ci_channel.requests == []


@pytest.fixture
def released(rig_on_each_database):
    """A database of the first release, with a quality drop open and its page queued."""
    rig = rig_on_each_database
    kind, _, path = rig.config["database"].partition(":///")
    stored = json.loads(gzip.decompress((FORMATS / f"0001-{kind.partition(':')[0]}.json.gz").read_bytes()))
    with closing(sqlite3.connect(path) if path else psycopg.connect(rig.config["database"], autocommit=True)) as raw:
        outbox_table = "outbox" if path else "public.outbox"
        queue = f"UPDATE {outbox_table} SET state = 'pending' WHERE message LIKE '%\"quality_drop\"%';"
        (raw.executescript if path else raw.execute)(f"{stored['sql']}\n{queue}")
    return rig


def test_after_an_upgrade_no_other_configuration_gets_in_first(released, staging, servers):
    rig, test_channel = released, servers()
    rig.command("run", "--config", copy_of(rig, "test.yaml", name="trial", webhook=test_channel).file)
    refused = rig.command("run", "--config", copy_of(rig, "staging.yaml", endpoint=staging).file, expect=2)
    assert "monitor.yaml" in refused.stderr
    with rig.serve("--no-schedule", "--config", "test.yaml"):
        wait_for(lambda: httpx.get(f"{rig.url}/healthz").is_success)
    assert (test_channel.requests, rig.messages) == ([], [])

    rig.config["server"]["port"] = port = free_port()
    rig.url = f"http://127.0.0.1:{port}"
    rig.save()
    with rig.serve("--no-schedule"):
        wait_for(lambda: rig.messages)
    assert rig.messages == [("quality_drop", "opened")]
    assert ("quality_drop", "open") in open_alerts(rig)


async def test_after_an_upgrade_the_incident_about_a_broken_file_goes_to_its_own_configuration(released, servers):
    rig, test_channel = released, servers()
    async with open_monitor(load_config(rig.config_file), claim=False) as as_released:
        await report(as_released, Status.FIRING, CONFIGURATION, Kind.CONFIG_INVALID)

    for file in copy_of(rig, "test.yaml", name="trial", webhook=test_channel).file, rig.config_file:
        async with open_monitor(load_config(file)) as monitor:
            await report(monitor, Status.OK, CONFIGURATION, Kind.CONFIG_INVALID)
            await monitor.deliver_now()

    assert [event for kind, event in rig.messages if kind == "config_invalid"] == ["opened", "resolved"]
    assert test_channel.requests == []


def test_after_an_upgrade_accept_alone_sends_what_is_queued(released):
    released.command("accept")
    assert released.messages == [("quality_drop", "opened"), ("quality_drop", "accepted")]


async def test_the_alerts_of_a_target_removed_with_the_upgrade_can_be_ended(released):
    rig = released
    rig.configure(name="helpdesk")
    with rig.serve("--no-schedule") as daemon:
        wait_for(lambda: "claim --removed support" in daemon.output())
    assert "expected a target" in rig.command("claim", "--removed", "suport", expect=2).stderr

    rig.command("claim", "--removed", "support")

    assert [event for kind, event in rig.messages if kind == "quality_drop"] == ["opened", "withdrawn"]
    async with rig.monitor() as monitor:
        assert all(each.withdrawn for each in await monitor.database.fetch(incidents.still_open))
