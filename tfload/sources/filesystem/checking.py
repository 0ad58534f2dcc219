"""Check many files at once, when a loader is called."""

import concurrent.futures
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from tfload.errors import DataError, warn
from tfload.runtime.cpus import available_cpus
from tfload.sources.filesystem import storage

_Result = TypeVar("_Result")


def in_parallel(function: Callable[..., _Result], paths: list[str], *more: Sequence[Any]) -> list[_Result]:
    """Inflating releases the GIL, so compressed files are checked on all cores. Requests mostly wait."""
    threads = 16 if storage.is_remote(paths[0]) else min(available_cpus(), 16)
    with concurrent.futures.ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, paths, *more))


def sound(look: Callable[[str], _Result], paths: list[str], skip: bool, is_quick: bool = False) -> dict[str, _Result]:
    """What `look` finds in each file. With `skip`, those on which it fails are left out, unless that is all."""

    def attempt(path: str) -> _Result | DataError:
        try:
            return look(path)
        except DataError as error:
            if not skip or storage.is_outage(error):
                raise
            return error

    results = list(map(attempt, paths)) if is_quick else in_parallel(attempt, paths)
    if faults := [result for result in results if isinstance(result, DataError)]:
        if len(faults) == len(paths):
            raise faults[0]
        warn(f'on_error="skip" leaves out {len(faults):,} of {len(paths):,} files. The first fault is {faults[0]}')
    return {path: result for path, result in zip(paths, results, strict=True) if not isinstance(result, DataError)}
