from tests.support.rig import case, lost, right


def wrong(number):
    return right(number) | {"answer": f"Locker {number} opens with a key."}


def test_gate_and_compare_show_behaviour_cost_and_latency_and_can_fail_on_them(rig):
    def reply(tokens, more=""):
        return lambda n: right(n) | {"answer": right(n)["answer"] + more, "tokens": tokens + n}

    rig.target["endpoint"]["usage"] = {"prompt_tokens": "tokens"}
    rig.configure(floors={"correctness": 0.5})
    rig.reply = reply(100)
    rig.command("gate", "--out", "main.json")
    rig.reply = reply(1000, " Thank you for asking about lockers.")

    options = "--baseline", "main.json", "--out", "new.json", "--fail-on", "cost,latency"
    (run,) = rig.json("gate", *options, expect=1)["runs"]
    outcomes = {each["metric"]: each["outcome"] for each in run["gate"]["criteria"] if each["kind"] == "change"}
    assert outcomes == {"cost": "failed", "latency": "passed"}
    assert run["gate"]["behaviour"]["tokens"] == {"before": 119.5, "after": 1019.5}

    shown = rig.command("compare", "main.json", "new.json", "--fail-on", "regression", "--fail-on", "length", expect=1)
    assert "5 → 11 words, 1 → 1 passages, 120 → 1,020 tokens, median latency" in shown.stdout
    assert shown.stderr.splitlines() == [
        "Failed: Worse beyond luck: faithfulness.",
        "Failed: Answers are longer: they now average 11 words, and averaged 5.",
    ]


def test_fixed_cases_make_up_for_worse_answers_but_not_for_lost_documents_or_a_must_pass_case(rig):
    def failed(broken):
        rig.reply = lambda n: (broken if n < 9 else right)(n)
        options = "--baseline", "main.json", "--metrics", "correctness"
        (run,) = rig.json("gate", *options, expect=1)["runs"]
        return [each["kind"] for each in run["gate"]["criteria"] if each["outcome"] == "failed"]

    rig.configure(floors={"correctness": 0.5})
    rig.reply = lambda n: (wrong if n >= 32 else right)(n)
    rig.command("gate", "--out", "main.json")

    assert failed(lost) == ["regression"]
    rig.write_cases(case(n) | {"must_pass": n == 0} for n in range(40))
    assert failed(wrong) == ["must_pass"]
