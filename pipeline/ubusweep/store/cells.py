"""Reading and writing the cells of one d. A cell is complete exactly when its statistics file exists."""

import os
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from ubusweep.errors import WorkError
from ubusweep.metrics import Array
from ubusweep.store.root import Store, writing
from ubusweep.store.schema import CELL_ARRAYS, HEADER, TRAJECTORY_ARRAYS, trajectory_names
from ubusweep.study.cells import Point

_BLOCK_VALUES = 2**23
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


def _stored_chunks(folder: Path) -> Iterator[list[int]]:
    for name in os.listdir(folder) if folder.is_dir() else ():  # noqa: PTH208 - paths cost ten times more
        if name.startswith("c.") and not name.endswith(".partial"):
            yield [int(index) for index in name.split(".")[1:4]]


def cell_states(store: Store) -> States:
    """(scheme, d, h, seed) in the order of the store's axes, from the names of files alone."""
    states = np.zeros([len(store.axes[axis]) for axis in ("scheme", "d", "h", "seed")], np.int8)
    for d, layer in zip(store.axes["d"], states.swapaxes(0, 1), strict=True):
        present = {}
        for name in ("statistics", "diverged", "error"):  # done first: its marks were written before it
            present[name] = np.zeros(layer.shape, bool)
            chunks = np.array(list(_stored_chunks(store.path / f"cells/d{d}/{name}")), int).reshape(-1, 3)
            present[name][tuple(chunks[(chunks < layer.shape).all(axis=1)].T)] = True  # a run may add more
        layer[present["error"]] = State.FAILED
        layer[present["statistics"]] = State.DONE
        layer[present["statistics"] & present["diverged"]] = State.DIVERGED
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

    def folder(self, name: str) -> Path:
        return (
            self.store.path
            / ("cells" if name in CELL_ARRAYS else "trajectories")
            / f"d{self.problem.d}"
            / name
        )

    def address(self, point: Point, seed: int) -> tuple[int, int, int]:
        scheme, _, h = self.store.index(point)
        return scheme, h, self.store.positions["seed"][seed]

    def file(self, name: str, point: Point, seed: int, *chunk: int) -> Path:
        """The file of a cell's first chunk, or of the one with those last indices."""
        middle = [0] * (len((CELL_ARRAYS | TRAJECTORY_ARRAYS)[name].dimensions) - 3 - len(chunk))
        return self.folder(name) / ".".join(map(str, ("c", *self.address(point, seed), *middle, *chunk)))

    def _write(self, name: str, where: tuple[Any, ...], values: Any) -> None:
        with writing(self.store.path):
            self.array(name)[where] = values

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
        address, record = self.address(point, seed), np.full(HEADER + self.problem.layout["size"], np.nan)
        record[:HEADER], record[HEADER:] = (
            (outcome, environment),
            np.nan if statistics is None else statistics,
        )
        if outcome == Outcome.DIVERGED:
            self._write("diverged", address, 1)
        self._write("statistics", address, record)
        self.file("error", point, seed).unlink(missing_ok=True)

    def fail(self, point: Point, seed: int, traceback: str) -> None:
        self._write("error", self.address(point, seed), traceback)

    def error(self, point: Point, seed: int) -> str:
        return str(self._read("error", point, self.address(point, seed)))

    def forget(self, point: Point, seed: int) -> None:
        """Make a cell missing, and remove its data."""
        files = [self.file(name, point, seed) for name in CELL_ARRAYS]
        for file in files + [file for _, file, _ in self.trajectory_chunks(point, seed)]:
            file.unlink(missing_ok=True)

    def records(self, point: Point, seeds: Sequence[int]) -> Iterator[Array]:
        """Complete cells' records, in blocks (seed, field) of bounded size."""
        count = max(1, _BLOCK_VALUES // (HEADER + self.problem.layout["size"]))
        for start in range(0, len(seeds), count):
            scheme, h, _ = self.address(point, seeds[start])
            where = [self.store.positions["seed"][seed] for seed in seeds[start : start + count]]
            block = self._read("statistics", point, (scheme, h, where))
            if np.isnan(block[:, 0]).any():
                raise self._damaged("statistics", point)
            yield block

    @property
    def draws_per_chunk(self) -> int:
        return int(self.array("x").chunks[-2])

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
        states = states[..., : self.array("x").shape[-2] - first, :]
        parts = {"v": states[0, 0], "x": states[1, 0], "reference": states[:, 1:3], "control": states[:, 3:]}
        for name in trajectory_names(self.problem, point.scheme):
            values = parts[name]
            if name == "control" and (absent := self.array(name).shape[4] - values.shape[1]):
                values = np.pad(values, [(0, 0), (0, absent), (0, 0), (0, 0), (0, 0)], constant_values=np.nan)
            self._write(name, self._chunk(point, seed, first, coordinates), values)

    def read_states(self, point: Point, seed: int, first: int, coordinates: range) -> list[Array]:
        """What `write_states` wrote, as each level's (v, x)."""
        where, parts = self._chunk(point, seed, first, coordinates), {}
        for name in trajectory_names(self.problem, point.scheme):
            parts[name] = self._read(name, point, where)
            if np.isnan(parts[name].flat[0]):  # a file that has vanished reads as NaN
                raise self._damaged(name, point)
        others = (level for name in list(parts)[2:] for level in parts[name].swapaxes(0, 1))
        return [(parts["v"], parts["x"]), *others]  # type: ignore[list-item]
