import json
from datetime import UTC, datetime, timedelta

import pytest

from monitor.datasets.load import load_eval_set
from monitor.domain.review import Pool
from monitor.review import sample
from monitor.store import asks, reviews, runs
from tests.support.command import rag_monitor, rag_monitor_json
from tests.web.site import configure, open_site, rehearse


def waiting(site, pool=None):
    items = (site.query(reviews.get, each) for each in site.query(reviews.waiting, "support"))
    return [item for item in items if pool in (None, item.pool)]


def judged(site, pool=Pool.RANDOM):
    return [item for item in waiting(site, pool) if "correctness" in item.rulings]


def say(client, item, *, agree=True, **more):
    correct = "yes" if (item.rulings["correctness"].score == 1) == agree else "no"
    return client.post(f"/review/{item.id}", data={"correct": correct, **more}).raise_for_status()


def test_a_sample_is_drawn_after_thirty_days_and_then_monthly(tmp_path, rag, judge):
    config_file = configure(tmp_path, rag.url, judge, target={"sample_size": 20})
    made = rehearse(config_file, [62, 33, 32, 3])
    assert [[alert.state for alert in run.alerts if alert.kind == "review_due"] for run in made] == [
        [],
        [],
        ["opened"],
        ["ongoing"],
    ]
    with open_site(config_file) as site:
        labelled, *ignored = waiting(site)
        site.client().post(f"/review/{labelled.id}", data={"useful": "yes"})
        rehearse(config_file, [2])

        assert waiting(site) and min(item.id for item in waiting(site)) > max(item.id for item in ignored)
        assert site.query(reviews.get, labelled.id).label.useful == "yes"


def test_the_notice_closes_when_the_sample_is_labelled_even_after_retention(site, client):
    site.query(asks.drop_texts, "support", datetime.now(UTC))
    *most, last = waiting(site)
    for item in most:
        client.post(f"/review/{item.id}", data={"useful": "yes"}, follow_redirects=False)
    assert site.incident("review_due").closed_at is None
    assert client.get("/targets/support/review/next").url.path == f"/review/{last.id}"

    client.post(f"/review/{last.id}", data={"note": "Not my field."})

    assert site.incident("review_due").closed_at
    assert client.post("/api/targets/support/review").status_code == 409, "there is no text left to draw"


def test_the_latest_labels_show_where_the_judge_differs(site, client):
    for item, agree in zip(judged(site), (True, False, True), strict=False):
        say(client, item, agree=agree)
    assert client.get("/targets/support/review").text.count("Judge differs") == 1


def test_the_judges_verdict_and_the_pool_are_hidden_until_a_label_is_given(site, client):
    item = judged(site, Pool.SUSPICIOUS)[0]
    reason = item.rulings["correctness"].reason

    assert client.post(f"/review/{item.id}", data={}).status_code == 422
    before = client.get(f"/review/{item.id}").text.partition("<main")[2]
    assert not [word for word in (reason, "correctness", "doubtful", "suspicious") if word in before]
    assert reason in say(client, item).text


def test_agreement_counts_first_labels_of_the_random_sample_alone(site, client):
    assert "judge_agreement_ratio" not in client.get("/metrics").text
    *agreed, differed, outdated = judged(site)[:5]
    for item in agreed:
        say(client, item)
    say(client, differed, agree=False)
    say(client, differed)  # swayed by the judge
    say(client, outdated, agree=False, reference="outdated")
    for item in judged(site, Pool.SUSPICIOUS):
        say(client, item, agree=False)

    metrics = client.get("/metrics").text
    assert 'rag_monitor_judge_agreement_ratio{metric="correctness",rag_target="support"} 0.75' in metrics
    assert 'rag_monitor_review_labels{metric="correctness",rag_target="support"} 4.0' in metrics


def test_a_draw_takes_no_answer_twice_and_no_follow_up(site):
    now = datetime.now(UTC) + timedelta(seconds=1)
    earlier = {item.origin for item in waiting(site)}
    drawn = site.query(sample.draw, "support", now, size=500)

    assert earlier.isdisjoint(item.origin for item in drawn)
    assert site.query(runs.get, 9).extra_asks
    assert {each.ask.round for each in site.query(asks.at_places, [reviews.ask_place(i.origin) for i in drawn])} == {0}


def test_labels_drawn_on_demand_feed_calibrate(site, client, tmp_path):
    options = "--config", site.config_file
    drawn = rag_monitor_json("review", "draw", "--size", 5, "--suspicious", 0, *options)
    for index, item in enumerate(judged(site)[:10]):
        say(client, item, agree=index > 0)
    say(client, judged(site, Pool.SUSPICIOUS)[0], agree=False)

    rag_monitor("review", "labels", "--out", tmp_path / "labels.jsonl", *options)

    (judge,) = rag_monitor_json("calibrate", tmp_path / "labels.jsonl", *options)["judges"]
    assert (drawn["random"], drawn["suspicious"]) == (5, 0)
    assert judge["metrics"]["correctness"]["agreement"]["value"] == pytest.approx(0.9)
    assert len(client.get("/api/targets/support/review/labels?all=true").text.splitlines()) == 11


def test_corrections_export_as_an_eval_set_and_never_over_the_teams_file_unasked(site, client, tmp_path):
    fixed, checked = judged(site)[:2]
    say(client, fixed, reference="outdated", new_reference="Within 14 days.")
    say(client, checked, reference="current", new_reference="typed, then thought better of")
    own, options = tmp_path / "cases.jsonl", ("--config", site.config_file)
    original = own.read_bytes()

    assert "--overwrite" in rag_monitor("review", "eval-set", "--out", own, *options, expect=2).stderr
    assert "in use" in rag_monitor("review", "labels", "--out", own, *options, expect=2).stderr
    assert own.read_bytes() == original
    rag_monitor("review", "eval-set", "--out", own, "--overwrite", *options)

    changed = {case.id: case for case in set(load_eval_set(own).cases) - set(site.targets["support"].cases)}
    assert {name: (case.reference_answer, case.last_verified) for name, case in changed.items()} == {
        fixed.item.case.id: ("Within 14 days.", datetime.now(UTC).date()),
        checked.item.case.id: (checked.item.case.reference_answer, datetime.now(UTC).date()),
    }
    assert client.get("/api/targets/support/eval-set").text == own.read_text()
    standard = client.get("/api/targets/support/review/eval-set").text
    assert load_eval_set(list(map(json.loads, standard.splitlines()))).cases == load_eval_set(own).cases


def test_a_file_keeps_its_own_columns_when_it_is_overwritten(config_file, tmp_path):
    (own := tmp_path / "cases.jsonl").write_text(json.dumps({"question": "Why?", "owner": "billing team"}))
    with open_site(config_file) as site:
        site.client().post("/api/targets/support/cases", json={"question": "How?", "reference_answer": "So."})
    rag_monitor("review", "eval-set", "--out", own, "--overwrite", "--config", config_file)
    kept, added = map(json.loads, own.read_text().splitlines())
    assert (kept, added["reference_answer"]) == ({"question": "Why?", "owner": "billing team"}, "So.")
