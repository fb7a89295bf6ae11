"""Locks that a fork waits for, so that a child never finds one taken, or its data half changed."""

from __future__ import annotations

import itertools
import os
import threading
from contextlib import ExitStack
from weakref import WeakValueDictionary

_locks: WeakValueDictionary[int, threading.Lock] = WeakValueDictionary()
_numbers = itertools.count()
_registry = threading.Lock()
_taken = ExitStack()


def fork_safe_lock() -> threading.Lock:
    """Return a new lock. Whoever holds it may go on to take older ones, but no newer."""
    with _registry:
        lock = _locks[next(_numbers)] = threading.Lock()
    return lock


def _take_all() -> None:
    _taken.enter_context(_registry)
    for lock in reversed(list(_locks.values())):
        _taken.enter_context(lock)


def _release_all() -> None:
    _taken.pop_all().close()


if hasattr(os, "register_at_fork"):  # Windows does not fork
    os.register_at_fork(before=_take_all, after_in_parent=_release_all, after_in_child=_release_all)
