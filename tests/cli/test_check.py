from tests.support.http import Response, free_port
from tests.support.judge import error
from tests.support.rig import case


def problems(document):
    return {each["part"]: each["detail"] for each in document["checks"] if each["status"] in ("invalid", "failed")}


def test_a_sound_set_up_passes_sends_a_marked_test_and_stores_no_run(rig, mailpit):
    rig.config["alerts"]["email"] = mailpit.settings
    rig.save()

    assert "Will apply to 40 cases: correctness, faithfulness, recall@3" in rig.command("check").stdout
    assert mailpit.messages() == []
    assert rig.json("check", "--send-test-alert")["ok"]
    assert "REHEARSAL" in mailpit.messages()[0]["Subject"]
    assert rig.json("status")["targets"][0]["state"] == "no runs yet"


def test_a_model_that_is_to_be_shut_down_and_the_doubt_about_teams_are_told(rig):
    rig.config["judge"] = {"model": "gpt-4o-mini"}
    rig.config["alerts"] = {"teams": {"webhook_url": rig.webhook.url}}
    rig.configure(metrics=["recall@3"])  # so the judge is never called, and without a key it would connect to nothing

    found = rig.json("check", "--send-test-alert", env={"OPENAI_API_KEY": "", "OPENAI_BASE_URL": ""})

    details = {each["part"]: each["detail"] for each in found["checks"]}
    assert "shutdown date for gpt-4o-mini is 2027-01-14" in details["judge"]
    assert "even if its flow then fails" in details["teams"]


def test_ids_that_never_match_and_metrics_that_cannot_apply_are_explained(rig):
    rig.write_cases(case(n) | {"relevant_document_ids": [f"doc{n}.pdf"], "reference_answer": None} for n in range(9))
    rig.configure(floors={"correctness": 0.8})

    found = problems(rig.json("check", expect=2))

    assert "'doc0'" in found["document ids"]
    assert "'doc0.pdf'" in found["document ids"]
    assert "correctness, because the case has no reference answer" in found["metrics"]


def test_ids_that_differ_only_by_their_page_get_the_mapping_that_cuts_it_off(rig):
    rig.write_cases(case(n) | {"relevant_document_ids": ["guide.pdf"]} for n in range(9))
    rig.reply = lambda number: {"answer": f"It is {number}.", "sources": [{"id": "guide.pdf#page=3", "text": "A"}]}

    assert (
        'set endpoint.document_ids to "map(&without_part(@), ' in problems(rig.json("check", expect=2))["document ids"]
    )


def test_consistency_is_promised_only_for_cases_without_a_reference(rig):
    rig.write_cases(case(n) | ({"reference_answer": None} if n < 3 else {}) for n in range(9))
    rig.configure(metrics=["correctness", "consistency"])

    assert "Will apply to 3 cases: consistency." in rig.command("check").stdout


def test_one_answer_to_different_questions_fails_unless_they_expect_it(rig):
    rig.reply = lambda number: {"answer": "Internal error, please try again."}
    assert "same answer: 'Internal error, please" in problems(rig.json("check", expect=3))["endpoint"]

    rig.write_cases(case(n) | {"reference_answer": "Yes"} for n in range(9))
    rig.reply = lambda number: {"answer": "Yes."}
    assert rig.json("check")["ok"]


def test_it_warns_until_something_would_report_a_dead_monitor(rig):
    def heartbeat():
        return next(each for each in rig.json("check")["checks"] if each["part"] == "heartbeat")

    assert "nothing will tell you" in heartbeat()["detail"]
    rig.config["alerts"]["heartbeat_url"] = rig.webhook.url
    rig.save()
    assert heartbeat()["status"] == "ok"
    assert rig.webhook.requests == [], "a check is no sign of life"


def test_every_failing_service_is_reported_in_one_go(rig):
    rig.reply = lambda number: Response("no", 403)
    rig.judge.fault = lambda call: error(401)
    rig.webhook.respond = lambda request: Response("gone", 404)
    rig.config["database"] = f"postgresql://127.0.0.1:{free_port()}/x"
    rig.save()

    found = problems(rig.json("check", "--send-test-alert", expect=3))

    assert found.keys() == {"database", "endpoint", "judge", "webhook"}
