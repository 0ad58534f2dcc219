import json
from pathlib import Path

import pytest

from tfload.migrate import project


def notebook(*sources, **layout):
    output = {"output_type": "stream", "text": ['import tensorflow as tf\n"source": é'], "x": 1.0}
    cells = [{"cell_type": "markdown", "source": ["tf.train.batch"]}]
    cells += [{"cell_type": "code", "outputs": [output], "source": text.splitlines(keepends=True)} for text in sources]
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4}, **layout).encode()


def migrated(data):
    (outcome,) = project.migrate({Path("/absent/a.ipynb"): data})
    assert not project.migrate({outcome.path: outcome.after})[0].changed
    return outcome


@pytest.mark.parametrize("layout", [{"indent": 1, "ensure_ascii": False}, {"indent": "\t"}, {}])
def test_cells_change_and_nothing_else(layout):
    same = [
        "%%bash\necho it's\nprint 1",
        "",
        "files = !ls (\nif a:\n    %cd ..\nnp.add?\nx = (a\n% b)\ns = '''\n!x'''\n",
    ]
    before = [
        "%matplotlib inline\nimport tensorflow as tf",
        "%%time\n!echo é\nprint 'é'\n%time x = tf.train.batch([1], 2)\n",
    ]
    after = [
        "%matplotlib inline\nimport tensorflow.compat.v1 as tf\nimport tfload",
        "%%time\n!echo é\nprint('é')\n%time x = tfload.v1.batch([1], 2)\n",
    ]
    outcome = migrated(notebook(*before, *same, **layout))
    assert (outcome.after, outcome.notes) == (notebook(*after, *same, **layout), [])


def test_a_source_that_is_one_string():
    data = b'\xef\xbb\xbf{"cells": [{"source": "print 1\\n", "cell_type": "code"}]}\r\n'
    assert migrated(data).after == data.replace(b"print 1", b"print(1)")


def test_notes_name_the_cell_and_a_bad_cell_stops_no_other():
    cells = ["def f(:", "%%writefile a.py\ntf.Session()", "import tensorflow as tf\ntf.train.batch\n%time tf.contrib.x"]
    outcome = migrated(notebook(*cells))
    assert [(note.cell, note.line, note.column, note.rule) for note in outcome.notes_after] == [
        (2, 1, 7, "unreadable"),
        (3, 2, 1, "magics"),
        (4, 4, 7, "removed-api"),
    ]
    assert outcome.notes_after[2].code == "%time tf.contrib.x"
    assert outcome.changed


@pytest.mark.parametrize("data", [b"", b"[]", b'{"worksheets": []}', b'{"cells": [1]}', b"\xff", b"[" * 100_000])
def test_what_is_not_a_notebook(data):
    outcome = migrated(data)
    assert (outcome.changed, [note.rule for note in outcome.notes]) == (False, ["unreadable"])


def test_a_future_import_may_follow_a_magic():
    cell = "%pylab inline\nfrom __future__ import division\nimport tensorflow as tf\ntf.log(1.0)"
    text = json.dumps({"cells": [{"cell_type": "code", "source": cell}], "nbformat": 4})
    assert migrated(text.encode()).after.decode() == text.replace("tensorflow", "tensorflow.compat.v1")
