"""From the first release's format to the second's."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

from monitor.domain.digest import digest
from monitor.store.compression import CompressedText

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _move_the_session_salt()
    _add_regrades()
    _store_the_judges_state()
    _doubt_the_runs_of_a_drifted_judge()
    _add_owners()
    _rename_key("runs", "document", "set_print", "eval_set_hash")
    _rename_key("targets", "detector_memory", "bad_spells", "bad_periods")
    _give_incidents_timelines()
    _widen_traffic()
    _add_traces()
    _count_traffic()
    _add_report_deliveries()
    _add_case_edits()
    _store_each_passage_once()
    op.add_column("targets", sa.Column("canary_state", sa.Text))


def _move_the_session_salt() -> None:
    op.create_table(
        "secrets", sa.Column("name", sa.Text, primary_key=True), sa.Column("value", sa.LargeBinary, nullable=False)
    )
    op.execute("INSERT INTO secrets SELECT key, value FROM memo WHERE key = 'session salt'")
    op.execute("DELETE FROM memo WHERE key = 'session salt'")


def _add_regrades() -> None:
    op.create_table(
        "regrades",
        sa.Column("run_id", sa.Integer, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("standard", sa.Text, primary_key=True),
        sa.Column("score", sa.Double),
        sa.ForeignKeyConstraint(["run_id", "position"], ["asks.run_id", "asks.position"], ondelete="CASCADE"),
    )


def _store_the_judges_state() -> None:
    """The judge's revision was the id of its latest drift incident: an accepted one, or one that is still open."""
    latest = (
        "coalesce((SELECT id FROM incidents WHERE target = targets.name AND kind = 'judge_drift' AND ({})"
        " ORDER BY opened_at DESC LIMIT 1), '')"
    )
    op.alter_column("targets", "anchors", new_column_name="judge_state")
    op.execute(
        f"""UPDATE targets SET judge_state = '{{"anchors": ' || judge_state
        || ', "settled_revision": "' || {latest.format("accepted")}
        || '", "revision": "' || {latest.format("accepted OR closed_at IS NULL")} || '"}}'"""
    )


def _doubt_the_runs_of_a_drifted_judge() -> None:
    op.execute(
        """UPDATE runs SET document = '{"in_doubt": true, ' || substr(document, 2) WHERE started_at >= (
        SELECT min(opened_at) FROM incidents
        WHERE target = runs.target AND kind = 'judge_drift' AND closed_at IS NULL)"""
    )


def _add_owners() -> None:
    """What is there already has none, until a configuration claims it."""
    op.create_table(
        "configurations", sa.Column("id", sa.Text, primary_key=True), sa.Column("document", sa.Text, nullable=False)
    )
    op.add_column("targets", sa.Column("owner", sa.Text))
    op.add_column("targets", sa.Column("restored_at", sa.DateTime))
    op.add_column("outbox", sa.Column("owner", sa.Text))


