import pytest

from tests.migrate.support import TF, becomes, migrated, run, unchanged
from tests.support import run_forked


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("from keras.layers.core import Dense, Dropout as D", "from keras.layers import Dense, Dropout as D"),
        ("from keras.layers.core import *", "from keras.layers import *"),
        ("from keras.utils import np_utils", "from keras import utils as np_utils"),
        ("import keras.backend as K\nK.mean(x)", "import tensorflow.keras.backend as K\nK.mean(x)"),
        ("from keras.optimizers import adam", "from keras.optimizers import Adam as adam"),
        ("from tensorflow.contrib.keras import layers", "from tensorflow.keras import layers"),
        (
            "from keras.preprocessing.image import ImageDataGenerator, load_img",
            "from keras.preprocessing.image import load_img\n"
            "from tensorflow.keras.preprocessing.image import ImageDataGenerator",
        ),
        (f"import keras\n{TF}keras.backend.mean(x)", f"import keras\n{TF}tf.keras.backend.mean(x)"),
    ],
)
def test_paths(before, after):
    becomes(f"{before}\n", f"{after}\n")


def test_the_result_imports():
    names = run(
        """
        import keras
        import keras.backend.tensorflow_backend as KTF
        from keras.engine.topology import Layer, Input
        from keras.engine import topology
        from keras.layers import *
        from keras.preprocessing import image, text
        from keras.utils.np_utils import to_categorical
        found = image.ImageDataGenerator, text.Tokenizer, topology.InputSpec, keras.preprocessing.image.Iterator
        total = K.sum(KTF.ones((2,))) + keras.utils.np_utils.to_categorical([1], 2).sum()
        """
    )
    assert [one.__name__ for one in names["found"]] == ["ImageDataGenerator", "Tokenizer", "InputSpec", "Iterator"]
    assert names["total"] == 3


EVERY_SUCCESSOR = """
import importlib, sys, tfload
if sys.argv[1] == "v1":
    tfload.legacy.use_tf_keras()
import tensorflow, tf_keras
from tfload.migrate.old_keras import tables
from tfload.migrate.rules.keras.keras_imports import successor
names = {successor(f"keras.{old}".removesuffix(".*"), sys.argv[1]) for old in tables._successors()} - {None}
for name in names:
    first, *rest = name.split(".")
    found = importlib.import_module(first)
    for part in rest:
        found = getattr(found, part)
print(len(names))
"""


@pytest.mark.slow
@pytest.mark.parametrize("target", ["3", "v1"])
def test_each_successor_exists(target, tmp_path):
    (tmp_path / "a.py").write_text(EVERY_SUCCESSOR)
    assert int(run_forked("tests.run_script", tmp_path, tmp_path / "a.py", target).stdout) > 300


def test_an_unused_import_of_a_removed_name_goes():
    becomes("from keras.layers import Dense, Highway\nDense(1)\n", "from keras.layers import Dense\nDense(1)\n")


@pytest.mark.parametrize(
    "text",
    [
        "from keras import backend, layers, ops\nbackend.clear_session(), layers.Dense, ops.sum",
        "from tensorflow.keras.preprocessing.image import ImageDataGenerator",
        "from mine.keras.layers.core import Dense",
        "import os\nos.environ['TF_USE_LEGACY_KERAS'] = '1'\nfrom tensorflow.keras.layers import experimental",
    ],
)
def test_todays_paths(text):
    unchanged(text)


def test_a_name_that_stays_removed_does_not_start_a_second_migration():
    text = "from keras import backend as K, layers\nlayers.Highway, K.mean.__name__\nm.save_weights(path)\n"
    assert [note.rule for note in migrated({"a.py": text}, keras="2")["a.py"].notes] == ["removed-api"]
