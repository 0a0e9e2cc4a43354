import json
import time
from datetime import UTC, datetime

import pytest
from prometheus_client.parser import text_string_to_metric_families

from monitor.domain.cases import Case
from monitor.domain.traffic import DraftCase
from monitor.store import reviews, traffic_copies
from tests.support.traffic import record
from tests.web.site import open_site
from tests.web.test_access import TOKEN, configured

API = "/api/targets/support/traffic"


@pytest.fixture
def site(rig):
    rig.configure(traffic={"watch_coverage": False})
    with open_site(rig.config_file) as opened:
        yield opened


def test_a_batch_keeps_its_good_records_and_only_ids_make_it_safe_to_resend(client):
    batch = [record(1, id=1), record(2, contexts=["long " * 100_000]), "text", {"question": "Why?", "time": "soon"}]
    first, second = (client.post(API, json=batch).json() for _ in range(2))
    assert (first["added"], second["added"], second["duplicates"]) == (2, 1, 1)
    assert [each["place"] for each in first["problems"]] == ["item 3", "item 4"]


@pytest.mark.parametrize(
    ("body", "status"), [(b"{}", 422), (b"[{", 422), (b"\xff", 422), (b"[%b0]" % (b"0," * 10_000), 413)], ids=range(4)
)
def test_a_body_that_is_no_list_of_a_fair_size_is_refused(client, body, status):
    assert client.post(API, content=body).status_code == status


def test_traffic_is_shown_exported_and_drawn_for_review(rig, client, site):
    assert "Real traffic" not in client.get("/targets/support").text
    group = "<i>bob@example.com"
    client.post(API, json=[record(n, user_group=group, feedback=("up", "down")[n % 2]) for n in range(20)])
    rig.command("run")

    text = client.get("/targets/support").text
    assert "&lt;i&gt;[email]" in text
    assert "Thumbs down" in text
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = {
        (s.name, s.labels.get("user_group")): s.value for f in families for s in f.samples if "traffic" in s.name
    }
    assert samples == {
        ("rag_monitor_traffic_records", None): 20,
        ("rag_monitor_traffic_last_record_timestamp_seconds", None): pytest.approx(time.time(), abs=600),
        ("rag_monitor_traffic_score", "all"): 1,
        ("rag_monitor_traffic_score", "<i>[email]"): 1,
    }

    assert client.post("/api/targets/support/review").json()["traffic"] == 10
    last = site.query(reviews.waiting, "support")[-1]
    assert "Drawn from real traffic" in client.post(f"/review/{last}", data={"supported": "yes"}).text


def test_only_what_a_person_writes_becomes_a_reference(client, site):
    cases = [Case(id=name, question=f"<b>{name}?") for name in "abcd"]
    drawn = [DraftCase(case=case, asked_at=datetime.now(UTC), times_asked=2, suggestion="Maybe.") for case in cases]
    site.query(traffic_copies.replace_draft, "support", drawn)
    assert "4 questions from real traffic" in client.get("/targets/support/review").text

    page = client.get("/targets/support/draft")
    assert "Maybe." in page.text
    assert "></textarea>" in page.text
    assert "<b>a?" not in page.text
    assert client.post(page.url, data={"reference": " "}).status_code == 422
    assert client.post(page.url, files={"reference": b"a file"}).status_code == 422
    for form in {"reference": "Surely.\r\nSo."}, {"verdict": "decline"}, {"verdict": "leave_out"}:
        page = client.post(page.url, data=form)

    site.query(traffic_copies.replace_draft, "support", drawn[:1])
    saved = map(json.loads, client.get("/api/targets/support/review/draft").text.splitlines())
    assert [(each["reference_answer"], each["should_decline"]) for each in saved] == [
        ("Surely.\nSo.", False),
        (None, True),
    ]


def test_only_a_scrape_that_may_read_the_pages_gets_the_names_of_user_groups(rig, client, site):
    client.post(API, json=[record(number, user_group="Ada Lovelace") for number in range(20)])
    rig.command("run")

    def groups(**headers):
        families = text_string_to_metric_families(client.get("/metrics", headers=headers).raise_for_status().text)
        return {each.labels["user_group"] for f in families for each in f.samples if "user_group" in each.labels}

    assert groups() == {"all", "Ada Lovelace"}
    assert groups(Host="other.example") == {"all"}
    configured(site, host="0.0.0.0")
    assert groups() == {"all"}
    configured(site, token=TOKEN)
    assert groups() == groups(Authorization="Bearer wrong") == {"all"}
    assert groups(Authorization=f"Bearer {TOKEN}") == {"all", "Ada Lovelace"}
