"""Real replies against the OpenAPI document."""

import json
import re
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from jsonschema import Draft202012Validator
from starlette.routing import compile_path

from monitor.domain.answers import Answer
from monitor.domain.cases import Case, Turn
from monitor.domain.runs import Ask, Band, Trigger
from monitor.domain.tools import ToolCall
from monitor.domain.traffic import GroupScore, Prediction, Query, Topic, TrafficReport, Watched
from monitor.reports.documents import ask_document
from monitor.review.editing import typed_case
from monitor.store import runs, traffic
from monitor.traffic.receiver import Receiver

CALL = ToolCall("search", '{"q": 1}', "found")
CASE = Case(
    id="c", question="And?", history=(Turn("user", "Why?"),), expected_tools=(CALL,), conversation="talk", turn=2
)
ANSWER = Answer(
    text="So.",
    titles=("Title",),
    removed=("[1]",),
    finish_reason="stop",
    prompt_tokens=1,
    completion_tokens=2,
    cost=0.1,
    trace_id="a" * 32,
    tool_calls=(CALL,),
    earlier_answers=("Because.",),
)


@pytest.fixture
def document(client):
    """Stricter than the published one, which leaves room for later fields: an undescribed field fails."""
    published = client.get("/api/openapi.json").json()
    for schema in published["components"]["schemas"].values():
        schema.setdefault("additionalProperties", False)
    return published


def validate(value, schema, document):
    checker = Draft202012Validator.FORMAT_CHECKER
    Draft202012Validator(schema | {"components": document["components"]}, format_checker=checker).validate(value)


def json_replies(document):
    return {
        (method.upper(), path): reply["content"]["application/json"]["schema"]
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
        for status, reply in operation["responses"].items()
        if status.startswith("2") and "application/json" in reply.get("content", {})
    }


def store_traffic(connection):
    band, now = Band(0.5, 0.4, 0.6), datetime.now(UTC)
    report = TrafficReport(
        checked_at=now,
        uncovered=band,
        usual_uncovered=0.1,
        topics=(Topic(words=("tax",), examples=("Tax?",), share=0.1),),
        scores=(GroupScore(metric="faithfulness", user_group="all", mean=band, scored=5),),
        predictions=(Prediction(metric="sas", signal="thumbs_down", with_signal=1, without_signal=2, auroc=band),),
        watched=(Watched(metric="not_declined", value=1, expected=1, records=5),),
    )
    traffic.add(connection, "support", [Query(key="k", at=now, case=CASE, answer=ANSWER, thumbs_down=True)])
    traffic.save_report(connection, "support", report)


def test_every_json_route_has_a_schema_that_its_real_reply_meets(site, client, document):
    schemas, checked = json_replies(document), set()

    def call(method, path, body=None):
        reply = client.request(method, path, json=body)
        (route,) = (each for each in schemas if each[0] == method and compile_path(each[1])[0].match(path))
        assert reply.is_success, reply.text
        validate(reply.json(), schemas[route], document)
        checked.add(route)
        return reply.json()

    async def request_run(name):
        return site.query(runs.begin, name, Trigger.API, datetime.now(UTC))

    site.request_run, site.receiver = request_run, Receiver(site.monitor.database, list, dict)
    target, incident = "/api/targets/support", f"/api/incidents/{site.incident().id}"
    call("POST", f"{target}/traffic", [{"question": "Why?"}, {"answer": "A row with no question."}])
    site.query(store_traffic)
    call("POST", f"{target}/markers", {"label": "v2", "run": True})
    call("POST", f"{target}/silence", {"hours": 1})
    call("POST", f"{incident}/accept", {"reason": "planned", "by": "Ann"})
    call("DELETE", f"{incident}/accept")
    call("POST", f"{target}/review")
    run = f"/api/runs/{call('GET', target)['last_measured_run']['id']}"
    case = f"{target}/cases/{call('GET', f'{run}/cases')['cases'][0]['key']}"
    added = call("POST", f"{target}/cases", {"question": "How?", "reference_answer": "So."})
    changed = call("PATCH", case, {"must_pass": True})
    call("DELETE", f"{target}/cases/{added['key']}")
    for path in "/api/targets", "/api/incidents", incident, run, case:
        call("GET", path)
    for part in "markers", "runs", "cases", "edits", "traffic", "traffic/records":
        call("GET", f"{target}/{part}")
    call("DELETE", f"{target}/edits/{changed['edits'][0]['id']}")
    call("DELETE", f"{target}/silence")
    call("POST", f"{target}/runs")
    assert call("POST", "/v1/traces", {"resourceSpans": [{"scopeSpans": [{"spans": [{}]}]}]})["partialSuccess"]

    assert checked == schemas.keys()
    assert [route for route, schema in schemas.items() if not schema.keys() & {"$ref", "properties"}] == []


def test_the_fields_that_few_answers_and_cases_have_are_described_too(document):
    ask = ask_document(Ask(case=CASE, reply=ANSWER))
    stored = {"text_dropped": False, "key": "k", "run_id": 1, "at": "2027-01-01T00:00:00+00:00"}
    case = typed_case(replace(CASE, created_at=datetime.now(UTC).date()))

    for name, value in ("ResultDocument", ask | stored), ("CaseDocument", case):
        as_sent = json.loads(json.dumps(value))
        validate(as_sent, {"$ref": f"#/components/schemas/{name}"}, document)
        assert as_sent.keys() == document["components"]["schemas"][name]["properties"].keys()


def test_the_reference_page_describes_every_reply_that_it_links_to(client):
    page = client.get("/api").text
    linked = set(re.findall(r'href="#([A-Z]\w+)"', page))
    assert {"PolledRun", "MetricDocument", "Band"} <= linked <= set(re.findall(r'id="(\w+)"', page))
