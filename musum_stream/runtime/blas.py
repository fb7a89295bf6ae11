"""Keep BLAS on one thread while we work.

Our matrices are small. More threads would only spin, take a core from the decoder, and make
rounding depend on the number of cores.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import LibController, ThreadpoolController

from musum_stream.runtime.forking import fork_safe_lock

_lock = fork_safe_lock()
_users: list[int] = []  # the threads at work, once for each level of nesting
_shared_counts: dict[LibController, int] = {}  # what the last of them must restore


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Where a limit holds for the whole process, the last thread out lifts it."""
    own_counts: dict[LibController, int] = {}
    with _lock:
        for library in _libraries():
            if (count := library.num_threads) != 1:
                _set(library, 1)
                (_shared_counts if _is_shared(library) else own_counts)[library] = count
        _users.append(threading.get_ident())
    try:
        yield
    finally:
        with _lock:
            _users.remove(threading.get_ident())
            _restore(own_counts)
            if not _users:
                _restore(_shared_counts)


@cache
def _libraries() -> list[LibController]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def _is_shared(library: LibController) -> bool:
    """Having limited a library, look from another thread. MKL's and OpenMP's limits are not."""
    counts = []
    observer = threading.Thread(target=lambda: counts.append(library.num_threads))
    observer.start()
    observer.join()
    return counts == [library.num_threads]


def _set(library: LibController, count: int) -> None:
    library.set_num_threads(count)
    # From 3.8, threadpoolctl would now ignore every other thread, and so the one that restores.
    if hasattr(library, "clear_controlling_thread"):
        library.clear_controlling_thread()


def _restore(counts: dict[LibController, int]) -> None:
    while counts:
        _set(*counts.popitem())


def _forget_other_threads() -> None:
    _users[:] = [user for user in _users if user == threading.get_ident()]
    if not _users:
        _restore(_shared_counts)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
