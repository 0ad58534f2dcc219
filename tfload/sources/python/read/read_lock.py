"""In the main process one source is read at a time, as in a plain loop: two may share a file, a buffer or `random`."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

_PATIENCE = 5.0
_lock = threading.RLock()
_thread = threading.local()
Lock = Callable[[], contextlib.AbstractContextManager[None]]


class ReadLock:
    """Hold it as `with lock():`."""

    def __init__(self) -> None:
        # The source that has the lock may be waiting for this one, or for the program. Then waiting once is enough.
        self._patience = _PATIENCE

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        if not (is_locked := _lock.acquire(timeout=self._patience)):
            self._patience = 0.0
        was_inside, _thread.is_inside = is_inside_a_source(), True
        try:
            yield
        finally:
            _thread.is_inside = was_inside
            if is_locked:
                _lock.release()


def is_inside_a_source() -> bool:
    """Whether this thread is reading a source, whose code has called us."""
    return getattr(_thread, "is_inside", False)


class _Gate:
    """Stands for the lock of NumPy's global generator, and keeps the main thread from drawing during a read."""

    def __init__(self) -> None:
        self.turn, self._lock = threading.RLock(), threading.RLock()
        self._has_turn: list[bool] = []

    def __enter__(self) -> None:
        if threading.current_thread() is threading.main_thread():
            self._has_turn.append(self.turn.acquire(timeout=_PATIENCE))
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()
        if threading.current_thread() is threading.main_thread() and self._has_turn.pop():
            self.turn.release()


class MT19937(np.random.MT19937):
    """NumPy knows a state by the name of its class."""

    lock: Any = _Gate()


_gated_bits = MT19937(0)


@contextlib.contextmanager
def numpy_undisturbed() -> Iterator[None]:
    """For a source that seeds NumPy twice alike, as for an image and its mask, which one draw between would part."""
    numpy_random: Any = np.random
    usual_bits = numpy_random.get_bit_generator()
    if threading.current_thread() is threading.main_thread() or type(usual_bits) is not np.random.MT19937:
        yield
        return

    def switch_to(bits: Any) -> None:
        state = bits.state = np.random.get_state(legacy=False)
        numpy_random.set_bit_generator(bits)
        # Again, for the normal number that it keeps in hand.
        if state["has_gauss"]:
            np.random.set_state(state)

    with MT19937.lock.turn:
        switch_to(_gated_bits)
        try:
            yield
        finally:
            switch_to(usual_bits)
