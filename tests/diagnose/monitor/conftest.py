import gc

import pytest


@pytest.fixture(autouse=True)
def no_collections():
    """Late in the suite, one full collection takes longer than the bottlenecks that these tests plant."""
    gc.disable()
    yield
    gc.enable()
