"""The space that a year of real answers takes.

    python -m benchmarks.storage DATA/real_runs sqlite:////tmp/year.db
    python -m benchmarks.storage DATA/real_runs postgresql://...     # an empty database

Each of the first days is a whole run of 100 cases, with a scripted judge that gives a reason of 25 words for each
verdict. Those runs are then stored again in turn until there is one for each day.
"""

import argparse
import asyncio
import json
import random
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from sqlalchemy import text

from monitor.config.load import load_config
from monitor.store import asks, runs
from tests.support.judge import completion
from tests.support.rig import open_rig

WHOLE_RUNS = 3  # once round the panel


def read(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def ruling(call):
    """Each reason has other words, or they would compress better than a real judge's."""
    words, chance = " ".join([call.answer, *call.passages]).split(), random.Random(call.answer)
    reasons = {axis: " ".join(chance.choices(words, k=25)) for axis in call.axes}
    verdicts = {axis: {"reason": reasons[axis], "verdict": "no" if axis == "declined" else "yes"} for axis in call.axes}
    return completion(json.dumps(verdicts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("database")
    parser.add_argument("--days", type=int, default=365)
    options = parser.parse_args()
    passages, replies = {each["n"]: each for each in read(options.data / "passages.jsonl")}, {}
    for each in read(options.data / "answers.jsonl"):
        sources = [{"id": passages[n]["id"], "text": passages[n]["text"]} for n in each["passages"]]
        replies.setdefault(each["run"], {})[int(each["case"][1:])] = {"answer": each["answer"], "sources": sources}

    with tempfile.TemporaryDirectory() as folder, open_rig(Path(folder), options.database) as rig:
        cases = read(options.data / "cases.jsonl")
        rig.write_cases(each | {"question": f"{int(each['id'][1:])}. {each['question']}"} for each in cases)
        rig.configure(metrics=None, max_extra_asks=0)
        rig.judge.fault = ruling
        rig.configure(
            metrics=[
                name for name in load_config(rig.config_file).metrics_of(None) if name not in ("sas", "consistency")
            ]
        )
        made = []
        for name in list(replies)[:WHOLE_RUNS]:
            rig.reply = replies[name].__getitem__
            made.append(asyncio.run(rig.run()))
        with closing(load_config(rig.config_file).open_database()) as database:
            with database.read() as connection:
                stored = [[each.ask for each in asks.of_run(connection, run.id)] for run in made]
            started = time.process_time()
            for day in range(WHOLE_RUNS, options.days):
                run, at = made[day % WHOLE_RUNS], rig.day + timedelta(days=day)
                with database.write() as connection:
                    run_id = runs.begin(connection, run.target, run.trigger, at).id
                    runs.finish(connection, replace(run, id=run_id, started_at=at))
                    asks.save(connection, run.target, run_id, stored[day % WHOLE_RUNS])
            saving = (time.process_time() - started) / (options.days - WHOLE_RUNS)
            with database.read() as connection:
                started = time.process_time()
                for run_id in range(1, 51):
                    asks.of_run(connection, run_id)
                reading = (time.process_time() - started) / 50
                query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
                if connection.dialect.name == "postgresql":
                    query = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
                size = connection.scalar(text(query))
    print(f"{options.days} runs of {len(stored[0])} asks: {size / 10**6:.1f} MB")
    print(f"CPU time of this process for a run: {saving * 1000:.0f} ms to store, {reading * 1000:.0f} ms to read")


if __name__ == "__main__":
    main()
