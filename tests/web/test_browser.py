"""The pages in real Chromium, served by the real daemon."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright

from monitor.store import reviews, runs, targets
from monitor.web.results import saved_run_page
from tests.support.http import Response, http_server, wait_for
from tests.support.programs import program
from tests.web.site import behind_proxy, configure, open_site, rehearse, serving

expect.set_options(timeout=30_000)


@pytest.fixture
def page():
    """Fails the test on any script error or anything that the content policy blocked."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium", "chromium-browser", "google-chrome"))
        page, faults = browser.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.extend([message.text] * ("Content Security" in message.text)))
        yield page
        browser.close()
    assert not faults


def test_the_person_on_call_follows_the_alert_labels_the_broken_case_and_accepts(page, tmp_path, judge, new_rag):
    with http_server() as hook:
        config_file = configure(tmp_path, new_rag.url, judge, alerts={"webhook": {"url": hook.url}})
        with serving(config_file, token="on-call") as address:
            rehearse(config_file, [6, 5, 4, 3, 2, 1])
            new_rag.rag.damage("index", documents=["refund-policy.md", "warranty.md", "shipping.md"])
            rehearse(config_file, [0])
            link = re.search(rf"{address}/incidents/\w+", wait_for(lambda: hook.requests)[0].body.decode())[0]

            page.goto(link)
            page.get_by_label("server.token").fill("on-call")
            page.keyboard.press("Enter")
            expect(page.locator("h1")).to_have_text("Quality drop: support")
            broken = page.locator("article").first
            expect(broken).to_contain_text(re.compile(r"Lost.*(refund-policy|warranty|shipping)\.md"))
            question = broken.locator("h3 a").inner_text()
            broken.locator("h3 a").click()
            expect(page.locator("h1")).to_have_text(question)
            page.get_by_role("button", name="Label this answer").click()

            expect(page.locator("[name=correct]").first).to_be_focused()
            expect(page.get_by_text("The judge said")).to_have_count(0)
            page.keyboard.type("nypn")
            page.keyboard.type("Ask support, not any policy.")
            page.keyboard.press("Escape")
            page.keyboard.type("cThe page was retired.")
            page.keyboard.press("Control+Enter")
            expect(page.get_by_text("The judge said")).to_be_visible()

            page.goto(link)
            page.get_by_label("Reason for accepting").fill("retired on purpose")
            page.get_by_role("button", name="Accept").click()
            expect(page.locator(".banner")).to_contain_text("Accepted as the new normal: retired on purpose")
            assert b"retired on purpose" in wait_for(lambda: hook.requests[1:])[0].body

    with open_site(config_file) as site:
        (item,) = site.query(reviews.labelled, "support")
        assert site.incident().accepted
    assert (item.item.case.question, item.pool) == (question, "picked")
    assert (item.label.correct, item.label.supported, item.label.useful) == ("no", "yes", "partly")
    assert (item.label.new_reference, item.label.note) == ("Ask support, not any policy.", "The page was retired.")


def test_pages_fit_a_phone_work_by_keyboard_and_refuse_another_sites_form(page, site):
    with serving(site.config_file) as address:
        page.set_viewport_size({"width": 360, "height": 700})
        target = "/targets/support"
        for path in "/", "/api", "/runs/9", f"/incidents/{site.incident().id}", f"{target}/cases", "/review/1", target:
            page.goto(address + path)
            assert page.evaluate("document.documentElement.scrollWidth") == 360, path

        page.locator(".plot").first.focus()
        page.keyboard.press("ArrowLeft")
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("Run #8")

        page.goto(f"{address}{target}/review/next")
        page.keyboard.press("s")
        expect(page).to_have_url(f"{address}/review/2")
        expect(page.locator("[name=correct]").first).to_be_focused()
        page.keyboard.type("y")
        page.keyboard.press("Enter")
        expect(page.get_by_role("link", name="Next answer")).to_be_focused()
        page.keyboard.press("Enter")
        expect(page).to_have_url(f"{address}/review/3")

        form = f'<form method="post" action="{address}{target}/silence"><button name="hours" value="1">Go</button>'
        with http_server(lambda request: Response(form, headers={"Content-Type": "text/html"})) as other:
            page.goto(other.url)
            page.get_by_role("button").click()
            expect(page.get_by_text("came from another site")).to_be_visible()
    assert site.query(targets.silences, site.started_at) == {}


def test_under_a_path_a_browser_signs_in_follows_a_chart_and_signs_out(page, config_file):
    with behind_proxy(config_file, "/tools/rag", strips=True, token="on-call") as (proxy, _):
        page.goto(f"{proxy}/tools/rag/targets/support")
        page.get_by_label("server.token").fill("on-call")
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Silence").click()
        expect(page.get_by_text("Silenced until")).to_be_visible()
        assert [cookie["path"] for cookie in page.context.cookies()] == ["/tools/rag"]

        page.locator(".plot").first.press("Enter")
        expect(page).to_have_url(f"{proxy}/tools/rag/runs/9")
        page.get_by_role("button", name="Sign out").click()
        expect(page).to_have_url(f"{proxy}/tools/rag/sign-in")
        assert page.context.cookies() == []


def test_a_saved_run_can_be_filtered_with_no_server(page, site, tmp_path):
    (file := tmp_path / "run.html").write_text(site.query(saved_run_page, site.query(runs.get, 9)))
    page.goto(file.as_uri())
    page.get_by_label("Filter the cases").fill(page.locator(".result bdi").first.inner_text())
    expect(page.locator(".result:visible")).to_have_count(1)


def test_on_a_phone_the_actions_are_on_the_first_screen(page, site):
    with serving(site.config_file) as address:
        page.set_viewport_size({"width": 360, "height": 640})
        for path, more in ("/targets/support", ()), (f"/incidents/{site.incident().id}", ("Accept",)):
            page.goto(address + path)
            for name in "Run now", "Silence", *more:
                expect(page.get_by_role("button", name=name)).to_be_in_viewport(ratio=1)


def test_a_silence_sent_after_the_sign_in_expired_leads_back_to_its_page_and_is_said_to_be_unsaved(page, site):
    with behind_proxy(site.config_file, "/tools/rag", strips=True, token="on-call") as (proxy, _):
        page.goto(f"{proxy}/tools/rag/incidents/{site.incident().id}")
        page.get_by_label("server.token").fill("on-call")
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("Quality drop: support")
        page.context.clear_cookies()

        page.get_by_role("button", name="Silence").click()
        expect(page.get_by_text("was not saved")).to_be_visible()
        page.get_by_label("server.token").fill("on-call")
        page.keyboard.press("Enter")

        expect(page.locator("h1")).to_have_text("Quality drop: support")
        expect(page.get_by_role("alert")).to_contain_text("was not saved")
        page.get_by_role("button", name="Silence").click()
        expect(page.get_by_text("Silenced until")).to_be_visible()
        expect(page.get_by_role("alert")).to_have_count(0)
