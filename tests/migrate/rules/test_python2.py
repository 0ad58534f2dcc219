import os

import pytest

from tests.migrate.support import becomes, migrated, run, unchanged
from tests.support import run_python
from tfload.migrate.rules import DEFAULT_RULES, NATIVE

OLD = "print 'a'\n"
NEW = "print('a')\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("print 'a', b  # keep", "print('a', b)  # keep"),
        ("print 'a',", "print('a', end=' ')"),
        ("print >>f, x", "print(x, file=f)"),
        ("print 1\nprint\nprint('{}'.format(x))", "print(1)\nprint()\nprint('{}'.format(x))"),
        ("print 1; print('%d') % x", "print(1); print(('%d') % x)"),
        ("exec code in names", "exec(code, names)"),
        ("try:\n  f()\nexcept (A, B), e:\n  raise C, 'x'", "try:\n  f()\nexcept (A, B) as e:\n  raise C('x')"),
        ("x = `a` <> 0777, 10L", "x = repr(a) != 0o777, 10"),
        ("f = lambda (a, b): a", "f = lambda a_b: a_b[0]"),
        ("try: f()\nexcept E, (a, b): g()", "try: f()\nexcept E as caught_: (a, b) = caught_.args; g()"),
        ("x = ur'\\d'", "x = r'\\d'"),
    ],
)
def test_syntax(before, after):
    becomes(before, after)
    becomes(f"{before}\n".replace("\n", "\r\n"), f"{after}\n".replace("\n", "\r\n"))


def test_strings_keep_their_characters():
    assert run(r"x = 'C:\Users\new', ur'\d\u00e9\\\''; print 1")["x"] == ("C:\\Users\new", "\\dé\\\\\\'")


def test_only_the_ambiguous_tabs_become_spaces():
    clear, text = "def f():\n\treturn 1\n", "'''\n\tkept'''"
    becomes(f"{clear}if a:\n\tb = {text}\n        c()\n", f"{clear}if a:\n        b = {text}\n        c()\n")
    becomes("if a:\n\tb()\n        print(1, end='')\n", "if a:\n        b()\n        print(1, end='')\n")


def test_it_runs_as_python_2_did(capsys):
    names = run(
        """
        import cPickle, itertools
        from itertools import izip
        class Count(object):
            n = 0
            def __iter__(self): return self
            def next(self):
                self.n += 1
                return self.n
        def area((w, h)): return w * h
        d = dict(izip("ab", xrange(2)))
        pairs = zip(range(2) + [5], map(area, [(1, 2), (3, 4)]))
        twice = [p for p in pairs] + [p for p in pairs]
        first = d.keys()[0], d.iteritems().next() if 0 else sorted(d.itervalues()), list(izip("a", Count()))
        found = not d.has_key("a" or "z"), d.has_key("z") + 1, reduce(max, [1, 3]), isinstance("", basestring)
        print cPickle.loads(cPickle.dumps(long(3)))
        """
    )
    assert names["twice"] == [(0, 2), (1, 12)] * 2
    assert (names["first"], names["found"]) == (("a", [0, 1], [("a", 1)]), (False, 1, 3, True))
    assert capsys.readouterr().out == "3\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("for i in xrange(3): f(i)", "for i in range(3): f(i)"),
        ("def f(range): return xrange(range)", "import builtins\ndef f(range): return builtins.range(range)"),
        ("import urllib\nurllib.urlretrieve(u)", "import urllib\nimport urllib.request\nurllib.request.urlretrieve(u)"),
        ("import urllib2\nurllib2.urlopen(u)", "import urllib.request\nurllib.request.urlopen(u)"),
        ("from Queue import Queue", "from queue import Queue"),
        (
            "import sys\nreload(sys)\nsys.setdefaultencoding('utf8')",
            "import sys\nimport importlib\nimportlib.reload(sys)",
        ),
        ("print g.next()", "print(next(g))"),
    ],
)
def test_names(before, after):
    becomes(f"{before}\n", f"{after}\n")


