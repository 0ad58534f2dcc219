import difflib
import time

from hypothesis import given, settings
from hypothesis import strategies as st

from tfload.migrate.text.diff import LineMatcher, unified

LINES = st.lists(st.sampled_from([b"a\n", b"b\n", b"c\n"]), max_size=30)


@settings(max_examples=200)
@given(LINES, LINES)
def test_the_changes_turn_one_version_into_the_other(old, new):
    rebuilt = []
    for kind, old_start, old_stop, new_start, new_stop in LineMatcher(old, new).get_opcodes():
        rebuilt += old[old_start:old_stop] if kind == "equal" else new[new_start:new_stop]
    assert rebuilt == new


def test_a_patch_reads_as_difflibs():
    old = [b"%d\n" % number for number in range(40)]
    for new in (old, [], [b"x\n"], [b"x\n", *old[:5], b"y\n", old[6], b"z\n", *old[8:30], *old[32:]]):
        assert list(unified(old, new, b"a")) == list(difflib.diff_bytes(difflib.unified_diff, old, new, b"a", b"a"))


def test_a_long_file_that_repeats():
    old = [b"%d\n" % (number % 300) for number in range(60_000)]
    new = [b"changed\n" if number % 10 == 0 else line for number, line in enumerate(old)]
    start = time.process_time()
    patch = list(unified(old, new, b"a"))
    assert time.process_time() - start < 3  # difflib takes minutes.
    assert patch.count(b"+changed\n") == sum(line.startswith(b"-") for line in patch[2:]) == 6_000
