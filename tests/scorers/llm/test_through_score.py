import json

from tests.support.command import rag_monitor_json
from tests.support.judge import completion, error, verdict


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
