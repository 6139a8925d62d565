"""Reading and writing the cells of one d. A cell is complete exactly when its statistics file exists."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import IntEnum
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from ubusweep.errors import WorkError
from ubusweep.metrics import Array
from ubusweep.store.files import PARTIAL, read_chunk, write_chunk
from ubusweep.store.root import Store, writing
from ubusweep.store.schema import CELL_ARRAYS, CONTROLS, HEADER, TRAJECTORY_ARRAYS, trajectory_names
from ubusweep.study.cells import Point

_BLOCK_VALUES = 2**23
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
    states = np.zeros([len(store.axes[axis]) for axis in ("scheme", "d", "h", "seed")], np.int8)
    for d, layer in zip(store.axes["d"], states.swapaxes(0, 1), strict=True):
        done, diverged, failed = (  # done first: its marks were written before it
            _stored_cells(store.path / f"cells/d{d}/{name}", layer.shape)
            for name in ("statistics", "diverged", "error")
        )
        layer[failed], layer[done], layer[done & diverged] = State.FAILED, State.DONE, State.DIVERGED
    return states


def wanted_cells(store: Store) -> NDArray[np.bool_]:
    """Which cells the store's latest study asks for."""
    grid, wanted = store.study["grid"], np.zeros([len(values) for values in store.axes.values()], bool)
    asked = {
        "scheme": store.study["dynamics"]["schemes"],
        "d": grid["d"],
        "h": grid["h"],
        "seed": grid["seeds"],
    }
    wanted[
        np.ix_(*([store.positions[axis][value] for value in values] for axis, values in asked.items()))
    ] = True
    return wanted


def _padded(values: Array, axis: int, count: int) -> Array:
    widths = np.zeros((values.ndim, 2), int)
    widths[axis, 1] = count
    return np.pad(values, widths, constant_values=np.nan)


class Cells:
    def __init__(self, store: Store, d: int, writable: bool = False) -> None:
        self.store, self.problem = store, store.problems[d]

        @cache
        def array(name: str) -> Any:
            mode: Any = "r+" if writable else "r"
            return zarr.open_array(self.folder(name), mode=mode, zarr_format=3).with_config(
                {"write_empty_chunks": True}
            )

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

    def _write(self, file: Path, chunk: NDArray[Any]) -> None:
        with writing(self.store.path):
            write_chunk(file, chunk)

    def _read(self, name: str, point: Point, where: tuple[Any, ...]) -> Any:
        try:
            return self.array(name).oindex[where]
        except (ValueError, TypeError, OSError) as error:
            raise self._damaged(name, point) from error

    def _damaged(self, name: str, point: Point) -> WorkError:
        return WorkError(
            f"the {name} array is damaged at {point}: run `ubusweep verify --repair` on the store"
        )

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
        return str(self._read("error", point, self.address(point, seed)))

    def forget(self, point: Point, seed: int) -> None:
        """Make a cell missing, and remove its data."""
        files = [self.file(name, point, seed) for name in CELL_ARRAYS]
        for file in files + [file for _, file, _ in self.trajectory_chunks(point, seed)]:
            file.unlink(missing_ok=True)

    def records(self, point: Point, seeds: Sequence[int]) -> Iterator[Array]:
        """Complete cells' records, in blocks (seed, field) of bounded size."""
        size = HEADER + self.problem.layout["size"]
        count = max(1, _BLOCK_VALUES // size)
        for start in range(0, len(seeds), count):
            block = np.empty((min(count, len(seeds) - start), size))
            try:
                for seed, record in zip(seeds[start : start + count], block, strict=True):
                    read_chunk(self.file("statistics", point, seed), record)
            except (ValueError, OSError) as error:
                raise self._damaged("statistics", point) from error
            yield block

    @cached_property
    def draws_per_chunk(self) -> int:
        return self.store.draws_per_chunk(self.problem.d)

    def trajectory_chunks(self, point: Point, seed: int) -> Iterator[tuple[str, Path, tuple[Any, ...]]]:
        """The array, file and selection of each chunk that a finished cell has."""
        length, kept = self.draws_per_chunk, len(self.problem.walk(point).kept)
        for name in trajectory_names(self.problem, point.scheme):
            for row, first in enumerate(range(0, kept, length)):
                for column, slab in enumerate(self.problem.slabs()):
                    yield (
                        name,
                        self.file(name, point, seed, row, column),
                        self._chunk(point, seed, first, slab),
                    )

    def _chunk(self, point: Point, seed: int, first: int, coordinates: range) -> tuple[Any, ...]:
        draws = slice(first, first + self.draws_per_chunk)
        return *self.address(point, seed), ..., draws, slice(coordinates.start, coordinates.stop)

    def write_states(self, point: Point, seed: int, first: int, coordinates: range, states: Array) -> None:
        """One whole chunk of draws from number `first`, as (v or x, level, chain, draw, coordinate)."""
        assert states.shape[-2] == self.draws_per_chunk
        if spare := self.problem.slab - len(coordinates):
            states = _padded(states, -1, spare)
        parts = {"v": states[0, 0], "x": states[1, 0], "reference": states[:, 1:3], "control": states[:, 3:]}
        place = first // self.draws_per_chunk, coordinates.start // self.problem.slab
        for name in trajectory_names(self.problem, point.scheme):
            values = parts[name]
            if name == "control":
                values = _padded(values, 1, len(CONTROLS) - values.shape[1])
            self._write(self.file(name, point, seed, *place), values)

    def read_states(self, point: Point, seed: int, first: int, coordinates: range) -> list[Array]:
        """What `write_states` wrote, as each level's (v, x)."""
        where, parts = self._chunk(point, seed, first, coordinates), {}
        for name in trajectory_names(self.problem, point.scheme):
            parts[name] = self._read(name, point, where)
            if np.isnan(parts[name].flat[0]):  # a file that has vanished reads as NaN
                raise self._damaged(name, point)
        others = (level for name in list(parts)[2:] for level in parts[name].swapaxes(0, 1))
        return [(parts["v"], parts["x"]), *others]  # type: ignore[list-item]
