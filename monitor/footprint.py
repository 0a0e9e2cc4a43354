"""Keeping a process that is mostly idle small. Without this, it stays at the peak of its largest run."""

import ctypes
import gc
import os
import pickle
import platform
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """Call before any thread starts: glibc would give each a heap of its own, and keep what each has freed."""
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


def give_back_memory() -> None:
    gc.collect()
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def compacted(value: T) -> T:
    """A copy in memory of its own. What a parser builds lies among its garbage, and would keep all those pages."""
    copy: T = pickle.loads(pickle.dumps(value))
    return copy


def in_child(work: Callable[[], object]) -> None:
    """Do one-off work in a fork, so that what it imports is not kept. Errors are left for the caller to meet again."""
    if (child := os.fork()) == 0:
        try:
            work()
        finally:
            os._exit(0)
    os.waitpid(child, 0)
