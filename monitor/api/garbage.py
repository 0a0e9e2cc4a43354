"""Imports and scoring make many objects and little garbage, so collecting at Python's usual rate only slows them."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_THRESHOLD = 50_000


@contextmanager
def collecting_seldom() -> Iterator[None]:
    usual = gc.get_threshold()[0]
    if raised := 0 < usual < _THRESHOLD:
        gc.set_threshold(_THRESHOLD)
    try:
        yield
    finally:
        if raised:
            gc.set_threshold(usual)
