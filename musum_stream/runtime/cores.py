"""Using a second core, where there is one to spare. Results never depend on it."""

import os
import queue
import sys
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from musum_stream.runtime.blas import single_threaded_blas
from musum_stream.runtime.threads import start_thread

Part = TypeVar("Part")
Result = TypeVar("Result")


def has_spare_cores(count: int = 1) -> bool:
    if (pools := sys.modules.get("multiprocessing")) and pools.parent_process():
        return False  # a worker's siblings have them
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return (cores or 1) > count


def side_by_side(work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """Map on two threads. It pays where the work is long calls to numpy, which free the GIL."""

    def some(parts: Sequence[Part]) -> list[Result]:
        with single_threaded_blas():
            return [*map(work, parts)]

    half = len(parts) // 2
    if not (half and has_spare_cores()):
        return some(parts)
    with ThreadPoolExecutor(1) as pool:
        try:
            first = pool.submit(some, parts[:half])
        except RuntimeError:  # the system has no thread to spare
            return some(parts)
        second = some(parts[half:])
        return first.result() + second


def read_ahead(items: Iterable[Result], most: int = 8) -> Generator[Result]:
    """Yield the items, while another thread fetches up to `most` of the next ones.

    Decoding and analysis then run at the same time. An error is raised in its place among them.
    """
    if not has_spare_cores():
        yield from items
        return
    fetched: queue.Queue[tuple[Result] | BaseException | None] = queue.Queue(most)
    is_closed = False

    def fetch() -> None:
        try:
            for item in items:
                fetched.put((item,))
                if is_closed:
                    return
            fetched.put(None)
        except BaseException as error:
            fetched.put(error)

    thread = start_thread("reader", fetch)
    try:
        while (result := fetched.get()) is not None:
            if isinstance(result, BaseException):
                raise result
            yield result[0]
    finally:
        is_closed = True
        while not fetched.empty():  # the thread may be waiting for room
            fetched.get()
        thread.join(timeout=1)  # it may also be waiting for a pipe, for ever
