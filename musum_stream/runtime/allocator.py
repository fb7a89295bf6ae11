"""Settings of the C allocator that save time or memory."""

import sys
from contextlib import suppress

import numpy as np

M_ARENA_MAX = -8  # from glibc's malloc.h


def keep_freed_memory() -> None:
    """Free one large block, without ever touching it.

    glibc returns memory to the system once twice the largest freed block lies unused (see
    mallopt(3)). Our batches sit right at that limit, and faulting their pages in again would
    take as long as analysing them. Other allocators ignore this.
    """
    np.empty(8 * 2**20, np.uint8)


def share_arenas() -> None:
    """Have all threads share two heaps. Call it before they start.

    glibc makes up to eight heaps for each core, and each keeps megabytes of freed memory. Python's
    threads seldom allocate at the same moment, so they gain nothing from that.
    """
    import ctypes

    if sys.platform == "linux":
        with suppress(AttributeError):  # musl has no mallopt
            ctypes.CDLL(None).mallopt(M_ARENA_MAX, 2)
