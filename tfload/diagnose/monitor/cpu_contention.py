"""How much CPU time the input takes. On busy CPUs that slows the model even when it never waits."""

import contextlib

import psutil

# Threads' times come in ticks of 10 ms.
_LEAST_SECONDS = 0.3


class CpuContention:
    """Make it before the iterator. The threads that exist by then are the model's, and later ones the input's."""

    def __init__(self) -> None:
        self._process = psutil.Process()
        self._model_threads = set(self._threads())
        self._start = self._read()

    def restart(self) -> None:
        self._start = self._read()

    def shares(self) -> tuple[float, float]:
        """The input's share of this process's CPU time, and its workers' CPU time relative to the process's."""
        model, total, workers = (now - then for now, then in zip(self._read(), self._start, strict=True))
        if total < _LEAST_SECONDS or not model:
            return 0.0, 0.0
        return max(0.0, 1 - model / total), max(0.0, workers / total)

    def _read(self) -> tuple[float, float, float]:
        times, workers = self._process.cpu_times(), 0.0
        for child in self._process.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                workers += sum(child.cpu_times()[:2])
        model = sum(seconds for number, seconds in self._threads().items() if number in self._model_threads)
        return model, times.user + times.system, workers + times.children_user + times.children_system

    def _threads(self) -> dict[int, float]:
        with contextlib.suppress(psutil.Error):
            return {thread.id: thread.user_time + thread.system_time for thread in self._process.threads()}
        return {}
