import pytest
import tensorflow.compat.v1 as tf


@pytest.fixture
def tf1_behaviour():
    """As after disable_v2_behavior, less eager mode, which cannot be turned on again."""
    switches = ("control_flow_v2", "v2_tensorshape", "resource_variables")
    for switch in switches:
        getattr(tf, f"disable_{switch}")()
    yield
    for switch in switches:
        getattr(tf, f"enable_{switch}")()


@pytest.fixture(params=["TF1", "TF2"])
def both_behaviours(request):
    if request.param == "TF1":
        request.getfixturevalue("tf1_behaviour")