@pytest.mark.parametrize(
    "text",
    [
        "x = a / b, round(c), map(f, d.keys())",
        "from six.moves import xrange\nxrange(3)",
        "def f(long, file): return long, file",
        "try:\n    text = unicode\nexcept NameError:\n    text = str",
        "try:\n    import cPickle as pickle\nexcept ImportError:\n    import pickle\npickle.dumps(a / b)",
        "if sys.version_info[0] == 2:\n    f(xrange(3), d.iteritems())",
        "cursor.next()",
        "f('print >> x')",
    ],
)
def test_python_3(text):
    unchanged(text)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("x = len(a) / 2, b[: n / 2]", "x = len(a) // 2, b[: n // 2]"),
        ("for i in xrange(n / 2): f(i / 3)", "for i in range(n // 2): f(i // 3)"),
        ("a.sort(cmp=f)", "import functools\na.sort(key=functools.cmp_to_key(f))"),
        ("x = (a + b) / c", "import tfload\nx = tfload.legacy.divide(a + b, c)"),
        ("x /= 2", "import tfload\nx = tfload.legacy.divide_in_place(x, 2)"),
        ("x = input(), raw_input()", "x = eval(input()), input()"),
        ("pass\nx = a / b  # tfload: ignore[python2]", "pass\nx = a / b  # tfload: ignore[python2]"),
        ("z = vae.encode(x), vae.decode(z)", "z = vae.encode(x), vae.decode(z)"),
        ("data = open(p, 'rb').read()", "data = open(p, 'rb').read()"),
        ("a = map(f, x); b = map(g, a)", "a = list(map(f, x)); b = list(map(g, a))"),
        ("f(async=1)", "f(async_=1)"),
    ],
)
def test_meaning(before, after):
    becomes(f"{before}\n{OLD}", f"{after}\n{NEW}")


@pytest.mark.parametrize(
    "proof",
    [
        "#!/usr/bin/env python2.7",
        "xrange(1)",
        "import cPickle",
        "d.iteritems()",
        "range(n / 2)",
        "steps = a / b + 1; range(steps)",
        "range(2).pop()",
        "print ('%d') % 1",
    ],
)
def test_python_2_that_parses(proof):
    after = migrated({"a.py": f"{proof}\nx = 7 / 2\n"})["a.py"].after
    assert b"7 // 2" in after
    assert b"python2" not in after


@pytest.mark.parametrize(
    "proof",
    ["super().f()", "print(1, end='')", "import urllib.request", "import os; os.makedirs(p, exist_ok=True)", "x: int"],
)
def test_python_3_with_a_leftover_keeps_its_division(proof):
    becomes("xrange(7 / 2.0), 7 / 2\n", "range(7 / 2.0), 7 / 2\n", beside={"b.py": f"import a\n{proof}\n"})


def test_a_doubt_is_told_once():
    head = "from __future__ import print_function\n"
    keras = {"b.py": "import a\nm.fit_generator(g)\n"}
    text = f"{head}x = 7 / 2\ny = 9 / 2\n"
    becomes(text, text.replace("/", "//"), (2, "python2", "--python 3"), beside=keras)
    becomes(text, text.replace("/", "//"), beside=keras, python="2")
    unchanged(f"{head}import six\nx = a / b\n", beside=keras)


def test_a_numbering_is_the_same_in_each_process():
    text = "words = set('a dog runs on the grass'.split())\nprint list(words), [w for w in words]\n"
    script = migrated({"a.py": text})["a.py"].after.decode()
    outputs = {run_python("-c", script, env=os.environ | {"PYTHONHASHSEED": seed}).stdout for seed in "12"}
    assert len(outputs) == 1


def test_tensors_and_their_strings(tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"\xff\xd8\xff")
    names = run(
        f"""
        import tensorflow.compat.v1 as tf
        def ratio(a, b): return a / b
        print ratio(tf.Dimension(7), 2)
        result = [ratio(tf.constant(7), 2), ratio(tf.constant(7.0), 2), ratio(tf.Dimension(7), 2).value]
        result.append(tf.py_func(lambda path: path.replace("wav", "npy"), ["a.wav"], tf.string))
        name, data = "a.jpg", tf.gfile.GFile("{tmp_path}/a.jpg", "r").read()
        strings = tf.train.BytesList(value=[name, data]).value
        """
    )
    assert names["result"] == [3, 3.5, 3, b"a.npy"]
    assert names["strings"] == [b"a.jpg", b"\xff\xd8\xff"]


def test_a_package_that_also_holds_a_script(tmp_path):
    files = {
        "pkg/__init__.py": "",
        "pkg/sub/__init__.py": "",
        "pkg/sub/c.py": "x = 1\n",
        "pkg/a.py": "import sub.c\nfrom sub.c import x\nprint sub.c.x + x\nif __name__ == '__main__': pass\n",
        "main.py": "import pkg.a\n",
    }
    (tmp_path / "pkg/sub").mkdir(parents=True)
    for name, outcome in migrated(files).items():
        (tmp_path / name).write_bytes(outcome.after)
    assert [run_python(tmp_path / script).stdout for script in ("main.py", "pkg/a.py")] == ["2\n", "2\n"]


def test_a_list_that_is_stored_by_a_namesake_of_a_builtin_stays_a_list():
    assert run(f"{OLD}set = []\nset.append(zip('a', 'b'))")["set"] == [[("a", "b")]]
    becomes(f"{OLD}dict.fromkeys(range(2), map(f, x))", f"{NEW}dict.fromkeys(range(2), list(map(f, x)))")


