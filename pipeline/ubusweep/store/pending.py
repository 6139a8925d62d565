"""The cells that were missing when a job array was prepared, which its tasks share out."""

import numpy as np
from numpy.typing import NDArray

from ubusweep.errors import InputError
from ubusweep.store.files import replacing
from ubusweep.store.root import Store, writing

_NAME = "pending.npy"


def write_pending(store: Store, cells: NDArray[np.bool_]) -> None:
    with writing(store.path), replacing(store.work_folder / _NAME) as file:
        np.save(file, cells)


def read_pending(store: Store) -> NDArray[np.bool_]:
    try:
        return np.asarray(np.load(store.work_folder / _NAME))
    except OSError, ValueError, EOFError:
        raise InputError(f"{store.path} is not ready for a job array: run `ubusweep prepare` first") from None


def discard_pending(store: Store) -> None:
    (store.work_folder / _NAME).unlink(missing_ok=True)
