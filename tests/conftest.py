import pytest
from hypothesis import HealthCheck, settings

from tests.support.rig import open_rig
from tests.support.services import mailpit_server, postgres_server

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=50,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("fuzz", settings.get_profile("seeded"), derandomize=False, max_examples=1000, print_blob=True)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def postgres():
    """One server for the whole run. A test that stops it must start it again."""
    with postgres_server() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'monitor.db'}"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def mailpit():
    """An empty mail server that insists on STARTTLS and a login. `mailpit.settings` is a value for `alerts.email`."""
    with mailpit_server() as server:
        yield server


@pytest.fixture
def rig(tmp_path):
    with open_rig(tmp_path) as opened:
        yield opened


@pytest.fixture
def rig_on_each_database(tmp_path, database_url):
    with open_rig(tmp_path, database_url) as opened:
        yield opened
