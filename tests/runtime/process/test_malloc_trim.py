from tests.support import linux_only, run_python

PROGRAM = """
import threading
from tfload.runtime.process import malloc_trim
from tfload.runtime.process.memory_usage import anonymous_bytes, trim

def make_a_batch():
    malloc_trim.note_thread()
    bytearray(b"x") * 20_000_000
    all_alive.wait(60)

malloc_trim.note_budget(2**30)
malloc_trim.reuse_blocks()
before, all_alive = anonymous_bytes(), threading.Barrier(4)
threads = [threading.Thread(target=make_a_batch) for _ in range(4)]
for step in (threading.Thread.start, threading.Thread.join):
    list(map(step, threads))
for step in (trim, malloc_trim._trim_heaps):
    step()
    print(anonymous_bytes() - before)
"""


@linux_only
def test_what_is_kept_at_the_ends_of_the_threads_heaps_is_handed_back():
    by_glibc_alone, by_us = map(int, run_python("-c", PROGRAM).stdout.split())
    assert by_glibc_alone > 60e6 and by_us < 5e6
