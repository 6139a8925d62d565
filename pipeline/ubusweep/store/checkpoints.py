"""The state of a long tile, saved now and then so that it can outlast its worker."""

import hashlib
import time
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from ubusweep.store.files import replacing
from ubusweep.store.root import Store, writing
from ubusweep.study.cells import Point, Tile

INTERVAL = 10.0
"""Seconds between checkpoints, or more where writing one takes over a fiftieth of that."""


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def clear_checkpoints(store: Store, point: Point | None = None) -> None:
    folder = store.work_folder / "checkpoints"
    for file in folder.glob(f"{_digest(point)}-*" if point else "*"):
        file.unlink(missing_ok=True)


class Checkpoint:
    def __init__(self, store: Store, tile: Tile, interval: float = INTERVAL) -> None:
        name = f"{_digest(tile.point)}-{_digest((tile.seeds, store.provenance['created']))}"
        self.path, self._store = store.work_folder / "checkpoints" / f"{name}.npz", store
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
        except OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile:
            return None

    def save(self, arrays: Mapping[str, Any]) -> None:
        start = time.monotonic()
        with writing(self._store.path):
            self.path.parent.mkdir(exist_ok=True, parents=True)
            with replacing(self.path) as file:
                np.savez(file, **arrays)
        now = time.monotonic()
        self._next = now + self._interval * max(1, 50 * (now - start) / INTERVAL)

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)


class Starts:
    """How often a tile was begun from its present checkpoint, which is how often it got nowhere."""

    def __init__(self, store: Store, tile: Tile) -> None:
        self._store, self._checkpoint = store, Checkpoint(store, tile)
        self._path = self._checkpoint.path.with_suffix(".starts")

    def reset(self) -> None:
        with writing(self._store.path):
            self._path.parent.mkdir(exist_ok=True, parents=True)
            self._path.write_text("")

    def add(self) -> None:
        with writing(self._store.path), self._path.open("a") as file:
            print(self._checkpoint.stamp, file=file)

    def count(self) -> int:
        with writing(self._store.path):
            return self._path.read_text().split().count(str(self._checkpoint.stamp))
