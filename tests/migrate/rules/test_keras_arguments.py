import pytest

from tests.migrate.support import becomes, migrated, run, unchanged

HEAD = "from keras.layers import *\nfrom keras import callbacks, optimizers\n"
OLD_PROJECT = {"old.py": "from keras.layers.core import Dense\n"}


def test_a_keras_1_model_has_its_shapes():
    names = run(
        """
        from keras.layers import *
        from keras.models import Model
        from keras.optimizers import SGD
        x = Input((21, 21, 3))
        y = Convolution2D(4, 5, 3, subsample=(2, 2), border_mode="valid", init="he_normal", bias=False)(x)
        y = MaxPooling2D((2, 2), border_mode="same")(Convolution2D(2, 3, 3)(y))
        model = Model(input=x, output=Dense(output_dim=7)(Dropout(p=0.5)(y)))
        optimizer = SGD(lr=0.25, decay=0.0, epsilon=None)
        """
    )
    assert (names["model"].output_shape, names["model"].weights[0].shape) == ((None, 4, 4, 7), (5, 3, 3, 4))
    assert names["optimizer"].learning_rate == 0.25


def test_names_come_through_another_files_star_import():
    becomes(
        "from b import *\nAdam(lr=1)",
        "from b import *\nAdam(learning_rate=1)",
        beside={"b.py": "from keras.optimizers import *"},
    )


@pytest.mark.parametrize(
    "code",
    ["Conv2D(8, 3, 2)", "Embedding(9, output_dim=4)", "torch.optim.Adam(lr=1)", "def Dense(init): pass\nDense(init=1)"],
)
def test_todays_arguments_and_namesakes(code):
    unchanged(HEAD + code)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("Conv2D(8, 3, 3)", "stride"),
        ("optimizers.SGD(decay=1e-6)", "InverseTimeDecay"),
        ("callbacks.ModelCheckpoint(folder + '/a.hdf5')", ".keras or .h5"),
        ("callbacks.ModelCheckpoint('a.h5', save_weights_only=True)", ".weights.h5"),
        ("callbacks.ModelCheckpoint('a.h5', period=3)", "save_freq"),
    ],
)
def test_what_needs_a_person(code, words):
    unchanged(HEAD + code, (3, "keras-arguments", words), beside=OLD_PROJECT)


def test_tensorboard_has_to_be_installed_and_batch_dot_checked():
    text = "import keras\nkeras.callbacks.TensorBoard()\nkeras.backend.batch_dot(a, b)\nm.fit_generator(g)\n"
    outcome = migrated({"a.py": text})["a.py"]
    assert "tensorboard" in outcome.packages
    assert [(note.line, note.advice) for note in outcome.notes if "batch_dot" in note.message] == [(3, True)]
