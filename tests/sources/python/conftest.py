import gc

import pytest

from tfload.sources.python.workers import process


@pytest.fixture(autouse=True)
def _no_workers_left():
    """Workers go with their Dataset, which cycles may keep for a while."""
    yield
    if process.running:
        gc.collect()
