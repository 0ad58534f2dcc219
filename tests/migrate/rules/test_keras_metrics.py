import pytest

from tests.migrate.support import migrated, run

METRIC = 'def error(y_true, y_pred):\n    """Doc."""\n    return keras.ops.mean(y_pred - y_true * y_true)\n'
CAST = "    y_true = keras.ops.cast(y_true, y_pred.dtype)\n"


def test_integer_targets_arrive_as_floats():
    names = run(
        f"import keras, numpy as np\n{METRIC}"
        "model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])\n"
        "model.compile('sgd', 'mse', metrics=[error])\n"
        "result = model.evaluate_generator(iter([(np.zeros((2, 1)), np.full((2, 1), 20, 'uint8'))]), 1)\n"
    )
    assert names["result"] == [400, -400]


@pytest.mark.parametrize(
    ("code", "is_cast"),
    [
        ("m.compile(metrics=['acc', net.error]); m.fit_generator(g)", True),
        ("chosen = {'a': [net.error]}; m.compile(metrics=chosen); m.fit_generator(g)", True),
        ("m.compile(loss=net.error, metrics=[net.error(1, 2)]); m.fit_generator(g)", False),
        ("m.compile(metrics=[net.error]); m.fit(x, y)", False),
    ],
)
def test_only_the_metrics_of_old_programs(code, is_cast):
    outcomes = migrated({"main.py": f"import net\n{code}\n", "net.py": f"import keras\n{METRIC}"})
    expected = METRIC.replace("    return", CAST * is_cast + "    return")
    assert outcomes["net.py"].after.decode() == f"import keras\n{expected}"


def test_the_logs_keep_the_names_that_the_program_reads():
    names = run(
        "import keras, numpy as np\n"
        "def PSNR(y_true, y_pred):\n    return y_pred\n"
        "model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])\n"
        "model.compile('sgd', 'mse', metrics=['accuracy', PSNR])\n"
        "logs = model.fit_generator(iter([(np.zeros((2, 1)), np.zeros((2, 1)))]), 1).history\n"
        "result = logs['acc'] + logs['PSNR']\n"
    )
    assert names["result"] == [1, 0]


@pytest.mark.parametrize("reading", ["", "h['accuracy'], h['val_acc']", "acc, val_acc = 1, 2"])
def test_a_name_that_is_not_read_stays(reading):
    text = f"m.compile(metrics=['accuracy'])\nm.fit_generator(g)\n{reading}\n"
    assert b"metrics=['accuracy']" in migrated({"a.py": text})["a.py"].after


def test_the_name_of_one_output_of_several():
    names = run(
        "import keras, numpy as np\n"
        "given, x = keras.Input((1,)), np.zeros((2, 1))\n"
        "model = keras.Model(given, [keras.layers.Dense(1, name=name)(given) for name in ('kind', 'copy')])\n"
        "model.compile('sgd', ['mse', 'mse'], metrics={'kind': 'accuracy'})\n"
        "logs = model.fit_generator(iter([(x, [x, x])]), 1, validation_data=(x, [x, x])).history\n"
        "result = logs['val_kind_acc']\n"
    )
    assert names["result"] == [1]
