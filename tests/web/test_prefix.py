import re
from datetime import UTC, datetime

import httpx
import pytest

from monitor.domain.cases import Case
from monitor.domain.traffic import DraftCase
from monitor.store import traffic_copies
from tests.support.traffic import record
from tests.web.site import HTML, behind_proxy, crawl

TOKEN = "a-long-random-token"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
FORM = re.compile(r'<form [^>]*action="(/.*?)"(.*?)</form>', re.DOTALL)
TYPED = {"hours": 1, "question": "Added?", "reference": "current", "reason": "planned"}


def browser(address):
    return httpx.Client(base_url=address, headers=HTML, follow_redirects=True, trust_env=False, timeout=60)


@pytest.mark.parametrize(("root", "strips"), [("/rag-monitor", True), ("/ops/r%C3%A4g%20monitor", False)])
def test_every_link_form_and_redirect_stays_under_the_public_path_and_direct_access_still_works(site, root, strips):
    cases = Case(id="a", question="Done?", reference_answer="Yes."), Case(id="b", question="Waiting?")
    draft = [DraftCase(case=case, asked_at=datetime.now(UTC), times_asked=1, suggestion=None) for case in cases]
    site.query(traffic_copies.replace_draft, "support", draft)
    with (
        behind_proxy(site.config_file, root, strips=strips, token=TOKEN) as (proxy, address),
        browser(proxy) as client,
        browser(address) as direct,
    ):
        asked = client.get(f"{root}/runs/9?show=failing")
        assert f'action="{root}/sign-in"' in asked.text
        arrived = client.post(f"{root}/sign-in", data={"token": TOKEN, "to": asked.url.params["to"]})
        assert str(arrived.url) == f"{proxy}{root}/runs/9?show=failing"
        client.post(f"{root}/review/1", data={"correct": "yes"}).raise_for_status()

        pages = crawl(client, root, f"{root}/targets/support/", f"{root}/review/2", root=root)
        forms = {action: fields for text in pages.values() for action, fields in FORM.findall(text)}
        assert len(pages) > 25 and len(forms) > 8
        for action in sorted(forms, key=lambda each: each.endswith("/sign-out")):
            if 'name="version"' in forms[action]:  # an earlier edit of its case makes a form stale, so load it anew
                page = next(path for path, text in pages.items() if f'action="{action}"' in text)
                forms[action] = dict(FORM.findall(client.get(page).text)).get(action, forms[action])
            hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', forms[action]))
            typed = {name: value for name, value in TYPED.items() if f'name="{name}"' in forms[action]}
            assert client.post(action, data=hidden | typed).status_code == 200, action
        assert str(client.get(f"{root}/").url).startswith(f"{proxy}{root}/sign-in")

        server = client.get(f"{root}/api/openapi.json", headers=BEARER).json()["servers"][0]["url"]
        started = client.post(f"{server}/api/targets/support/runs", headers=BEARER)
        assert client.get(started.headers["location"], headers=BEARER).json()["id"] == started.json()["id"]
        large = [record(1, contexts=["long " * 100_000])]
        assert client.post(f"{root}/api/targets/support/traffic", json=large, headers=BEARER).json()["added"] == 1
        assert client.get(f"{root}/api/targets").status_code == 401

        assert {direct.get(path).status_code for path in ("/metrics", "/healthz", "/readyz")} == {200}
        assert direct.get("/api/targets", headers=BEARER).json()["targets"]
        direct.post("/sign-in", data={"token": TOKEN})
        assert "Run #9" in direct.get("/runs/9").text
        assert len(crawl(direct)) > 15
