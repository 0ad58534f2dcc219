import itertools
import types

import pytest

from tests.migrate.support import becomes, migrated, run, unchanged
from tfload.migrate.dialect import Dialect
from tfload.migrate.old_keras import parameters, tables

HEAD = "from keras.layers import *\nfrom keras import callbacks, optimizers\n"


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
    ("version", "before", "after"),
    [
        ("2", "Conv2D(8, k, k, use_bias=False)", "Conv2D(8, (k, k), use_bias=False)"),
        ("2", "Conv2D(8, 3, 2, padding='same')", "Conv2D(8, 3, 2, padding='same')"),
        ("tf", "Conv2D(8, 3, 2)", "Conv2D(8, 3, 2)"),
        ("1", "Conv2D(8, 3, 2, 'one', 'relu')", "Conv2D(8, (3, 2), kernel_initializer='one', activation='relu')"),
        ("1", "Conv2D(8, nb_col=a, nb_row=b)", "Conv2D(8, kernel_size=(b, a))"),
        ("1", "Conv2DTranspose(8, 3, 3, (1, 2, 2, 8))", "Conv2DTranspose(8, (3, 3))"),
        ("1", "MaxPooling2D(dim_ordering='th')", 'MaxPooling2D(data_format="channels_first")'),
        ("2", "Input(shape=(2,), batch_shape=(1, 2))", "Input(batch_shape=(1, 2))"),
        ("2", "optimizers.Adadelta()", "optimizers.Adadelta(learning_rate=1.0)"),
        ("2", "optimizers.Adadelta(rate)", "optimizers.Adadelta(rate)"),
        ("tf", "optimizers.Adadelta(clipnorm=1)", "optimizers.Adadelta(clipnorm=1)"),
        ("2", "optimizers.SGD(clipnorm=1, decay=0.)", "optimizers.SGD(global_clipnorm=1)"),
        ("2", "optimizers.RMSprop(epsilon=a or b)", "optimizers.RMSprop(epsilon=(a or b) ** 2)"),
        ("2", "optimizers.RMSprop(epsilon=10**-6)", "optimizers.RMSprop(epsilon=(10**-6) ** 2)"),
        ("2", "callbacks.EarlyStopping('val_dice')", "callbacks.EarlyStopping('val_dice', mode=\"min\")"),
        ("1", "callbacks.EarlyStopping(patience=n)", "callbacks.EarlyStopping(patience=n + 1)"),
    ],
)
def test_by_version(version, before, after):
    becomes(HEAD + before, HEAD + after, keras=version)


def test_a_default_that_decides_whether_a_model_learns_is_not_guessed():
    unchanged(f"{HEAD}optimizers.Adadelta()", (3, "keras-arguments", "--keras 2"))
    unchanged(f"{HEAD}m.compile('adagrad', 'mse')", (3, "keras-arguments", "--keras 2"))
    unchanged(f"{HEAD}optimizers.Adadelta(0.1)")


def test_what_no_keras_takes():
    (note,) = migrated({"a.py": f"{HEAD}Embedding(2, 3, dropout=0.2)"}, keras="1")["a.py"].notes
    assert "Embedding has no dropout" in note.message


def test_tensorboard_has_to_be_installed():
    outcome = migrated({"a.py": f"{HEAD}callbacks.TensorBoard(batch_size=3)"})["a.py"]
    assert (outcome.packages, outcome.after.decode()) == (["tensorboard"], f"{HEAD}callbacks.TensorBoard()")


@pytest.mark.parametrize("code", ["Conv2D(8, 3, 2)", "callbacks.ModelCheckpoint('a.h5', save_freq=9)"])
def test_what_shows_that_the_keras_package_was_tf_keras_already(code):
    assert migrated({"a.py": f"{HEAD}optimizers.Adamax(lr=1)\n{code}"})["a.py"].dialect.keras == "tf"


def test_each_changed_default_in_the_tables_has_been_reviewed():
    names, found = {key.partition(":")[2] for key in tables._signatures()}, set()
    for keras, tensorflow, target in itertools.product(("1", "2", "tf"), "12", ("3", "v1")):
        module = types.SimpleNamespace(dialect=Dialect("3", tensorflow, keras), is_keras_2_3=False)
        if (keras, tensorflow, target) != ("tf", "2", "v1"):
            found.update(*(parameters.changed_defaults(module, name, target) for name in names))
    assert found == {
        *("learning_rate", "epsilon", "initial_accumulator_value", "recurrent_activation", "reset_after", "pool_size"),
        *("l1", "l2", "epochs", "save_format", "row_axis", "col_axis", "channel_axis"),
    }
