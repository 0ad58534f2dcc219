import pytest

from tests.migrate.support import becomes, run, unchanged
from tfload.migrate.rules.keras import fit_generator

HEAD = "import tfload\ndef gen():\n    yield\nclass Seq:\n    def __len__(s): ...\n    def __getitem__(s, i): ...\n"
GEN, END = "tfload.from_generator(gen())", "shuffle=False)"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("fit_generator(gen(), 5, 2)", f"fit({GEN}, steps_per_epoch=5, epochs=2, {END}"),
        ("fit_generator(generator=gen(), max_queue_size=3,)", f"fit(x={GEN}, shuffle=False,)"),
        ("fit_generator(Seq())", f"fit(tfload.from_sequence(Seq(), shuffle=True), {END}"),
        ("fit_generator(Seq(), shuffle=False)", f"fit(tfload.from_sequence(Seq()), {END}"),
        (
            "fit_generator(workers=(n), use_multiprocessing=True, generator=Seq(), shuffle=mix)",
            f"fit(x=tfload.from_sequence(Seq(), shuffle=mix, workers=(n)), {END}",
        ),
        (
            "fit(Seq(), workers=2, use_multiprocessing=True)",
            f"fit(tfload.from_sequence(Seq(), shuffle=True, workers=2), {END}",
        ),
        ("fit_generator(g)", f'fit(tfload.from_generator(g, shuffle="auto", workers="auto"), {END}'),
        ("fit_generator(x for x in y)", f"fit(tfload.from_generator((x for x in y)), {END}"),
        (
            "evaluate_generator(d.flow(x), 3)",
            "evaluate(tfload.from_sequence(d.flow(x), repeat=None), steps=3)",
        ),
        (
            "predict_generator(g, steps=n)",
            'predict(tfload.from_generator(g, repeat=None if n else 1, workers="auto"), steps=n)',
        ),
        (
            "fit_generator(gen(), validation_data=(x, y), validation_steps=1)",
            f"fit({GEN}, validation_data=(x, y), {END}",
        ),
    ],
)
def test_calls(before, after):
    becomes(f"{HEAD}m.{before}\n", f"{HEAD}m.{after}\n")


def test_comments_stay():
    becomes(
        f"{HEAD}m.predict_generator(\n    gen(),  # a (\n    max_queue_size=2,  # b\n    verbose=1)\n",
        f"{HEAD}m.predict(\n    {GEN},  # a (\n    # b\n    verbose=1)\n",
    )


def test_the_source_is_followed_into_other_files():
    becomes(
        "from data import wrap\ng = wrap()\nm.predict_generator(g, 2)\n",
        "from data import wrap\nimport tfload\ng = wrap()\nm.predict(tfload.from_generator(g), steps=2)\n",
        beside={"data.py": "def gen():\n    yield\ndef wrap():\n    return gen()\n"},
    )


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ("Seq(), workers=4", "from_sequence(Seq(), workers=4, thread_safe=True)", "as threads, or as processes"),
        (
            "Seq(), workers=4, use_multiprocessing=forks",
            "from_sequence(Seq(), workers=4, thread_safe=not forks)",
            "as threads, or as processes",
        ),
        ("gen(), workers=14, use_multiprocessing=True", "from_generator(gen(), workers=14)", "purely random"),
    ],
)
def test_workers_are_kept_and_the_advice_says_how(before, after, words):
    becomes(f"{HEAD}m.predict_generator({before})", f"{HEAD}m.predict(tfload.{after})", (7, "fit-generator", words))


@pytest.mark.parametrize(
    "text",
    [
        "m.fit(x, y, epochs=2)",
        "search.fit(x, workers=2)",
        "import poutyne\nm.fit_generator(g)",
        "class A:\n    def fit_generator(self, g): ...\n    def f(self): self.fit_generator()\nA().fit_generator()",
    ],
)
def test_namesakes(text):
    unchanged(text)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("m.fit_generator(g, **options)", "unpacked"),
        ("m.evaluate_generator(g, 5, 10)", "version of Keras"),
        ("train = m.fit_generator", "not called here"),
        ("m.fit(data, use_multiprocessing=True)", "may be arrays"),
    ],
)
def test_what_cannot_be_seen_is_reported(code, words):
    unchanged(code, (1, "fit-generator", words), rules=[fit_generator])


