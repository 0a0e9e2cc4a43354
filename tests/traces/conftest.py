from contextlib import closing

import pytest

from monitor.store.database import Database
from tests.traces.spans import Desk


@pytest.fixture
def desk(database_url):
    with closing(Database(database_url)) as database:
        yield Desk(database)
