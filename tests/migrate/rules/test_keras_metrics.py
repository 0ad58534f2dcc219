"""What the stand-ins compute is compared with old Keras in tests/migrate/oracle."""

import pytest

from tests.migrate.support import becomes, migrated, run, unchanged

HEAD = "import keras\n"


def test_integer_targets_arrive_as_floats():
    names = run(
        "import keras, numpy as np\n"
        "def error(y_true, y_pred):\n    return keras.ops.mean(y_pred - y_true * y_true)\n"
        "model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])\n"
        "model.compile('sgd', 'mse', metrics=[error])\n"
        "result = model.evaluate_generator(iter([(np.zeros((2, 1)), np.full((2, 1), 20, 'uint8'))]), 1)\n",
        keras="2",
    )
    assert names["result"] == [400, -400]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("m.compile('adam', 'mse', ['mae'])", "m.compile('adam', 'mse', metrics=['mean_absolute_error'])"),
        ("m.compile('adam', 'mse', metrics=['mae']); h.history['mae']",) * 2,
        ("m.compile(o, 'mse')", "import tfload\nm.compile(tfload.legacy.optimizer(o), 'mse')"),
        ("m.compile('sgd', loss, ['acc'])", "import tfload\ntfload.legacy.compile(m, 'sgd', loss, metrics=['acc'])"),
        (
            "m.compile('sgd', loss); 'val_accuracy'",
            "import tfload\ntfload.legacy.compile(m, 'sgd', loss, names_as_given=True); 'val_accuracy'",
        ),
        ("import re\nre.compile(a, 2)",) * 2,
    ],
)
def test_compile(before, after):
    becomes(f"{HEAD}{before}\n", f"{HEAD}{after}\n", keras="2")


def test_todays_program():
    unchanged(f"{HEAD}m.compile(o, loss, metrics=['accuracy', f])")


@pytest.mark.slow
def test_several_outputs_that_the_source_does_not_show():
    names = run(
        "import keras, numpy as np\n"
        "given, x = keras.Input((1,)), np.zeros((2, 1))\n"
        "model = keras.Model(given, list(keras.layers.Dense(1, name=name)(given) for name in ('kind', 'copy')))\n"
        "model.compile('sgd', 'mse', metrics=['accuracy'])\n"
        "logs = model.fit_generator(iter([(x, [x, x])]), 1, validation_data=(x, [x, x])).history\n",
        keras="2",
    )
    assert names["logs"]["val_kind_acc"] == names["logs"]["copy_acc"] == [1]


def test_the_old_name_in_the_logs_shows_tensorflow_1():
    text = "from tensorflow import keras\nm = keras.Sequential()\nm.compile('sgd', 'mse', metrics=['accuracy'])\n"
    dialects = [migrated({"a.py": f"{text}logs[{name!r}]\n"})["a.py"].dialect for name in ("val_acc", "val_accuracy")]
    assert [dialect.tensorflow for dialect in dialects] == ["1", "2"]
