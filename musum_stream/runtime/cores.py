"""Using a second core, where there is one to spare. Results never depend on it."""

import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from musum_stream.runtime.blas import single_threaded_blas

Part = TypeVar("Part")
Result = TypeVar("Result")


def has_spare_cores() -> bool:
    if (pools := sys.modules.get("multiprocessing")) and pools.parent_process():
        return False  # a worker's siblings have them
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return (cores or 1) > 1


def side_by_side(work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """Map on two threads. It pays where the work is long calls to numpy, which free the GIL."""

    def some(parts: Sequence[Part]) -> list[Result]:
        with single_threaded_blas():
            return [*map(work, parts)]

    half = len(parts) // 2
    if not (half and has_spare_cores()):
        return some(parts)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(some, parts[:half])
        second = some(parts[half:])
        return first.result() + second
