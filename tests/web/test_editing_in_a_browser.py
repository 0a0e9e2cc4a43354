"""Review, drafts and edits as people do them: real Chromium, the real daemon, a spreadsheet as the eval set.

The tests of one database share its daemon, and each works on cases of its own.
"""

import asyncio
import csv
import io
import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from monitor.config.load import load_config
from monitor.datasets.records import case_id
from monitor.domain.cases import Case
from monitor.domain.traffic import DraftCase
from monitor.store import reviews, traffic_copies
from monitor.store.asks import case_key
from tests.support.http import wait_for
from tests.support.programs import program
from tests.support.rig import alerts_of, open_rig

pytestmark = pytest.mark.verify
expect.set_options(timeout=30_000)
CASES, POLICIES, UNANSWERABLE, UNKNOWN = 30, range(8), 28, 29
A_LABEL_PAGE = re.compile(r"/review/\d+")


def row(n):
    reference = f"{'30 days' if n in POLICIES else f'code{n}'}" * (n < UNANSWERABLE)
    return [
        f"q{n}",
        f"What holds for locker {n}?",
        reference,
        "60 days",
        f"doc{n}",
        n == UNANSWERABLE,
        "ann",
    ]


def reply(n, days=30):
    text = f"Locker {n} is kept for {days} days after delivery." if n in POLICIES else f"Locker {n} opens with code{n}."
    return {"answer": text, "sources": [{"id": f"doc{n}", "text": text}]}


class Team:
    def __init__(self, rig, browser):
        self.rig, self.browser = rig, browser
        self.target, self.api = f"{rig.url}/targets/support", f"{rig.url}/api/targets/support"
        self.faults = []

    def person(self, address):
        page = self.browser.new_page()
        page.on("pageerror", self.faults.append)
        page.goto(address)
        return page

    def run(self, days=1):
        with ThreadPoolExecutor() as thread:  # Playwright keeps an event loop running in this one
            return thread.submit(asyncio.run, self.rig.run(days)).result()

    def query(self, query, *arguments):
        with closing(load_config(self.rig.config_file).open_database()) as database, database.write() as connection:
            return query(connection, "support", *arguments)

    def get(self, path):
        return httpx.get(self.api + path, trust_env=False).raise_for_status()

    def cases(self):
        return {case["id"]: case for case in self.get("/cases").json()["cases"]}

    def case_page(self, n):
        return self.person(f"{self.target}/cases/{case_key('support', f'q{n}')}")

    def labelling(self, n, answer=0):
        page = self.case_page(n)
        page.locator(".history a").nth(answer).click()
        press(page, "Label this answer")
        return page

    def download(self, name, path="/review"):
        page = self.person(self.target + path)
        with page.expect_download() as download:
            page.get_by_role("link", name=name).click()
        return download.value.path().read_bytes().decode()

    def adopt(self):
        self.rig.dataset.write_bytes(self.download("Download updated eval set", "/edits").encode())
        wait_for(lambda: "applied" not in [edit["state"] for edit in self.get("/edits").json()["edits"]])

    def spreadsheet(self):
        return {each["Nr"]: each for each in csv.DictReader(io.StringIO(self.get("/eval-set").text), delimiter=";")}

    def labels(self):
        return {each["id"]: each for each in map(json.loads, self.get("/review/labels?all=true").text.splitlines())}

    def draft(self, *questions):
        cases = (Case(id=case_id(question), question=question) for question in questions)
        drawn = [DraftCase(case=case, asked_at=datetime.now(UTC), times_asked=1, suggestion="Maybe.") for case in cases]
        self.query(traffic_copies.replace_draft, drawn)


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name).first.click()


def correct(page, reference):
    page.get_by_label("Out of date").check()
    page.get_by_label("Corrected reference").fill(reference)
    save_label(page)


def save_label(page):
    with page.expect_navigation():
        page.locator("[data-review] button").click()


def edit(page, reference):
    page.get_by_text("Edit this case").first.click()
    page.get_by_label("Reference answer").first.fill(reference)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium", "chromium-browser", "google-chrome"))


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def shared_team(request, tmp_path_factory, browser):
    url = "sqlite:///monitor.db" if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()
    with open_rig(tmp_path_factory.mktemp("team"), url) as rig:
        rig.dataset, rig.reply, rig.day = rig.folder / "cases.csv", reply, datetime.now(UTC) - timedelta(days=20)
        with rig.dataset.open("w", newline="") as file:
            header = ["Nr", "Ask", "Say", "Never", "doc_ids", "unanswerable", "Owner"]
            csv.writer(file, delimiter=";").writerows([header, *map(row, range(CASES))])
        columns = {"id": "Nr", "question": "Ask", "reference_answer": "Say", "failure_indicators": "Never"}
        metrics = ["correctness", "faithfulness", "no_failure_indicator", "appropriate_decline"]
        rig.configure(dataset="cases.csv", columns=columns, metrics=metrics, judge_anchors=0)
        team = Team(rig, browser)
        team.run(days=4)
        with rig.serve("--no-schedule"):
            yield team


