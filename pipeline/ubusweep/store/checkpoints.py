"""The state of a long tile, saved now and then so that it can outlast its worker."""

import hashlib
import shutil
import time
import uuid
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from ubusweep.store.root import Store, writing
from ubusweep.study.cells import Tile

INTERVAL = 10.0
"""Seconds between checkpoints, or more where writing one takes over a fiftieth of that."""


def clear_checkpoints(store: Store) -> None:
    shutil.rmtree(store.work_folder / "checkpoints", ignore_errors=True)


class Checkpoint:
    def __init__(self, store: Store, tile: Tile, interval: float = INTERVAL) -> None:
        name = hashlib.sha256(repr((tile, store.provenance["created"])).encode()).hexdigest()[:32]
        self.path = store.work_folder / "checkpoints" / f"{name}.npz"
        self._interval, self._next = interval, time.monotonic() + interval

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    @property
    def stamp(self) -> int:
        """Changes with every save."""
        try:
            return self.path.stat().st_mtime_ns
        except FileNotFoundError:
            return 0

    def load(self) -> dict[str, Any] | None:
        """None if there is none, or it fails its checksums. Starting again gives the same bits."""
        try:
            with self.path.open("rb") as file, np.load(file) as saved:
                return dict(saved)
        except (OSError, ValueError, EOFError, NotImplementedError, zipfile.BadZipFile):
            return None

    def save(self, arrays: Mapping[str, Any]) -> None:
        start, partial = time.monotonic(), self.path.with_suffix(f".{uuid.uuid4().hex}.partial")
        with writing(self.path.parent):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with partial.open("wb") as file:
                    np.savez(file, **arrays)
                partial.replace(self.path)
            finally:
                partial.unlink(missing_ok=True)
        now = time.monotonic()
        self._next = now + self._interval * max(1, 50 * (now - start) / INTERVAL)

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
