import json
from datetime import UTC, datetime

import httpx
import pytest

from monitor.store import asks
from tests.support.http import http_server, wait_for
from tests.web.site import configure, open_site, rehearse, serving


def test_a_pipeline_marks_a_deployment_starts_a_run_and_polls_it(tmp_path, new_rag, judge):
    config_file = configure(tmp_path, new_rag.url, judge)
    rehearse(config_file, [5, 4, 3, 2, 1])
    new_rag.rag.damage("index", share=0.4)
    with serving(config_file) as address, httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
        marker = client.post("/api/targets/support/markers", json={"label": "index v42"})
        started = client.post("/api/targets/support/runs")
        run = wait_for(lambda: (found := client.get(started.headers["location"]).json())["done"] and found)
        (drop,) = (alert for alert in run["alerts"] if alert["kind"] == "quality_drop")
        incident = client.get(f"/api/incidents/{drop['incident_id']}").json()
        chart = client.get(f"/incidents/{incident['id']}").text

    assert (marker.status_code, started.status_code, started.json()["done"]) == (201, 202, False)
    assert (run["status"], run["trigger"], run["cases"]) == ("measured", "api", 100)
    assert any("index v42" in note for note in incident["notes"])
    assert "index v42</title>" in chart


def test_a_run_cannot_be_aimed_at_another_address(client):
    refused = client.post("/api/targets/support/runs", json={"url": "http://other.example/ask"})
    assert (refused.status_code, refused.json()) == (422, {"detail": "url: Extra inputs are not permitted"})


def test_a_runs_cases_come_failing_first_and_can_be_filtered_sorted_and_paged(client):
    run_id = client.get("/api/targets/support").json()["last_run"]["id"]

    def cases(**query):
        return client.get(f"/api/runs/{run_id}/cases", params=query).json()

    everything, failing, passing = cases(), cases(show="failing"), cases(show="passing")
    assert everything["cases"] == failing["cases"] + passing["cases"]
    assert 0 < failing["total"] < everything["total"] == 100
    assert all(0 in case["scores"].values() for case in failing["cases"])
    assert cases(offset=10, limit=5)["cases"] == everything["cases"][10:15]
    recalls = [score for case in cases(sort="recall@3")["cases"] if (score := case["scores"]["recall@3"]) is not None]
    assert recalls == sorted(recalls)
    refusals = [case for case in everything["cases"] if "could not find" in case["answer"]]
    assert cases(q="COULD NOT find")["cases"] == refusals != []
    assert 0 < cases(slice="tag=billing")["total"] < 100
    assert {case["round"] > 0 for case in cases(show="extra")["cases"]} == {True}


def test_a_search_finds_any_letter_case_and_escaped_text_in_cases_and_answers_but_not_in_passages(tmp_path, judge):
    rows = [{"id": "a", "question": 'Die "GROßE" Tür?', "tags": ["Ä\\"]}, {"id": "b", "question": "Why?"}]
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
    reply = {"answer": 'Öl, "sagt" er', "sources": [{"id": "d", "text": "passage"}]}
    with http_server(lambda request: reply) as endpoint:
        (run,) = rehearse(configure(tmp_path, endpoint.url, judge, target={"metrics": ["faithfulness"]}), [0])
    with open_site(tmp_path / "monitor.yaml") as site:
        client = site.client()

        def ids(**query):
            return sorted(case["id"] for case in client.get(f"/api/runs/{run.id}/cases", params=query).json()["cases"])

        assert ids(q='"grosse" TÜR') == ids(slice="tag=Ä\\") == ids(q="öl", slice="tag=Ä\\") == ["a"]
        assert ids(q='öl, "SAGT') == ["a", "b"]
        assert ids(q="passage") == ids(q="question") == ids(q="why", slice="tag=Ä\\") == ids(slice="tag=ä\\") == []


