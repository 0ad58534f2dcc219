from tests.migrate.support import migrated


def test_a_layer_is_found_through_its_bases():
    files = {
        "base.py": "from keras.engine import Layer\nclass Base(Layer): pass\n",
        "a.py": "import base\nif 1:\n\t@other\n\tclass Own(base.Base):\n\t\tdef build(s, shape): ...\n"
        "class Model:\n    def build(s): ...\n",
    }
    outcomes = migrated(files)
    assert b"\t@other\n\t@tfload.legacy.layer\n\tclass Own" in outcomes["a.py"].after
    assert [outcome.after.count(b"@tfload") for outcome in outcomes.values()] == [0, 1]