@pytest.fixture
def team(shared_team):
    yield shared_team
    for context in shared_team.browser.contexts:
        context.close()
    assert not shared_team.faults


def test_a_changed_policy_is_taken_into_all_its_cases_at_once_and_nothing_pages_after(team):
    team.rig.reply = lambda n: reply(n, days=60)
    alert = next(each for each in team.run().alerts if each.kind == "quality_drop")
    page = team.labelling(0)
    expect(page.locator("dd", has_text="60 days").last).to_be_visible()
    correct(page, "60 days")

    page.goto(f"{team.rig.url}/incidents/{alert.incident_id}")
    page.get_by_role("link", name="Update the cases").click()
    expect(page.get_by_role("checkbox", checked=True)).to_have_count(len(POLICIES) - 1)
    press(page, "Save the ticked cases")
    press(page, "Undo")
    assert [team.cases()[f"q{n}"]["reference_answer"] for n in (0, 1, 7)] == ["60 days", "30 days", "30 days"]
    page.goto(f"{team.rig.url}/incidents/{alert.incident_id}/wording")
    press(page, "Save the ticked cases")
    expect(page.get_by_text("Corrected since")).to_have_count(len(POLICIES))

    assert alerts_of(team.run()) == [("quality_drop", "resolved")]
    team.adopt()
    assert alerts_of(team.run(days=2)) == []
    assert list(team.spreadsheet()["q3"].values())[:7] == ["q3", row(3)[1], "60 days", "", "doc3", "False", "ann"]


def test_only_picked_labels_can_be_downloaded_too(team):
    page = team.labelling(10)
    page.locator("[name=correct][value=yes]").check()
    save_label(page)
    assert "q10" in team.download("Download labels")


def test_a_correction_outlasts_other_labels_and_can_be_changed_after_it_was_adopted(team):
    first, opened_before = team.labelling(11), team.labelling(11, answer=1)
    correct(first, "one")
    for page in opened_before, team.labelling(11, answer=2):
        page.locator("[name=reference][value=current]").check()
        save_label(page)
        expect(page.get_by_text("You said")).to_be_visible()
    assert team.spreadsheet()["q11"]["Say"] == "one"

    team.adopt()
    first.get_by_role("link", name="Change", exact=True).click()
    correct(first, "two")
    assert team.spreadsheet()["q11"]["Say"] == team.cases()["q11"]["reference_answer"] == "two"


def test_one_sample_is_drawn_and_two_reviewers_share_it_without_overwriting(team):
    page = team.person(f"{team.target}/review")
    other_tab = team.person(page.url)
    page.get_by_role("button", name="Draw a sample now").dblclick()
    page.wait_for_url(A_LABEL_PAGE)
    drawn = team.query(reviews.waiting)
    press(other_tab, "Draw a sample now")
    assert team.query(reviews.waiting) == drawn and len(drawn) == CASES

    ann, bob = (team.person(f"{team.target}/review") for _ in range(2))
    for each in ann, bob:
        each.get_by_role("link", name="Start reviewing").click()
        each.wait_for_url(A_LABEL_PAGE)
    assert ann.url != bob.url

    items = (team.query(lambda connection, _, n: reviews.get(connection, n), n) for n in drawn)
    ours = {item.item.case.id: f"{team.rig.url}/review/{item.id}" for item in items}
    for each, note in (ann, "Ann's note"), (bob, "Bob's note"):
        each.goto(ours["q12"])
        each.get_by_label("Note").fill(note)
    correct(ann, "Ann's reference")
    save_label(bob)
    expect(bob.get_by_role("alert")).to_contain_text("Ann's reference")
    save_label(bob)
    label = team.labels()["q12"]
    assert (label["reference_answer"], label["review"]["note"]) == ("Ann's reference", "Ann's note\nBob's note")
    assert team.cases()["q12"]["reference_answer"] == "Ann's reference"

    ann.goto(ours["q13"])
    for verdict, text in ("yes", "so it counts towards agreement on correctness"), ("no", "goes into the exports only"):
        ann.goto(f"{ours['q13']}?change=true")
        ann.locator(f"[name=correct][value={verdict}]").check()
        save_label(ann)
        expect(ann.get_by_text(text)).to_be_visible()

    page.goto(f"{team.target}/review")
    press(page, "Discard the sample")
    expect(page.get_by_text("Nothing to label")).to_be_visible()
    assert "q13" in team.labels()


