import pytest

from tests.support.http import http_server
from tests.support.rig import lost, right


def test_two_targets_are_compared_with_intervals_and_the_cases_broken_and_fixed(rig):
    rig.lose_documents(2)

    def cheaper(request):
        number = int(request.json["question"].split()[-1].rstrip("?"))
        return (lost if number >= 25 else right)(number)

    with http_server(cheaper) as cheap:
        rig.config["targets"].append(rig.target | {"name": "cheap", "endpoint": {"url": cheap.url}})
        rig.save()
        ids = [run["id"] for run in rig.json("run")["runs"]]

    found, shown = rig.json("compare", *ids), rig.command("compare", *ids).stdout
    change = found["changes"]["correctness"]

    assert [run["target"] for run in found["runs"]] == ["support", "cheap"]
    assert change["change"] == pytest.approx(-13 / 40)
    assert change["interval"][0] < change["change"] < change["interval"][1] < 0
    assert (change["verdict"], sorted(change["fixed"]), len(change["broken"])) == ("worse", ["q0", "q1"], 15)
    assert found["changes"]["faithfulness"]["verdict"] == "same"
    assert "Cases broken: 15" in shown
    assert "before: Locker 25 opens with code25." in shown


async def test_yesterday_compares_with_today_though_they_asked_other_cases(rig):
    rig.configure(sample_size=13, max_extra_asks=0)
    await rig.run(days=4)
    rig.lose_documents(40)
    await rig.run()

    found = rig.json("compare", 4, 5)

    assert [found["changes"]["correctness"][key] for key in ("pairs", "before", "after")] == [13, 1, 0]
    assert "of the earlier answers are from run" in found["notes"][0]


def test_results_files_compare_with_no_configuration_and_only_like_with_like(rig):
    gate = "gate", "--no-database", "--min-pass-rate", "0", "--out"
    rig.command(*gate, "a.json")
    rig.command(*gate, "b.json", "--judge-model", "cheap")
    rig.command(*gate, "c.json", "--judge-model", "cheap", "--metrics", "correctness")
    rig.config_file.unlink()

    found = rig.json("compare", "a.json", "b.json")

    assert list(found["changes"]) == ["recall@3"]
    assert found["notes"] == ["Cannot compare correctness, faithfulness: another judge or model scored it."]
    assert "Nothing in a.json compares with c.json" in rig.command("compare", "a.json", "c.json", expect=2).stderr
