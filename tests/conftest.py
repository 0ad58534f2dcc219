import contextlib
import gc
import os
import runpy
import sys

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

settings.register_profile(
    "quick",
    max_examples=int(os.environ.get("TFLOAD_TEST_EXAMPLES", 16)),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


def pytest_collection_finish():
    """Spare each full collection of garbage a walk through all of TensorFlow's modules, which takes 0.2 s."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def no_global_seed_is_left():
    """It would change every seeded order in the tests that share this process."""
    yield
    tf = sys.modules.get("tensorflow")
    if tf and tf.compat.v1.get_seed(None) != (None, None):
        tf.random.set_seed(None)


@pytest.fixture(scope="session")
def server():
    from tests.distribute.support import Served

    with Served() as served:
        yield served


@pytest.fixture(scope="session")
def dispatcher():
    """With two `workers`."""
    from tests.distribute.support import data_service

    with data_service() as served:
        yield served


@pytest.fixture(scope="session")
def example_data(tmp_path_factory):
    from tests.support import ROOT

    folder = tmp_path_factory.mktemp("examples")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        runpy.run_path(str(ROOT / "examples/make_data.py"), run_name="__main__")
    return folder


@pytest.fixture(scope="session")
def probes():
    """The processes of `tfload verify`."""
    from tfload.verify.probe_client import ProbeProcess

    with contextlib.closing(ProbeProcess()) as old, contextlib.closing(ProbeProcess()) as new:
        yield old, new
