"""One BLAS thread, since the number of threads changes a product's rounding."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import scipy.linalg  # noqa: F401 - its BLAS is Numba's too, and a limit reaches only loaded libraries
from threadpoolctl import threadpool_limits

_lock, _limit, _users = threading.Lock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The setting is shared by a process's threads, so the last of them to leave restores it."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(threadpool_limits(1))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
