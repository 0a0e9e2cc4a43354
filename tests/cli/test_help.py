import pytest

from tests.support.command import rag_monitor


@pytest.mark.parametrize("group", [[], ["dataset"], ["traffic"], ["review"]])
def test_no_commands_summary_is_cut_off(group):
    listing = rag_monitor(*group, "--help", env={"COLUMNS": "80"}).stdout.partition("Commands:")[2]
    assert listing.strip()
    assert "..." not in listing
