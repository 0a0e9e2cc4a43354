"""Query logs on three plain subjects, for a rig whose eval set asks about lockers."""

import json
from contextlib import closing
from datetime import timedelta

from monitor.config.load import load_config
from monitor.datasets.traffic import QueryReader
from monitor.store.tables import metadata
from monitor.traffic.intake import Intake, take_in

SUBJECTS = {
    "lockers": ["What is the code of locker {}?", "Which code opens locker {}?"],
    "vaccines": ["Is the flu vaccine safe at age {}?", "Which vaccine does a child of {} need?"],
    "football": ["Who scored goal {} in the football final?", "Which football team won match {}?"],
}


def record(number, subject="lockers", at=None, **more):
    text = f"Reply {number} about {subject}."
    question = SUBJECTS[subject][number % 2].format(number % 10)
    return {
        "question": question,
        "answer": text,
        "contexts": [text],
        **({"time": at.isoformat()} if at else {}),
        **more,
    }


def write_log(path, records):
    path.write_text("".join(json.dumps(each) + "\n" for each in records))
    return path


def load(rig, records):
    """Import in this process, which is quicker than the command. Undated records fall just before the next run."""
    config, intake, now = load_config(rig.config_file), Intake(), rig.day + timedelta(hours=23)
    settings, database = config.targets[0], config.open_database()
    path = write_log(rig.folder / "log.jsonl", ({**each, "batch": str(now)} for each in records))
    reader = QueryReader(settings.traffic.columns, now=now)
    take_in(database, settings, reader.read_file(path), now, intake)
    database.close()
    return intake


def everything_in(database):
    """Every value in every table, as one text. A row's own repr leaves out the middle of a long value."""
    with database.read() as connection:
        rows = [repr(tuple(row)) for table in metadata.sorted_tables for row in connection.execute(table.select())]
    return "\n".join(rows)


def everything_stored(rig):
    with closing(load_config(rig.config_file).open_database()) as database:
        return everything_in(database)
