"""The limit on open files, which macOS sets to only 256."""

import sys
from contextlib import suppress

PLENTY = 10_240  # the most that every release of macOS grants


def raise_descriptor_limit() -> int:
    """Let this process open plenty of files if the system allows it, and return the limit."""
    if sys.platform == "win32":  # pipes, sockets and semaphores do not count there
        return PLENTY
    import resource

    def at_most_plenty(limit: int) -> int:
        return PLENTY if limit == resource.RLIM_INFINITY else min(limit, PLENTY)

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    limit, allowed = at_most_plenty(soft), at_most_plenty(hard)
    if limit < allowed:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
            return allowed
    return limit