def test_a_case_is_found_by_its_key_with_its_answers_newest_first(client):
    (listed,) = client.get("/api/targets/support/cases", params={"q": "q001"}).json()["cases"]
    case = client.get(f"/api/targets/support/cases/{listed['key']}").json()

    times = [answer["at"] for answer in case["answers"]]
    assert case["question"] == listed["question"]
    assert len(times) > 3 and times == sorted(times, reverse=True)


def test_text_that_retention_dropped_is_null_and_its_scores_stay(site, client):
    site.query(asks.drop_texts, "support", datetime.now(UTC))
    first = client.get("/api/runs/1/cases").json()["cases"][0]
    assert (first["answer"], first["text_dropped"], first["scores"]["correctness"]) == (None, True, 0)


def test_runs_are_listed_newest_first_and_paged_by_time(client):
    newest = client.get("/api/targets/support/runs", params={"limit": 2}).json()["runs"]
    older = client.get("/api/targets/support/runs", params={"before": newest[-1]["started_at"]}).json()["runs"]
    assert [run["id"] for run in newest + older] == list(range(9, 0, -1))


def test_an_incident_is_accepted_once(site, client):
    path = f"/api/incidents/{site.incident().id}/accept"
    assert client.post(path, json={"reason": "planned"}).json()["state"] == "accepted"
    assert client.post(path).status_code == 409
    assert [each["kind"] for each in client.get("/api/incidents?state=open").json()["incidents"]] == ["review_due"]


def test_the_latest_markers_come_first(client):
    for label, day in ("second", 2), ("third", 3), ("first", 1):
        client.post("/api/targets/support/markers", json={"label": label, "at": f"2025-01-0{day}T00:00Z"})
    listed = client.get("/api/targets/support/markers", params={"limit": 2}).json()["markers"]
    assert [each["label"] for each in listed] == ["third", "second"]


def test_a_silence_is_set_and_ended(client):
    until = client.post("/api/targets/support/silence", json={"hours": 2}).json()["silenced_until"]
    assert client.get("/api/targets").json()["targets"][0]["silenced_until"] == until
    client.delete("/api/targets/support/silence")
    assert client.get("/api/targets/support").json()["silenced_until"] is None


@pytest.mark.parametrize(
    ("path", "body", "status", "says"),
    [
        ("/api/runs/99999999999999999999999", None, 404, "no run"),
        ("/api/runs/latest", None, 422, "run_id"),
        ("/api/runs/1/cases?limit=100000", None, 422, "limit"),
        ("/api/targets/other", None, 404, "no target 'other'"),
        ("/api/targets/support/cases/nothing", None, 404, "no such case"),
        ("/api/targets/support/runs?before=0001-01-01T00:00%2B05:00", None, 422, "before"),
        ("/api/incidents/a%00b", None, 400, "NUL"),
        ("/api/targets/other/runs", "{}", 404, "no target"),
        ("/api/targets/support/markers", '{"label": " "}', 422, "label"),
        ("/api/targets/support/markers", '{"label": "\\ud800"}', 422, "label"),
        ("/api/targets/support/markers", '{"label": "v1", "at": "2999-01-01T00:00Z"}', 422, "future"),
        ("/api/targets/support/markers", '{"label": ', 422, "JSON"),
        pytest.param("/api/targets/support/markers", "[" * 100_000, 400, "body", id="deep"),
        ("/api/targets/support/silence", '{"hours": 1e9}', 422, "hours"),
        ("/api/targets/support/silence", '{"hours": NaN}', 422, "hours"),
    ],
)
def test_a_bad_request_is_told_what_is_wrong(client, path, body, status, says):
    headers = {"Content-Type": "application/json"}
    reply = client.post(path, content=body, headers=headers) if body else client.get(path)
    assert reply.status_code == status and says in reply.json()["detail"]


def test_the_reference_page_lists_every_operation_of_the_openapi_document(client):
    paths, page = client.get("/api/openapi.json").json()["paths"], client.get("/api").text
    operations = [operation for methods in paths.values() for operation in methods.values()]
    assert "post" in paths["/api/targets/{name}/runs"]
    assert all(each["description"] and f'id="{each["operationId"]}"' in page for each in operations)
