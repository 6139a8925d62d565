"""One driver at a time. The operating system holds the lock, so it ends with its process.

This is flock(2) itself: locking libraries fall back on marker files, which outlive a killed driver.
"""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ubusweep.errors import InputError
from ubusweep.store.root import WORK_FOLDER


class StoreBusy(InputError):
    """Another driver holds the store, or it cannot be written."""


@contextmanager
def locked(path: Path, shared: bool = False) -> Iterator[None]:
    """The tasks of a job array share the lock, which keeps drivers out."""
    with ExitStack() as stack:
        try:
            (path / WORK_FOLDER).mkdir(parents=True, exist_ok=True)
            file = stack.enter_context((path / WORK_FOLDER / "lock").open("a+b"))  # NFS needs both modes
        except OSError as error:
            raise StoreBusy(f"cannot write to {path}: {error.strerror}") from None
        try:
            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError, PermissionError:
            raise StoreBusy(f"another run is using {path}") from None
        except OSError as error:
            raise StoreBusy(
                f"cannot lock {path}: {error.strerror}. A store needs a file system with flock"
            ) from None
        stack.callback(fcntl.flock, file, fcntl.LOCK_UN)  # a forked child would keep it past the close
        yield
