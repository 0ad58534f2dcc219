"""What PyTorch and OpenCV keep for each thread, which a thread of ours would otherwise start afresh."""

import contextvars
import secrets
import sys
import threading
from collections.abc import Callable

from tfload.runtime.process import malloc_trim


def start_thread(name: str, work: Callable[[], None]) -> threading.Thread:
    """It has the caller's context variables and gradient mode, and random numbers of its own."""
    torch = sys.modules.get("torch")
    has_gradients = torch is None or torch.is_grad_enabled()

    def run() -> None:
        if torch is not None:
            torch.set_grad_enabled(has_gradients)
        seed_opencv(secrets.randbits(31))
        malloc_trim.note_thread()
        work()

    thread = threading.Thread(target=contextvars.copy_context().run, args=[run], name=name, daemon=True)
    thread.start()
    return thread


def seed_opencv(seed: int) -> None:
    """For this thread. Its state cannot be read, so it cannot be put back."""
    if set_seed := getattr(sys.modules.get("cv2"), "setRNGSeed", None):
        set_seed(seed % 2**31)
