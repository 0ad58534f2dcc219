import gc

import pytest

from tfload.runtime.process import fork


@pytest.fixture(autouse=True)
def _no_workers_left():
    """Workers go with their Dataset, which cycles may keep for a while."""
    yield
    if fork.running:
        gc.collect()
