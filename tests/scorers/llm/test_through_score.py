import json

from tests.support.command import rag_monitor, rag_monitor_json
from tests.support.judge import NONSENSE, completion, error, verdict


def test_faults_neither_distort_the_mean_nor_are_stored_as_verdicts(server, tmp_path):
    rows = [{"question": f"q{n}", "reference_answer": "30 days", "generated_answer": "30 days"} for n in range(30)]
    rows[0]["generated_answer"] = ""
    (tmp_path / "answers.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "monitor.yaml").write_text(json.dumps({"judge": server.settings()}))
    once = {"q4": error(429, headers={"retry-after-ms": "50"})}

    def faults(call):
        always = {
            "q1": completion(verdict(call)[:50]),
            "q2": completion(verdict(call, correctness=7)),
            "q3": completion(f"```json\n{verdict(call)}\n```"),
        }
        return once.pop(call.question, None) or always.get(call.question)

    def correctness():
        options = "--config", "monitor.yaml", "--metrics", "correctness"
        figures = rag_monitor_json("score", "answers.jsonl", *options, cwd=tmp_path)["runs"][0]["metrics"]
        return [round(figures["correctness"][name], 3) for name in ("value", "scored", "failed")]

    server.fault = faults
    assert correctness() == [round(27 / 28, 3), 28, 2]

    server.fault, server.calls = lambda call: None, []
    assert correctness() == [round(29 / 30, 3), 30, 0]
    assert sorted(call.question for call in server.calls) == ["q1", "q2"]


def scored(folder, rows, metrics, judge):
    (folder / "answers.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (folder / "monitor.yaml").write_text(json.dumps({"judge": judge}))
    options = "--config", "monitor.yaml", "--metrics", metrics, "--out", "scores.jsonl"
    rag_monitor("score", "answers.jsonl", *options, cwd=folder)
    return [json.loads(line) for line in (folder / "scores.jsonl").read_text().splitlines()]


def test_no_scorer_sees_a_recorded_answers_thinking_and_the_record_keeps_it(server, tmp_path):
    case = {"reference_answer": "24 months", "contexts": ["It is 24 months."], "failure_indicators": ["12 months"]}
    answers = [
        "<think>12 months? I don't know yet.</think>24 months",
        "<thinking>The passage says 24 months.</thinking>I could not find it.",
        "<reasoning>It is 24 months, so",
    ]
    rows = [case | {"question": f"q{n}", "generated_answer": answer} for n, answer in enumerate(answers)]
    metrics = "correctness,faithfulness,no_false_decline,exact_match,no_failure_indicator"

    results = scored(tmp_path, rows, metrics, server.settings())

    assert [list(row["scores"].values()) for row in results] == [[1, 1, 1, 1, 1], [0, None, 0, 0, 1], [0, 0, 0, 0, 1]]
    assert sorted(call.answer for call in server.calls) == ["24 months", "I could not find it."]
    assert [row["answer"] for row in results] == answers


def test_answer_relevance_needs_only_the_question(server, tmp_path):
    rows = [{"question": f"q{n}", "generated_answer": each} for n, each in enumerate(["Soon.", NONSENSE, ""])]

    results = scored(tmp_path, rows, "answer_relevance", server.settings())

    assert [row["scores"]["answer_relevance"] for row in results] == [1, 0, 0]


def test_a_teams_own_answer_relevance_keeps_its_meaning(server, tmp_path):
    judge = server.settings(custom_metrics={"answer_relevance": "It names the product."})
    row = {"question": "q", "generated_answer": "I don't know.", "contexts": ["A kettle."], "should_decline": True}

    [result] = scored(tmp_path, [row], "answer_relevance,appropriate_decline", judge)

    assert result["scores"] == {"answer_relevance": 1, "appropriate_decline": 1}
    [call] = server.calls
    assert call.passages == ["A kettle."]
    assert call.body["messages"][0]["content"].endswith("meet this requirement? It names the product.")
