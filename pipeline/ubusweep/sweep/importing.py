"""Importing large libraries without the garbage collector, which would search them again and again."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Whatever exists on leaving is never collected, so this is only for processes that are ours."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
