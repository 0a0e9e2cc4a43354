import pytest

from tests.support.judge import judge_server


@pytest.fixture
def server():
    with judge_server() as judge:
        yield judge
