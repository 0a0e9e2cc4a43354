"""Write a small database of the current format, on SQLite and PostgreSQL, into `formats/`. Run it once a format."""

import asyncio
import gzip
import json
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from datetime import timedelta
from pathlib import Path

from monitor.config.load import load_target
from monitor.domain.review import Label
from monitor.review import sample
from monitor.review.editing import EvalSetEditor
from monitor.store import forgotten_records, report_deliveries, reviews, secrets, targets
from tests.store.test_formats import FORMATS, REVISIONS, contents
from tests.support.programs import program
from tests.support.rig import case, open_rig, right
from tests.support.services import postgres_server
from tests.traces.spans import as_json, rag_trace


async def fill(rig):
    rig.day += timedelta(days=90)
    rig.configure(traffic={"embedding_model": "sentence-transformers/all-MiniLM-L6-v2"})
    log = rig.folder / "log.jsonl"
    asked = (
        {"question": f"Wo ist Schließfach {n}?", "time": rig.day.isoformat(), "thumbs": "down", **right(n)}
        for n in range(10)
    )
    log.write_text("".join(json.dumps(each) + "\n" for each in asked))
    rig.command("traffic", "import", log)
    (rig.folder / "traces.json").write_bytes(as_json(rag_trace(question="Wo ist Schließfach 7?", at=rig.day)))
    rig.command("traffic", "import", "traces.json")
    rig.command("dataset", "sample", "--size", "2")
    rig.write_cases([case(0) | {"tags": ["größe"], "last_verified": "2020-01-01"}, *map(case, range(1, 40))])
    await rig.run(days=4)
    rig.config["judge"]["model"] = "another"
    rig.save()
    rig.lose_documents(10)
    await rig.run()
    async with rig.monitor() as monitor:
        with monitor.database.write() as connection:
            target = load_target(monitor.config, monitor.config.targets[0])
            EvalSetEditor(connection, target, rig.day, by="Jürgen").change(target.cases[39], {}, confirm=True)
            secrets.shared(connection, "session salt")
            forgotten_records.add(connection, "support", [("1a2b3c4d", rig.day - timedelta(days=40), "")])
            report_deliveries.record(connection, monitor.scope.owner, "email:1a2b3c4d", rig.day)
            targets.add_marker(connection, "support", rig.day, "index rebuilt")
            targets.set_silence(connection, "support", targets.Silence(rig.day, "maintenance"))
            sample.draw(connection, "support", rig.day, size=3, suspicious=1)
            first, *_ = reviews.waiting(connection, "support")
            reviews.set_label(connection, first, Label(correct="yes", note="Geprüft."), rig.day)


def dump(url):
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.partition(":///")[2])) as connection:
            return "\n".join(connection.iterdump())
    text = subprocess.check_output([program("pg_dump"), "--inserts", "--no-owner", url], text=True)
    return "\n".join(line for line in text.splitlines() if not line.startswith(("\\", "--")))


if __name__ == "__main__":
    with postgres_server() as postgres:
        for kind in "sqlite", "postgresql":
            with tempfile.TemporaryDirectory() as folder:
                url = f"sqlite:///{folder}/monitor.db" if kind == "sqlite" else postgres.new_database()
                with open_rig(Path(folder), url) as rig:
                    asyncio.run(fill(rig))
                    document = json.dumps({"sql": dump(url), **contents(rig)})
            with (FORMATS / f"{REVISIONS[-1]}-{kind}.json.gz").open("xb") as file:
                file.write(gzip.compress(document.encode()))
