"""A piece of work to each core. All cores on one piece would wait for each other, and badly so on a busy machine."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import torch

Piece = TypeVar("Piece")
Result = TypeVar("Result")

_MOST = 8


def _cpu_quota() -> int:
    """A container's CPU limit. Torch sees only the host's cores, and so many threads would be throttled."""
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return math.ceil(int(quota) / int(period))
    return _MOST


CORES = min(torch.get_num_threads(), _cpu_quota(), _MOST)
_POOL = ThreadPoolExecutor(CORES)


def spread(work: Callable[[Piece], Result], pieces: Iterable[Piece]) -> list[Result]:
    """`work` must not itself call this: it would wait for the cores that it holds."""
    return list(_POOL.map(work, pieces))
