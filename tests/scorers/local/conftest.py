import pytest_asyncio

from monitor.scorers.local.worker import ModelWorker


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def worker():
    """One for all tests, because loading the models is most of their cost."""
    async with ModelWorker() as shared:
        yield shared
