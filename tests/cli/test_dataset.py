from tests.support.command import rag_monitor, rag_monitor_json

SHEET = """Id,Anliegen,Answer,Difficulty,Last verified,Owner
a,How do I reset my password?,\x1b[31mIn [bold]settings,Easy,2020-01-31,x
b,how do I reset my password,In settings,easy,,y
"""


def test_show_says_how_a_file_was_read_and_what_needs_attention(tmp_path):
    (path := tmp_path / "set.csv").write_text(SHEET)
    shown = rag_monitor("dataset", "show", path, "--column", "question=Anliegen").stdout
    for expected in "2 cases", "'Answer' is read as the reference", "Ignored columns: Owner", "easy 2 (100%)":
        assert expected in shown
    assert "Near-duplicate groups: 1" in shown
    assert "Not verified for 90 days: 1" in shown
    assert "[bold]settings" in shown
    assert "\x1b" not in shown


def test_show_prints_the_cases_as_json(tmp_path):
    (path := tmp_path / "set.csv").write_text(SHEET)
    document = rag_monitor_json("dataset", "show", path, "--column", "question=Anliegen")
    assert [(case["id"], case["last_verified"]) for case in document["cases"]] == [("a", "2020-01-31"), ("b", None)]
    assert document["columns"]["reference_answer"] == ["Answer"]
    assert (document["near_duplicates"], document["stale"]) == ([["a", "b"]], ["a"])


def test_an_unknown_header_or_field_is_bad_input(tmp_path):
    (path := tmp_path / "set.csv").write_text(SHEET)
    assert "--column question=NAME" in rag_monitor("dataset", "show", path, expect=2).stderr
    assert "FIELD is one of" in rag_monitor("dataset", "show", path, "--column", "Anliegen=question", expect=2).stderr


def test_show_uses_the_mapping_of_the_target_that_names_the_file(tmp_path):
    (tmp_path / "set.csv").write_text(SHEET)
    (config := tmp_path / "monitor.yaml").write_text(
        """
        targets:
          - {name: other, dataset: other.csv, columns: {question: Owner}, endpoint: {url: "http://127.0.0.1/ask"}}
          - {name: ours, dataset: set.csv, columns: {question: Anliegen}, endpoint: {url: "http://127.0.0.1/ask"}}
        """
    )
    show = "dataset", "show", tmp_path / "set.csv", "--config", config
    assert rag_monitor_json(*show)["columns"]["question"] == ["Anliegen"]
    assert rag_monitor_json(*show, "--target", "other")["columns"]["question"] == ["Owner"]