def test_division_that_cannot_have_changed():
    code = "half = 0.5\nx = a / 2.0, float(a) / b, a / half, a // b"
    becomes(OLD + code, NEW + code)
    future = "from __future__ import division\n"
    becomes(f"{future}{OLD}a / b", f"{future}{NEW}a / b")


def test_a_file_that_python_2_imports_is_python_2():
    becomes("x = 1 / 2\n", "x = 1 // 2\n", beside={"main.py": f"import a\n{OLD}"})


def test_imports_inside_a_package():
    files = {"pkg/__init__.py": "", "pkg/b.py": "", "pkg/a.py": f"import b\nfrom b import c\n{OLD}"}
    after = migrated({**files, "main.py": "import pkg.a\n"})["pkg/a.py"].after.decode()
    assert after == f"from . import b\nfrom .b import c\n{NEW}"
    assert migrated(files)["pkg/a.py"].after.startswith(b"import b\n")


def test_valid_in_no_python():
    unchanged("print 'a'\nprint 'b' 1\n", (1, "unreadable", "cannot be read as Python"))
    unchanged("print 'a'\nreturn 1\n", (1, "unreadable", "would not compile"))


def test_division_does_not_keep_a_pipeline_from_going_native():
    text = """
        import tensorflow as tf
        def inputs(files):
            print files
            _, line = tf.TextLineReader().read(tf.train.string_input_producer(files))
            x = tf.string_to_number(line) / 255
            return tf.train.batch([x], 8)
        """
    after = migrated({"a.py": text}, (*DEFAULT_RULES, *NATIVE))["a.py"].after
    assert b"from_text_lines" in after
    assert b"divide(" in after


@pytest.mark.parametrize(
    "code",
    [
        "import gzip, numpy as np\nwith gzip.open(p) as f: np.frombuffer(f.read(), 'f')",
        "import math\nn = math.ceil(x)\nf(int(n), 7 / n, steps=n)",
        "import random\nrandom.shuffle(x)",
        "rate = 0.1\nname = '%s_%s' % (rate, x), '%.2f' % (rate * 3)",
        "best = None\nif best is None or x > best: best = x",
        "model.translate(x, y), ord(c)",
    ],
)
def test_values_that_have_not_changed(code):
    becomes(f"{code}\n{OLD}", f"{code}\n{NEW}")


def test_a_seed_that_is_no_integer():
    code = "import random\nrandom.seed('a')\n"
    becomes(code + OLD, code + NEW, (2, "python2", "other numbers"))


def test_the_text_of_an_example():
    names = run(
        "import numpy as np, types\n"
        "feature = types.SimpleNamespace(bytes_list=types.SimpleNamespace(value=[b'a b']))\n"
        "text, pixels = feature.bytes_list.value[0], np.fromstring(feature.bytes_list.value[0], 'u1')\nprint text\n"
    )
    assert (names["text"].index(" "), names["pixels"].tolist()) == (1, [97, 32, 98])


def test_each_file_with_a_proof_is_sure_of_it_beside_a_habit_of_python_3():
    program = "import cPickle, shared\nsize = round(shared.size)\n"
    outcomes = migrated({"a.py": program, "b.py": program, "shared.py": "size = list(range(3))\n"})
    assert b"tfload.legacy.round" in outcomes["a.py"].after
    assert outcomes["b.py"].after == outcomes["a.py"].after


def test_a_view_that_is_passed_on_is_a_list_even_if_the_version_is_unsure():
    head = "from __future__ import print_function\nimport tensorflow as tf\ntf.placeholder\n"
    after = migrated({"a.py": f"{head}choose(table.values()), table.keys() & names\n"})["a.py"].after
    assert after.endswith(b"choose(list(table.values())), table.keys() & names\n")


def test_a_call_of_the_thread_module_proves_python_2():
    outcome = migrated({"a.py": "import thread\nthread.start_new_thread(f, ())\n"})["a.py"]
    assert outcome.after == b"import _thread as thread\nthread.start_new_thread(f, ())\n"


def test_a_loop_may_change_what_it_goes_through():
    names = run(
        """
        odd, sums, counts, seen = [1, 3, 5, 2], [1, 2, 3], {"a": 1, "b": 2}, []
        for x in filter(lambda v: v % 2, odd): odd.remove(x)
        for i, (a, b) in enumerate(zip(sums, sums[1:])): sums[i + 1] += a
        for i, count in enumerate(counts.values()): counts["b"] = 0; seen.append(count)
        print 1
        """
    )
    assert (names["odd"], names["sums"], names["seen"]) == ([2], [1, 3, 5], [1, 2])
    becomes(f"{OLD}for a, b in zip(x, y): z.append(a)\n", f"{NEW}for a, b in zip(x, y): z.append(a)\n")


def test_a_method_that_becomes_a_function_stays_inside_an_earlier_wrap():
    assert run("numbers = iter([255.0])\ntext = '%x' % numbers.next()\nprint text")["text"] == "ff"
