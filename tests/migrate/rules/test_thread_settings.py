from tests.migrate.support import TF1, migrated, unchanged


def test_fixed_threads_and_cpu_devices():
    text = f"{TF1}tf.ConfigProto(device_count={{'CPU': 4}},\n  intra_op_parallelism_threads=4)"
    unchanged(text, (2, "thread-settings", "logical devices"), (3, "thread-settings", "`tfload tune`"))
    assert all(note.advice for note in migrated({"a.py": text})["a.py"].notes)


def test_an_assignment():
    unchanged(f"{TF1}c = tf.ConfigProto()\nc.inter_op_parallelism_threads = 1", (3, "thread-settings", "`tfload tune`"))


def test_other_settings():
    unchanged(f"{TF1}tf.ConfigProto(device_count={{'GPU': 0}})\nf(intra_op_parallelism_threads=1)")