def test_cases_without_a_reference_get_one_on_the_label_page(team):
    page = team.labelling(UNANSWERABLE)
    page.locator("[name=correct][value=yes]").check()  # it declines
    correct(page, "It has an answer now.")
    page = team.labelling(UNKNOWN)
    page.locator("[name=new_reference]").fill("code29")
    save_label(page)

    assert team.labels()[f"q{UNANSWERABLE}"]["labels"] == {"correctness": 0}
    assert [team.cases()[f"q{n}"]["reference_answer"] for n in (UNANSWERABLE, UNKNOWN)] == [
        "It has an answer now.",
        "code29",
    ]


def test_drafted_cases_join_the_set_once_and_no_typed_work_is_lost(team):
    def finish(page, reference, button="Save"):
        page.get_by_label("Reference answer").fill(reference)
        press(page, button)

    def reopen(page, title, question):
        page.goto(f"{team.target}/review")
        page.get_by_text(title).click()
        page.get_by_role("link", name=question).click()

    team.draft("Locker 50?", "Locker 51?", "Locker 52?", "Locker 53?", "Locker 54?")
    page = team.person(f"{team.target}/draft")
    finish(page, " ")
    expect(page.get_by_role("alert")).to_contain_text("Write the reference answer")
    finish(page, "fifty")
    finish(page, "half a thought", "Leave out")
    press(page, "Should be declined")
    team.adopt()

    expect(page.locator("h1")).to_have_text("Locker 53?")
    team.draft("Locker 51?", "Locker 55?")
    finish(page, "typed during the draw")
    expect(page.locator("h1")).to_have_text("Locker 55?")
    reopen(page, "Change a finished case", "Locker 52?")
    expect(page.get_by_text("marked as one that should be declined")).to_be_visible()
    reopen(page, "Put back a question", "Locker 51?")
    expect(page.get_by_label("Reference answer")).to_have_value("half a thought")
    reopen(page, "Change a finished case", "Locker 50?")
    finish(page, "fifty, corrected")

    assert [json.loads(line)["question"] for line in team.get("/review/draft").text.splitlines()] == ["Locker 53?"]
    added = [(each["Ask"], each["Say"]) for each in team.spreadsheet().values()][CASES:]
    assert added == [("Locker 50?", "fifty, corrected"), ("Locker 52?", ""), ("Locker 53?", "typed during the draw")]

    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.dismiss()))
    page.get_by_label("Reference answer").press_sequentially("unsaved")
    page.get_by_role("link", name="Skip", exact=True).click(no_wait_after=True)
    expect(page.get_by_label("Reference answer")).to_have_value("unsaved")
    assert asked == ["beforeunload"]


def test_two_people_editing_one_case_and_a_file_that_disagrees(team):
    ann, bob = team.case_page(14), team.case_page(14)
    for page, text in (ann, "Ann's"), (bob, "Bob's"):
        edit(page, text)
    ann.get_by_label("Must pass").check()
    for page in ann, bob:
        press(page, "Save the case")
    expect(bob.get_by_role("alert")).to_contain_text("Someone changed")
    expect(bob.get_by_label("Reference answer")).to_have_value("Bob's")
    expect(bob.locator("dl")).to_contain_text("Ann's")
    assert (team.cases()["q14"]["reference_answer"], team.cases()["q14"]["must_pass"]) == ("Ann's", True)

    team.rig.dataset.write_bytes(team.rig.dataset.read_bytes().replace(b"code14", b"the file's"))
    wait_for(lambda: team.cases()["q14"]["reference_answer"] == "the file's")
    ann.goto(f"{team.target}/edits")
    expect(ann.locator(".edit").first).to_contain_text("the file's")
    press(ann, "Use the edit")
    assert team.cases()["q14"]["reference_answer"] == "Ann's"

    page = team.case_page(14)
    edit(page, "")
    press(page, "Save the case")
    expect(page.get_by_role("alert")).to_contain_text("Write the reference answer")
    press(page, "Retire the case")
    assert "q14" not in team.cases()
    press(page, "Undo")
    assert "q14" in team.cases()


def test_pages_fit_a_phone_and_a_page_beyond_the_last_is_the_last(team):
    page = team.case_page(15)
    page.set_viewport_size({"width": 360, "height": 700})
    edit(page, "code15")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    for path in f"{team.target}/edits", f"{team.target}/cases", f"{team.rig.url}/runs/1":
        page.goto(f"{path}?page=5")
        assert (page.url, page.evaluate("document.documentElement.scrollWidth")) == (f"{path}?page=1", 360)
