from textwrap import dedent

import pytest

from tests.migrate.support import becomes, unchanged
from tfload.migrate.rules import NATIVE

TOP = "import tensorflow.compat.v1 as tf\nimport tfload\nx = tfload.get_next(data)\n"
START = "coord = tf.train.Coordinator()\nthreads = tfload.v1.start_queue_runners(sess, coord)\n"
STOP = "coord.request_stop()\ncoord.join(threads)\n"
LOOPS = {
    """
    try:
        while not coord.should_stop():
            sess.run(x)
    except tf.errors.OutOfRangeError:
        print("done")
    finally:
        # Ask them to stop.
        coord.request_stop()
    coord.join(threads)
    """: """
    try:
        while True:
            sess.run(x)
    except tf.errors.OutOfRangeError:
        print("done")
    # Ask them to stop.
    """,
    """
    try:
        for step in range(3):
            if coord.should_stop():
                break
            print('''a
            b''')
    finally:
        coord.request_stop()
        coord.join(threads, stop_grace_period_secs=5)
    """: """
    for step in range(3):
        print('''a
            b''')
    """,
    """
    try:
        sess.run(x)
    except KeyboardInterrupt:
        coord.request_stop()
    """: """
    try:
        sess.run(x)
    except KeyboardInterrupt:
        pass
    """,
}


@pytest.mark.parametrize(("before", "after"), LOOPS.items())
def test_it_goes(before, after):
    becomes(TOP + START + dedent(before), TOP + dedent(after), rules=NATIVE)


@pytest.mark.parametrize(
    "rest",
    [
        "while not coord.should_stop():\n    if sess.run(x):\n        coord.request_stop()\n",
        "try:\n    sess.run(x)\nexcept Exception as error:\n    coord.request_stop(error)\n" + STOP,
        "threads.append(own)\n" + STOP,
        "work(coord)\n",
        "def stop():\n    coord.request_stop()\n",
    ],
)
def test_a_coordinator_that_does_more_stays(rest):
    unchanged(TOP + START + rest, (5, "dead-coordinator", "for more than"), rules=NATIVE)


def test_an_argument_with_an_effect_stays():
    unchanged(TOP + "tfload.v1.start_queue_runners(setup())\n", (4, "dead-coordinator", "for more"), rules=NATIVE)


def test_a_package_that_is_not_at_hand_may_have_queues():
    unchanged(TOP + START + STOP + "import models\n", (5, "dead-coordinator", "models"), rules=NATIVE)


@pytest.mark.parametrize(
    "queue", ["tf.FIFOQueue(1, 'int32')", "tf.train.import_meta_graph(path)", "tfload.v1.batch([y], 2)"]
)
def test_any_queue_in_the_program_keeps_it(queue):
    other = f"import tensorflow.compat.v1 as tf\nimport tfload\n{queue}\n"
    unchanged(TOP + START + STOP + "import b\n", beside={"b.py": other}, rules=NATIVE)
    unchanged(TOP + START + STOP, beside={"b.py": other + "import a\n"}, rules=NATIVE)


def test_half_a_program_keeps_it():
    unchanged(TOP.replace("tfload.get_next(data)", "inputs()") + START + STOP, rules=NATIVE)
