from contextlib import closing

from sqlalchemy import text

from monitor.config.load import load_config
from tests.support.command import rag_monitor, rag_monitor_json


def test_retrieval_is_scored_without_answers(tmp_path):
    (path := tmp_path / "a.csv").write_text("question,source,retrieved_doc_ids\nWhy?,a.md,b.md|a.md\nHow?,c.md,[]\n")
    options = path, "--column", "relevant_document_ids=source", "--metrics"
    assert rag_monitor_json("score", *options, "recall@3")["runs"][0]["metrics"]["recall@3"]["value"] == 0.5
    assert "have no answer" in rag_monitor("score", *options, "recall@3,exact_match", expect=2).stderr


def test_score_is_brief_and_survives_an_ascii_terminal(tmp_path):
    rows = "".join(f"Größe {number}?,zwölf,elf\n" for number in range(120))
    (path := tmp_path / "a.csv").write_text(f"question,reference,response\n{rows}")
    shown = rag_monitor("score", path, "--metrics", "exact_match", env={"PYTHONIOENCODING": "ascii"}).stdout
    assert len(shown.splitlines()) < 70
    assert "110 more" in shown


def test_check_offers_the_mapping_of_a_useful_column(rig):
    rig.write_cases([{"question": "What is the code of locker 1?", "reference": "1001", "Source doc(s)": "a.md"}])
    assert "{relevant_document_ids: 'Source doc(s)'}" in rig.command("check").stdout


def test_a_user_group_has_one_spelling_across_imports(rig):
    for name, rows in {"a.csv": "a,Trial\nb,TRIAL", "b.csv": "c,trial"}.items():
        (rig.folder / name).write_text(f"question,user_group\n{rows}")
        rig.command("traffic", "import", rig.folder / name)
    with closing(load_config(rig.folder / "monitor.yaml").open_database()) as database, database.read() as connection:
        assert connection.scalars(text("SELECT user_group FROM traffic")).all() == ["Trial"] * 3
