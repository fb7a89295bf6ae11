"""Keep BLAS on one thread while we work.

Our matrices are small. More threads would only spin, take a core from the decoder, and make
rounding depend on the number of cores.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_lock = threading.Lock()
_limit = ExitStack()
_users = 0


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The limit is process-wide, so the first thread in sets it and the last out lifts it."""
    global _users
    with _lock:
        if _users == 0:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limit.close()
