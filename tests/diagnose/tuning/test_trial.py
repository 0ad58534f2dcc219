"""The probe, in programs that use the real TensorFlow."""

import sys
import time

import pytest

from tfload.diagnose.tuning import trial
from tfload.diagnose.tuning.settings import ONEDNN, Settings
from tfload.diagnose.tuning.trial_process import TrialProcess, TurnDurations

pytestmark = pytest.mark.slow
SESSION = """\
import os, time
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
import tensorflow.compat.v1 as tf
tf.disable_eager_execution()
weight = tf.Variable(1.0)
train = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(weight * tf.train.batch([tf.ones(())], 2)))
config = tf.ConfigProto(intra_op_parallelism_threads=1)
with tf.train.MonitoredSession(tf.train.ChiefSessionCreator(config=config)) as session:
    for _ in range(20):
        session.run(weight), time.sleep(0.03)
    while True:
        session.run({"op": train})
        session.run(weight), time.sleep(0.05)
"""
KERAS = """\
import time, keras, numpy, tensorflow as tf
tf.config.threading.set_inter_op_parallelism_threads(3)
with tf.distribute.MirroredStrategy(["CPU:0"]).scope():
    model = keras.Sequential([keras.layers.Dense(1)]); model.compile("sgd", "mse")
slow = keras.callbacks.LambdaCallback(on_batch_end=lambda batch, logs: time.sleep(1 if batch == 0 else 0.05))
model.fit(numpy.ones((900, 1)), numpy.ones(900), batch_size=1, callbacks=[slow])
"""


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in trial.WATCHED:
        monkeypatch.delenv(name, raising=False)


def run(folder, text, candidate):
    (folder / "train.py").write_text(text)
    copy = TrialProcess([sys.executable, str(folder / "train.py")], candidate, TurnDurations(0.3, 0.1, 0.6, 3))
    try:
        copy.turn(200)
        time.sleep(0.3)
        return copy.turn(20)
    finally:
        copy.close()


def test_a_session_loop_whose_own_settings_give_way_to_a_candidate(tmp_path):
    timed = run(tmp_path, SESSION, Settings(3, 4, {ONEDNN: "1"}))
    assert timed.steps_per_second == pytest.approx(16, abs=4)
    assert (timed.place, timed.trains, timed.in_effect, timed.onednn) == ("train.py:12", True, Settings(3, 4), True)
    assert [(override.value, override.place) for override in timed.overrides] == [
        ("0", "train.py:2"),
        ("1", "train.py:8"),
    ]


def test_keras_as_it_is(tmp_path):
    timed = run(tmp_path, KERAS, None)
    assert timed.steps_per_second == pytest.approx(15, abs=5)
    assert (timed.place, timed.trains, timed.in_effect.inter_op, timed.program) == ("train.py:6", True, 3, "train.py")
    assert timed.overrides == (trial.Override("TF_NUM_INTEROP_THREADS", "3", "train.py:2"),)
