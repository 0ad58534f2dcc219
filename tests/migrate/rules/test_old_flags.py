import pytest

from tests.migrate.support import TF, TF1, becomes, migrated, run_apart, unchanged

HEAD = f"{TF}flags = tf.app.flags\nFLAGS = flags.FLAGS\nflags.DEFINE_integer('size', 3, '')\n"


@pytest.mark.parametrize(
    ("code", "is_old"),
    [
        ("FLAGS._parse_flags()", True),
        ("FLAGS.other = 1", True),
        ("def f(options): options.other = 1\nf(FLAGS)", True),
        ("flags.DEFINE_integer('most', 1e5, '')", True),
        ("flags.DEFINE_string('verbosity', '', '')", True),
        ("print(FLAGS.__flags.items())", True),
        ("for k, v in FLAGS.__flags.items():\n    d[k] = v\nsummary.value.add(d.values())", True),
        ("for k, v in FLAGS.__flags.items():\n    d[k] = v.value", False),
        ("FLAGS.size = 4", False),
        ("FLAGS.other = flags.DEFINE_enum", False),
    ],
)
def test_what_shows_the_flags_from_before_abseil(code, is_old):
    assert (b"tfload.legacy.flags" in migrated({"a.py": f"{HEAD}{code}\n"})["a.py"].after) == is_old


@pytest.mark.slow
def test_they_parse_as_they_did(tmp_path):
    text = (
        f"{HEAD}flags.DEFINE_boolean('train', True, '100%')\nflags.DEFINE_bool('show', True, '')\n"
        "flags.DEFINE_integer('most', 1e5, '')\n"
        "def main(argv):\n    FLAGS.other = FLAGS.size - 1\n    print(sorted(FLAGS.__flags.items()), argv[1:])\n"
        "tf.app.run()\n"
    )
    printed = run_apart(tmp_path, text, "--train", "False", "--noshow", "--size=5", "--unknown")
    values = [("most", 1e5), ("other", 4), ("show", False), ("size", 5), ("train", False)]
    assert printed == f"{values} ['--unknown']\n"


def test_a_flag_that_abseil_has_too(tmp_path):
    text = f"{HEAD}flags.DEFINE_string('log_dir', 'mine', '')\nprint(FLAGS(['a']) and FLAGS.log_dir)\n"
    assert run_apart(tmp_path, text) == "mine\n"
    rest = "tf.flags.DEFINE_enum('v', 'a', ['a'], '')\n"
    becomes(TF + rest, TF1 + rest, (2, "old-flags", "Rename the flag"))
    unchanged(f"{TF1}tf.flags.DEFINE_string('log_dirs', '', '')\n")


def test_a_float_flag_that_counts_keeps_its_integer():
    definition = "import tensorflow as tf\ntf.app.flags.DEFINE_float({!r}, 20, '')\n"
    texts = [migrated({"a.py": definition.format(name)})["a.py"].after for name in ("batch_size", "clip")]
    assert [b"tfload.legacy.flags" in text for text in texts] == [True, False]
