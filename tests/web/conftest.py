import shutil

import pytest

from monitor.demo.service import sample_service
from tests.support.judge import judge_server
from tests.web.site import configure, open_site, rehearse


@pytest.fixture(scope="session")
def judge():
    with judge_server() as server:
        yield server


@pytest.fixture(scope="session")
def rag():
    with sample_service() as service:
        yield service


@pytest.fixture(scope="session")
def history(tmp_path_factory, rag, judge):
    """Built once. Tests work on copies."""
    folder = tmp_path_factory.mktemp("history")
    config_file = configure(folder, rag.url, judge)
    rehearse(config_file, [31, 20, 12, 8, 6, 4, 3, 2])
    rag.rag.damage("index", share=0.4)
    rehearse(config_file, [0])
    return folder


@pytest.fixture
def config_file(history, tmp_path):
    shutil.copytree(history, tmp_path, dirs_exist_ok=True)
    return tmp_path / "monitor.yaml"


@pytest.fixture
def site(config_file):
    with open_site(config_file) as opened:
        yield opened


@pytest.fixture
def client(site):
    return site.client()


@pytest.fixture
def new_rag():
    """For a test that does its own damage."""
    with sample_service() as service:
        yield service
