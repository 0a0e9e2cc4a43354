from importlib.metadata import version

import pytest

from tests.support.command import rag_monitor, rag_monitor_json


@pytest.mark.parametrize("group", [[], ["dataset"], ["traffic"], ["review"]])
def test_no_commands_summary_is_cut_off(group):
    listing = rag_monitor(*group, "--help", env={"COLUMNS": "80"}).stdout.partition("Commands:")[2]
    assert listing.strip()
    assert "..." not in listing


@pytest.mark.parametrize(
    ("arguments", "named"),
    [(["show"], "RUN"), (["gate", "--sample", "0"], "--sample"), (["review", "draw", "--nope"], "--nope")],
)
def test_bad_usage_is_a_json_document_too(arguments, named):
    assert named in rag_monitor_json(*arguments, expect=2)["error"]


def test_the_version_is_that_of_the_package():
    assert rag_monitor("--version").stdout == f"rag-monitor {version('rag-monitor')}\n"