def _add_traces() -> None:
    op.create_table(
        "traces",
        sa.Column("trace_id", sa.Text, primary_key=True),
        sa.Column("target", sa.Text, primary_key=True),
        sa.Column("waiting", sa.Boolean, nullable=False),
        sa.Column("due_at", sa.DateTime, nullable=False),
        sa.Column("has_entry", sa.Boolean, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("joined", sa.Integer, nullable=False),
        sa.Column("outcome", sa.Text),
        sa.Column("counted_on", sa.Date),
        sa.Column("stub", sa.Text),
        sa.Index("traces_by_time", "waiting", "due_at"),
    )
    op.create_table(
        "trace_steps",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("trace_id", sa.Text, nullable=False),
        sa.Column("target", sa.Text, nullable=False),
        sa.Column("document", sa.Text, nullable=False),
        sa.ForeignKeyConstraint(["trace_id", "target"], ["traces.trace_id", "traces.target"], ondelete="CASCADE"),
        sa.Index("trace_steps_by_trace", "trace_id", "target"),
    )
    op.create_table(
        "counted_traces",
        sa.Column("target", sa.Text, primary_key=True),
        sa.Column("minute", sa.DateTime, primary_key=True),
        sa.Column("fingerprints", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "trace_counts",
        sa.Column("target", sa.Text, primary_key=True),
        sa.Column("day", sa.Date, primary_key=True),
        sa.Column("outcome", sa.Text, primary_key=True),
        sa.Column("service", sa.Text, primary_key=True),
        sa.Column("count", sa.BigInteger, nullable=False),
    )


def _widen_traffic() -> None:
    op.add_column("traffic", sa.Column("version", sa.Text))
    op.add_column("traffic", sa.Column("trace_id", sa.Text))
    op.add_column("traffic", sa.Column("sample_day", sa.Date))
    op.create_index("traffic_by_sample", "traffic", ["target", "sample_day", "key"])
    op.add_column("traffic_texts", sa.Column("model", sa.Text))
    op.add_column("traffic_texts", sa.Column("session", sa.Text))


def _count_traffic() -> None:
    op.add_column("traffic_reports", sa.Column("pruned_at", sa.DateTime))
    op.add_column("traffic_reports", sa.Column("clock_doubted_at", sa.DateTime))
    op.add_column("traffic_reports", sa.Column("side_calls_allowed", sa.Integer))
    op.add_column("traffic", sa.Column("topic", sa.Integer))
    op.add_column("traffic", sa.Column("arrived_at", sa.DateTime))
    op.add_column("traffic", sa.Column("returned", sa.Boolean))
    op.create_table(
        "forgotten_records",
        sa.Column("target", sa.Text, primary_key=True),
        sa.Column("hour", sa.DateTime, primary_key=True),
        sa.Column("fingerprints", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "traffic_counts",
        sa.Column("target", sa.Text, primary_key=True),
        sa.Column("period", sa.Integer, primary_key=True),
        sa.Column("user_group", sa.Text, primary_key=True),
        sa.Column("version", sa.Text, primary_key=True),
        sa.Column("topic", sa.Integer, primary_key=True),
        sa.Column("metric", sa.Text, primary_key=True),
        sa.Column("metric_version", sa.Text, primary_key=True),
        sa.Column("records", sa.BigInteger, nullable=False),
        sa.Column("total", sa.Double, nullable=False),
        sa.Column("squares", sa.Double, nullable=False),
    )
    op.create_table(
        "traffic_topics",
        sa.Column("target", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("vector", sa.LargeBinary, nullable=False),
        sa.Column("seen_at", sa.DateTime, nullable=False),
    )


def _add_report_deliveries() -> None:
    op.create_table(
        "report_deliveries",
        sa.Column("owner", sa.Text, primary_key=True),
        sa.Column("channel", sa.Text, primary_key=True),
        sa.Column("sent_for", sa.DateTime, nullable=False),
    )


def _rename_key(table: str, column: str, old: str, new: str) -> None:
    """In a column of JSON. Inside a string the quotes would be escaped, so only the key matches."""
    documents = sa.table(table, sa.column(column))
    op.execute(documents.update().values({column: sa.func.replace(documents.c[column], f'"{old}":', f'"{new}":')}))


def _give_incidents_timelines() -> None:
    """The messages that were queued say what was alerted, and the runs say which of them ended it."""
    connection = op.get_bind()
    messages = sa.text("SELECT message FROM outbox WHERE incident_id = :id ORDER BY id")
    reports = sa.text("SELECT id, document FROM runs WHERE target = :target AND document LIKE :id")
    for key, target, text in connection.execute(sa.text("SELECT id, target, document FROM incidents")).all():
        incident = json.loads(text)
        found = connection.execute(reports, {"target": target, "id": f'%"incident_id":"{key}"%'})
        run_at = {json.loads(document)["started_at"]: run_id for run_id, document in found}
        entries: dict[str, dict[str, Any]] = {incident["opened_at"]: {"milestone": "opened"}}
        for message in map(json.loads, connection.scalars(messages, {"id": key})):
            if message["event"] in ("opened", "worsened"):
                late = message["event"] == "opened" and message["at"] != incident["opened_at"]
                entries[message["at"]] = {
                    "milestone": "announced" if late else message["event"],
                    "finding": message["finding"],
                }
        seen_at = next((at for at, run_id in run_at.items() if run_id == incident.get("run_id")), None)
        sizes = [entry["finding"]["magnitude"] for entry in entries.values() if "finding" in entry]
        if seen_at in entries or (seen_at and sizes and incident["finding"]["magnitude"] > max(sizes)):
            entries.setdefault(seen_at, {"milestone": "worst"})["finding"] = incident["finding"]
        timeline = [{"at": at, "run_id": run_at.get(at), **entry} for at, entry in entries.items()]
        if at := incident.get("closed_at"):
            end = "withdrawn" if incident.get("withdrawn") else "accepted" if incident.get("accepted") else "resolved"
            timeline.append({"at": at, "run_id": run_at.get(at), "milestone": end, "note": incident["closing_note"]})
        timeline = [{name: value for name, value in entry.items() if value is not None} for entry in timeline]
        connection.execute(
            sa.text("UPDATE incidents SET document = :document WHERE id = :id"),
            {"id": key, "document": json.dumps(incident | {"timeline": timeline, "seen_at": seen_at})},
        )


def _add_case_edits() -> None:
    edits = op.create_table(
        "case_edits",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("target", sa.Text, nullable=False),
        sa.Column("closed_as", sa.Text),
        sa.Column("document", sa.Text, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("case_edits_by_target", "case_edits", ["target", "closed_as"])
    op.add_column("review_items", sa.Column("handed_out_at", sa.DateTime))
    op.add_column("review_items", sa.Column("discarded_at", sa.DateTime))
    op.add_column("traffic_drafts", sa.Column("handed_out_at", sa.DateTime))
    op.add_column("traffic_drafts", sa.Column("left_out_key", sa.Text))
    made = sorted([*_finished_drafts(), *_verdicts_on_references()], key=lambda each: each[1]["at"])
    op.bulk_insert(edits, [{"target": target, "document": json.dumps(edit)} for target, edit in made])


def _finished_drafts() -> Iterator[tuple[str, dict[str, Any]]]:
    query = sa.text("SELECT target, document FROM traffic_drafts WHERE done ORDER BY id")
    for target, document in op.get_bind().execute(query):
        case = json.loads(document)
        yield (
            target,
            {"before": None, "after": case, "at": f"{case['last_verified']}T00:00:00Z", "note": "From a draft"},
        )


def _verdicts_on_references() -> Iterable[tuple[str, dict[str, Any]]]:
    """For each wording of a case, its latest correction, or else its latest confirmation."""
    query = sa.text("SELECT target, item, label, labelled_at FROM review_items WHERE label IS NOT NULL ORDER BY 4")
    latest: dict[object, tuple[str, dict[str, Any]]] = {}
    corrected = set()
    for target, item, document, at in op.get_bind().execute(query.columns(labelled_at=sa.DateTime)):
        case, label = json.loads(item)[0], json.loads(document)
        key = target, case["id"], case.get("reference_answer")
        after = case | {"last_verified": at.date().isoformat()}
        if new := label.get("new_reference"):
            kept = [each for each in case.get("failure_indicators", ()) if each.casefold() not in new.casefold()]
            after |= {"reference_answer": new, "acceptable_answer_variants": [], "should_decline": False}
            after |= {"failure_indicators": kept}
            corrected.add(key)
        elif label.get("reference") != "current" or key in corrected:
            continue
        latest[key] = target, {"before": case, "after": after, "at": f"{at.isoformat()}Z", "note": "From a label"}
    return latest.values()


def _store_each_passage_once() -> None:
    """The answers go to a new table, since dropping the old one frees its space and updating it would not."""
    passages = op.create_table(
        "passages",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("target", sa.Text, nullable=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("passages_by_key", "passages", ["key"], unique=True)
    uses = op.create_table(
        "run_passages",
        sa.Column("run_id", sa.Integer, sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("passage_id", sa.Integer, sa.ForeignKey("passages.id"), primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_index("run_passages_by_passage", "run_passages", ["passage_id"])
    op.rename_table("ask_texts", "old_ask_texts")
    texts = op.create_table(
        "ask_texts",
        sa.Column("run_id", sa.Integer, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("answer", CompressedText, nullable=False),
        sa.Column("reasons", CompressedText, nullable=False),
        sa.Column("passage_ids", sa.Text),
        sa.ForeignKeyConstraint(["run_id", "position"], ["asks.run_id", "asks.position"], ondelete="CASCADE"),
    )
    connection, ids = op.get_bind(), dict[str, int]()
    of_run = sa.text("SELECT * FROM old_ask_texts WHERE run_id = :run ORDER BY position").execution_options(yield_per=4)

    def id_of(target: str, text: str) -> int:
        if (key := digest(target, text)) not in ids:
            row = {"target": target, "key": key, "text": json.dumps(text, ensure_ascii=False)}
            ids[key] = connection.execute(passages.insert().returning(passages.c.id), row).scalar_one()
        return ids[key]

    for run_id, target in connection.execute(sa.text("SELECT id, target FROM runs ORDER BY id")).all():
        used: set[int] = set()
        for old_rows in connection.execute(of_run, {"run": run_id}).mappings().partitions():
            rows = []
            for old in old_rows:
                answer = json.loads(old["answer"])
                own = (
                    None
                    if (contexts := answer.pop("contexts", None)) is None
                    else [id_of(target, each) for each in contexts]
                )
                used.update(own or ())
                rows.append({**old, "answer": _compact(answer), "passage_ids": None if own is None else _compact(own)})
            connection.execute(texts.insert(), rows)
        op.bulk_insert(uses, [{"run_id": run_id, "passage_id": each} for each in used])
    op.drop_table("old_ask_texts")


def _compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
