"""What each released format stored opens whole. `python -m tests.store.write_format` adds the files of a new one."""

import gzip
import json
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import func, select

from monitor.config.load import load_config
from monitor.store.migrate import MIGRATIONS
from monitor.store.tables import metadata
from tests.support.rig import alerts_of, right

FORMATS = Path(__file__).with_name("formats")
REVISIONS = sorted(path.name.partition("_")[0] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))
EXPORTS = ("answers", "metrics", "incidents")


def contents(rig):
    """All that the commands read back, and the size of each table."""
    with closing(load_config(rig.config_file).open_database()) as database, database.read() as connection:
        rows = {
            name: connection.scalar(select(func.count()).select_from(each)) for name, each in metadata.tables.items()
        }
    rig.command("review", "labels", "--all", "--out", "labels.jsonl")
    labels = [json.loads(line) for line in (rig.folder / "labels.jsonl").read_text().splitlines()]
    return {"rows": rows, "labels": labels, **{what: rig.json("export", "--what", what)[what] for what in EXPORTS}}


def holds(found, stored):
    """Later versions may add keys, and lose none."""
    if isinstance(stored, dict):
        return all(key in found and holds(found[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(found) == len(stored) and all(map(holds, found, stored))
    return found == stored


@pytest.mark.parametrize("revision", REVISIONS)
async def test_an_old_database_opens_whole_and_its_incident_goes_on(rig_on_each_database, revision):
    rig = rig_on_each_database
    kind, _, path = rig.config["database"].partition(":///")
    kind = kind.partition(":")[0]
    stored = json.loads(gzip.decompress((FORMATS / f"{revision}-{kind}.json.gz").read_bytes()))
    with closing(sqlite3.connect(path) if path else psycopg.connect(rig.config["database"], autocommit=True)) as raw:
        (raw.executescript if path else raw.execute)(stored.pop("sql"))

    assert holds(contents(rig), stored)
    assert all(stored["rows"].values()), "every table has something to lose"

    if revision != "0001":  # the configuration that wrote it was another file, with other addresses
        rig.command("claim")
    rig.day = datetime.fromisoformat(stored["answers"][-1]["at"]) + timedelta(minutes=1)
    rig.lose_documents(10)
    run = await rig.run()
    assert ("quality_drop", "ongoing") in alerts_of(run)
    assert all(run.overall[metric].baseline.value > 0.95 for metric in ("recall@3", "correctness"))


async def test_what_the_first_release_read_otherwise_is_no_change_in_the_system(rig):
    rig.reply = lambda number: right(number) | {"sources": [{"id": "blob", "text": right(number)["answer"]}]}
    rig.configure(metrics=["correctness"])
    await rig.run(days=3)
    with closing(sqlite3.connect(rig.folder / "monitor.db")) as raw, raw:
        raw.execute("UPDATE runs SET document = json_remove(document, '$.words')")

    rig.mend()  # as Flowise's uploads are now named
    await rig.run(days=3)
    assert rig.messages == []

    rig.reply = lambda number: right(number) | {"answer": f"code{number}"}
    assert alerts_of(await rig.run()) == [("system_changed", "opened")]