PROGRAM = """
import keras, numpy as np
from keras.utils.data_utils import Sequence
x = np.arange(24, dtype="float32").reshape(-1, 1)
def batches(size):
    while True:
        for start in range(0, 24, size):
            yield [x[start:start + size]], x[start:start + size]
class Rows(Sequence):
    def __len__(self): return 12
    def __getitem__(self, index):
        asked.append(index)
        return x[2 * index:2 * index + 2], x[2 * index:2 * index + 2]
class Count(keras.callbacks.Callback):  # tfload: ignore[tf-keras]
    def on_train_batch_end(self, batch, logs): steps.append("train")
    def on_test_batch_end(self, batch, logs): steps.append("test")
def unknown(thing): return thing
asked, steps = [], []
model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="ones")])
model.compile(keras.optimizers.SGD(lr=0.), "mae")
"""


@pytest.mark.parametrize(
    ("arguments", "train", "test"),
    [
        ("batches(4), 22, 2, nb_val_samples=12, validation_data=batches(6), max_q_size=1", 12, 4),
        ("batches(4), steps_per_epoch=22 / 4, validation_data=unknown((x, x))", 6, 1),
        ("Rows(), 30, validation_data=unknown(Rows()), validation_steps=2", 30, 2),
        ("unknown(Rows()), epochs=2, validation_data=unknown(None)", 24, 0),
    ],
)
def test_keras_3_takes_the_same_steps(arguments, train, test):
    call = f"model.fit_generator({arguments}, verbose=0, callbacks=[Count()])"
    steps = run(PROGRAM + call, keras="1" if "max_q_size" in arguments else "2")["steps"]
    assert (steps.count("train"), steps.count("test")) == (train, test)


def test_training_is_shuffled_and_predicting_is_not():
    names = run(
        f"{PROGRAM}model.fit_generator(unknown(Rows()), verbose=0)\norder = asked[-12:]\n"
        "y = model.predict_generator(unknown(Rows()), verbose=0)\n"
        "z = model.predict_generator(batches(4), val_samples=2)"
    )
    assert sorted(names["order"]) == list(range(12)) != names["order"]
    assert (names["y"].tolist(), names["z"].tolist()) == (names["x"].tolist(), names["x"][:8].tolist())


FLOWS = """\
import keras
import tfload
from tensorflow.keras.preprocessing.image import ImageDataGenerator
flow = ImageDataGenerator().flow_from_directory("train")
def pairs():
    yield from zip(ImageDataGenerator().flow(x), ImageDataGenerator().flow(y))
def doubled():
    for x in flow:
        yield x, x
def other():
    yield
"""


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("fit(flow, epochs=2)", f"fit(tfload.from_sequence(flow, shuffle=True), epochs=2, {END}"),
        (
            "fit(x=flow, steps_per_epoch=5, validation_data=flow, validation_steps=9)",
            "fit(x=tfload.from_sequence(flow, shuffle=True, repeat=None), steps_per_epoch=5, "
            f"validation_data=tfload.from_sequence(flow), validation_steps=9, {END}",
        ),
        ("fit(zip(flow, flow))", f"fit(tfload.from_generator(zip(flow, flow)), {END}"),
        ("fit(pairs())", f"fit(tfload.from_generator(pairs()), {END}"),
        ("fit(doubled())", f"fit(tfload.from_generator(doubled()), {END}"),
    ],
)
def test_a_fit_on_a_flow_gets_a_loader(before, after):
    becomes(f"{FLOWS}model.{before}\n", f"{FLOWS}model.{after}\n", rules=[fit_generator])


@pytest.mark.parametrize(
    "call",
    ["fit(other())", "fit(next(flow))", "fit(x, y, validation_data=flow)", "fit(flow, **more)", "predict(flow)"],
)
def test_other_calls_beside_a_flow_stay(call):
    unchanged(f"{FLOWS}model.{call}\n", rules=[fit_generator])
