"""One driver at a time. The operating system holds the lock, so it ends with its process."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ubusweep.errors import InputError
from ubusweep.store.root import WORK_FOLDER


class StoreBusy(InputError):
    """Another driver holds the store, or it cannot be written."""


@contextmanager
def locked(path: Path) -> Iterator[None]:
    lock = FileLock(path / WORK_FOLDER / "lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise StoreBusy(f"another run is using {path}") from None
    except OSError as error:
        raise StoreBusy(f"cannot write to {path}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()
