"""Edits to an eval set through the forms and the API, on each database."""

import pytest

from monitor.store.asks import case_key
from tests.web.site import HTML, open_site

TARGET = "/targets/support"


@pytest.fixture
def site(rig_on_each_database):
    with open_site(rig_on_each_database.config_file) as opened:
        yield opened


def path_of(case_id):
    return f"{TARGET}/cases/{case_key('support', case_id)}"


def in_force(client):
    return {case["id"]: case for case in client.get(f"/api{TARGET}/cases").json()["cases"]}


async def test_the_next_run_asks_what_was_edited_and_the_file_is_left_alone(rig_on_each_database, client):
    rig, written = rig_on_each_database, rig_on_each_database.dataset.read_bytes()
    client.post(path_of("q1"), data={"reference": "code one", "must_pass": "true"}).raise_for_status()
    client.post(f"{path_of('q2')}/retire").raise_for_status()
    added = client.post(f"{TARGET}/new-case", data={"question": "And locker 77?", "reference": "code77"}, headers=HTML)
    assert "Saved." in added.text

    run = await rig.run()

    asked = {each["question"]: each for each in client.get(f"/api/runs/{run.id}/cases").json()["cases"]}
    assert run.set_size == 40 and "And locker 77?" in asked and "What is the code of locker 2?" not in asked
    assert asked["What is the code of locker 1?"]["reference_answer"] == "code one"
    assert in_force(client)["q1"]["must_pass"] and rig.dataset.read_bytes() == written
