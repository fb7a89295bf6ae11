"""Keep the C allocator from handing our working memory back after every batch."""

import numpy as np


def keep_freed_memory() -> None:
    """Free one large block, without ever touching it.

    glibc returns memory to the system once twice the largest freed block lies unused (see
    mallopt(3)). Our batches sit right at that limit, and faulting their pages in again would
    take as long as analysing them. Other allocators ignore this.
    """
    np.empty(8 * 2**20, np.uint8)
