import contextlib

import pytest

from tfload.verify.process import Probe


@pytest.fixture(scope="session")
def probes():
    with contextlib.closing(Probe()) as old, contextlib.closing(Probe()) as new:
        yield old, new
