import pytest

from tests.migrate.support import TF1, unchanged


@pytest.mark.parametrize(
    "code",
    [
        "x = tf.placeholder(t); op = q.enqueue([x])",
        "self.x = tf.placeholder(t); op = q.enqueue_many(self.x)",
        "session.run(q.enqueue(name))",
        "q.enqueue([name]).run()",
    ],
)
def test_a_queue_that_python_fills(code):
    unchanged(TF1 + code, (2, "feeder-threads", "tfload.from_generator"))


def test_other_queues():
    unchanged(f"{TF1}x = tf.placeholder(t)\nop = q.enqueue(tf.zeros(1))")
    unchanged("session.run(jobs.enqueue(job))")
