"""Reading and writing the cells of one d. A cell is complete exactly when its statistics file exists."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from enum import IntEnum
from functools import cache, cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from ubusweep.metrics import Array
from ubusweep.store.files import PARTIAL, read_chunk, write_chunk
from ubusweep.store.root import Store, reading, writing
from ubusweep.store.schema import CELL_ARRAYS, CONTROLS, HEADER, TRAJECTORY_ARRAYS, trajectory_names
from ubusweep.study.cells import Point

BLOCK_VALUES = 2**23  # of records, held at once
_ARRAYS = CELL_ARRAYS | TRAJECTORY_ARRAYS
States = NDArray[np.int8]


class State(IntEnum):
    MISSING = 0
    FAILED = 1
    DONE = 2
    DIVERGED = 3


class Outcome(IntEnum):
    FINISHED = 0
    DIVERGED = 1
    REFERENCE_DIVERGED = 2


def _stored_cells(folder: Path, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    present = np.zeros(shape, bool)
    for name in os.listdir(folder) if folder.is_dir() else ():  # noqa: PTH208 - paths cost ten times more
        if name.startswith("c.") and not name.endswith(PARTIAL):
            with suppress(IndexError, ValueError):  # a run may have added to the axes; a stray file
                scheme, h, seed, *_ = map(int, name.split(".")[1:])
                present[scheme, h, seed] = True
    return present


def cell_states(store: Store) -> States:
    """(scheme, d, h, seed) in the order of the store's axes, from the names of files alone."""
    states = np.zeros(store.shape, np.int8)
    for d, layer in zip(store.axes["d"], states.swapaxes(0, 1), strict=True):
        done, diverged, failed = (  # done first: its marks were written before it
            _stored_cells(store.path / f"cells/d{d}/{name}", layer.shape)
            for name in ("statistics", "diverged", "error")
        )
        layer[failed], layer[done], layer[done & diverged] = State.FAILED, State.DONE, State.DIVERGED
    return states


def wanted_cells(store: Store) -> NDArray[np.bool_]:
    """Which cells the store's latest study asks for."""
    asked = store.study["grid"] | {"scheme": store.study["dynamics"]["schemes"]}
    asked["seed"] = asked["seeds"]
    positions = [[store.positions[axis][value] for value in asked[axis]] for axis in store.axes]
    wanted = np.zeros(store.shape, bool)
    wanted[np.ix_(*positions)] = True
    return wanted


def _planes(name: str, states: Array) -> list[Array]:
    """The views (chain, draw, coordinate) that make up one array's chunk, of states (v or x, level, ...)."""
    if name in ("v", "x"):
        return [states["vx".index(name), 0]]
    if name == "reference":
        return [plane for part in states for plane in part[1:3]]
    unused = [np.full_like(states[0, 0], np.nan) for _ in range(states.shape[1], 3 + len(CONTROLS))]
    return [plane for part in states for plane in (*part[3:], *unused)]


def _reading(name: str, point: Point) -> AbstractContextManager[None]:
    return reading(f"the {name} array is damaged at {point}")


