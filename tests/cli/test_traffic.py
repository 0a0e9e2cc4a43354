import csv
from datetime import UTC, datetime, timedelta

from monitor.datasets.load import load_eval_set
from tests.support.traffic import record, write_log


def test_repeats_count_but_the_same_id_or_file_adds_nothing(rig):
    log = write_log(rig.folder / "monday.jsonl", [record(1), record(1), record(2, id="a"), record(3, id="a")])
    log.write_text(log.read_text() + '{"question": \n{"answer": "to bob@example.com"}\n')
    first = rig.json("traffic", "import", log)
    assert (first["added"], first["duplicates"], first["rejected"]) == (3, 1, 2)
    assert [each["place"] for each in first["problems"]] == ["line 5", "line 6"]

    again = rig.command("traffic", "import", log.rename(rig.folder / "copy.jsonl"))
    assert "0 added, 4 already there, 2 rejected" in again.stdout
    assert "line 6: the question is missing" in again.stderr
    other = write_log(rig.folder / "tuesday.jsonl", [record(1), record(2, id="a")])
    assert rig.json("traffic", "import", other)["added"] == 1


def test_a_log_without_ids_that_has_grown_adds_only_what_is_new(rig):
    log = [record(1), record(2), record(1)]
    assert rig.json("traffic", "import", write_log(rig.folder / "log.jsonl", log))["added"] == 3
    grown = rig.json("traffic", "import", write_log(rig.folder / "log.jsonl", [*log, record(1), record(4)]))
    assert (grown["added"], grown["duplicates"]) == (2, 3)


def test_records_past_retention_outlast_the_next_run_and_the_import_says_so(rig):
    log = write_log(rig.folder / "old.jsonl", [record(1, at=datetime.now(UTC) - timedelta(days=45))])
    assert "traffic.retention_days (30)" in rig.command("traffic", "import", log).stderr
    assert rig.json("traffic", "import", log)["duplicates"] == 1

    rig.command("run")
    assert rig.json("traffic", "import", log)["duplicates"] == 1


def test_a_log_with_nothing_readable_is_an_error_that_says_how_to_map_it(rig):
    log = write_log(rig.folder / "log.jsonl", [{"text": "Why?", "plan": "gold"}])
    assert "--column question=NAME" in rig.command("traffic", "import", log, expect=2).stderr
    mapped = rig.json("traffic", "import", log, "--column", "question=text", "--column", "user_group=plan")
    assert mapped["columns"] == {"question": "text", "user_group": "plan"}


def test_check_prints_scores_and_how_they_predict_feedback(rig):
    rig.configure(traffic={"watch_coverage": False})
    assert "no traffic" in rig.command("traffic", "check", expect=2).stderr
    log = [record(n, asked_again=n < 5, **({"contexts": ["No."]} if n < 5 else {})) for n in range(20)]
    rig.command("traffic", "import", write_log(rig.folder / "log.jsonl", log))
    assert "0.75 (" in rig.command("traffic", "check").stdout
    (prediction,) = rig.json("traffic", "report")["predictions"]
    assert (prediction["signal"], prediction["auroc"]["value"]) == ("asked_again", 1)


def test_a_draft_holds_rare_topics_and_never_takes_productions_answer_for_the_truth(rig):
    log = [*map(record, range(300)), *(record(n, "vaccines") for n in range(8)), *[record(1, "football")] * 3]
    rig.command("traffic", "import", write_log(rig.folder / "log.jsonl", log))
    draft = rig.folder / "draft.csv"
    rig.command("dataset", "sample", "--size", 5, "--out", draft)

    rows = list(csv.DictReader(draft.read_text("utf-8-sig").splitlines()))
    assert {row["suggested_answer"].split()[-1] for row in rows} == {"lockers.", "vaccines.", "football."}
    assert [(each.case.references, each.answer) for each in load_eval_set(draft).records] == [((), None)] * 5
    assert "exists" in rig.command("dataset", "sample", "--out", draft, expect=2).stderr
