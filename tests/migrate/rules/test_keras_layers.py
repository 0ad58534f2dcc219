import pytest

from tests.migrate.support import migrated, run_apart


def test_a_layer_is_found_through_its_bases():
    files = {
        "base.py": "from keras.engine import Layer\nclass Base(Layer): pass\n",
        "a.py": "import base\nif 1:\n\t@other\n\tclass Own(base.Base):\n\t\tdef build(s, shape): ...\n"
        "class Model:\n    def build(s): ...\n",
    }
    outcomes = migrated(files)
    assert b"\t@other\n\t@tfload.legacy.layer\n\tclass Own" in outcomes["a.py"].after
    assert [outcome.after.count(b"@tfload") for outcome in outcomes.values()] == [0, 1]


@pytest.mark.slow
def test_instance_normalization_and_decorators(tmp_path):
    text = """
        import numpy as np
        from keras.legacy import interfaces
        from keras.models import Sequential, load_model
        from keras_contrib.layers.normalization.instancenormalization import InstanceNormalization
        x = np.random.rand(2, 5, 3)
        for axis, others in ((None, (1, 2)), (-1, 1)):
            Sequential([InstanceNormalization(axis, gamma_initializer="one", input_shape=(5, 3))]).save("a.h5")
            normal = (x - x.mean(others, keepdims=True)) / (x.std(others, keepdims=True) + 1e-3)
            print(np.allclose(load_model("a.h5").predict(x), normal, atol=1e-5))
        print(interfaces.legacy_get_updates_support(len) is len)
        """
    assert run_apart(tmp_path, text).split() == ["True"] * 3