class Cells:
    """Chunks are read and written as plain files. `array` opens a Zarr array, for text and to verify."""

    def __init__(self, store: Store, d: int, writable: bool = False) -> None:
        self.store, self.problem = store, store.problems[d]

        @cache
        def array(name: str) -> Any:
            opened = zarr.open_array(self.folder(name), mode="r+" if writable else "r", zarr_format=3)
            return opened.with_config({"write_empty_chunks": True})

        self.array = array
        self._folders = {
            name: store.path / ("cells" if name in CELL_ARRAYS else "trajectories") / f"d{d}" / name
            for name in _ARRAYS
        }

    def folder(self, name: str) -> Path:
        return self._folders[name]

    def address(self, point: Point, seed: int) -> tuple[int, int, int]:
        scheme, _, h = self.store.index(point)
        return scheme, h, self.store.positions["seed"][seed]

    def file(self, name: str, point: Point, seed: int, *chunk: int) -> Path:
        """The file of a cell's first chunk, or of the one with those last indices."""
        middle = [0] * (len(_ARRAYS[name].dimensions) - 3 - len(chunk))
        return self.folder(name) / ".".join(map(str, ("c", *self.address(point, seed), *middle, *chunk)))

    def _write(self, file: Path, *pieces: NDArray[Any]) -> None:
        with writing(self.store.path):
            write_chunk(file, *pieces)

    def finish(
        self, point: Point, seed: int, outcome: Outcome, environment: int, statistics: Array | None
    ) -> None:
        record = np.full(HEADER + self.problem.layout["size"], np.nan)
        record[:HEADER] = outcome, environment
        if statistics is not None:
            record[HEADER:] = statistics
        self.file("error", point, seed).unlink(missing_ok=True)
        if outcome == Outcome.DIVERGED:
            self._write(self.file("diverged", point, seed), np.ones(1, np.int8))
        self._write(self.file("statistics", point, seed), record)

    def fail(self, point: Point, seed: int, traceback: str) -> None:
        with writing(self.store.path):
            # A file's name in a message need not be valid UTF-8.
            self.array("error")[self.address(point, seed)] = traceback.encode(errors="replace").decode()

    def error(self, point: Point, seed: int) -> str:
        with _reading("error", point):
            return str(self.array("error")[self.address(point, seed)])

    def forget(self, point: Point, seed: int) -> None:
        """Make a cell missing, and remove its data."""
        files = [self.file(name, point, seed) for name in CELL_ARRAYS]
        for file in files + [file for _, file, _ in self.trajectory_chunks(point, seed)]:
            file.unlink(missing_ok=True)

    def records(self, point: Point, seeds: Sequence[int]) -> Iterator[Array]:
        """Complete cells' records, in blocks (seed, field) of bounded size."""
        size = HEADER + self.problem.layout["size"]
        count = max(1, BLOCK_VALUES // size)
        for start in range(0, len(seeds), count):
            block = np.empty((min(count, len(seeds) - start), size))
            with _reading("statistics", point):
                for seed, record in zip(seeds[start : start + count], block, strict=True):
                    read_chunk(self.file("statistics", point, seed), record)
            yield block

    @cached_property
    def draws_per_chunk(self) -> int:
        return self.store.draws_per_chunk(self.problem.d)

    def _state_files(self, point: Point, seed: int, first: int, coordinates: range) -> dict[str, Path]:
        """Each array's file for the chunk that starts at draw `first`."""
        place = first // self.draws_per_chunk, coordinates.start // self.problem.slab
        names = trajectory_names(self.problem, point.scheme)
        return {name: self.file(name, point, seed, *place) for name in names}

    def chunk_starts(self, point: Point) -> Iterator[tuple[range, int]]:
        """The coordinates and first draw of each chunk of a finished cell, in the order they were run."""
        draws = len(self.problem.walk(point).kept)
        return product(self.problem.slabs(), range(0, draws, self.draws_per_chunk))

    def trajectory_chunks(self, point: Point, seed: int) -> Iterator[tuple[str, Path, tuple[Any, ...]]]:
        """The array, file and selection of each chunk that a finished cell has."""
        for slab, first in self.chunk_starts(point):
            within = slice(first, first + self.draws_per_chunk), slice(slab.start, slab.stop)
            for name, file in self._state_files(point, seed, first, slab).items():
                yield name, file, (*self.address(point, seed), ..., *within)

    def write_states(self, point: Point, seed: int, first: int, coordinates: range, states: Array) -> None:
        """A chunk from draw `first` on, as (v or x, level, chain, draw, coordinate), padded with NaN."""
        assert states.shape[-2:] == (self.draws_per_chunk, self.problem.slab)
        for name, file in self._state_files(point, seed, first, coordinates).items():
            self._write(file, *_planes(name, states))

    def read_states(self, point: Point, seed: int, first: int, coordinates: range, into: Array) -> None:
        """What `write_states` wrote."""
        for name, file in self._state_files(point, seed, first, coordinates).items():
            with _reading(name, point):
                read_chunk(file, *_planes(name, into))
