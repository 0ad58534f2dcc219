import pytest

from tests.migrate.support import TF, TF1, becomes, run, unchanged
from tfload.migrate.catalog import exists
from tfload.migrate.rules.keras_imports import SUCCESSORS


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


def test_each_successor_exists():
    assert all(exists(f"tensorflow.keras.{name}") for name in SUCCESSORS.values())


def test_a_session_made_for_its_options():
    becomes(
        f"{TF}from keras.backend.tensorflow_backend import set_session\n"
        "import keras\nset_session(tf.Session(config=c))\n",
        f"{TF1}import keras\ntf.Session(config=c)\n",
        (4, "keras-imports", "no session"),
    )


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


def test_what_is_gone_is_reported():
    unchanged("from keras.utils import multi_gpu_model\nmulti_gpu_model(m)\n", (1, "removed-api", "multi_gpu_model"))
