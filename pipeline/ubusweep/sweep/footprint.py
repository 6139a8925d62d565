"""The memory, disk and files that cells take, from their shapes."""

import math
import os
import shutil
from typing import Any, NamedTuple

import numpy as np

from ubusweep.errors import InputError
from ubusweep.estimators.features.pooled_basis import pooled_grid
from ubusweep.measurements import measurement_at
from ubusweep.simulate import batch_capacity, tile_size
from ubusweep.store.root import Store, draws_per_chunk
from ubusweep.store.schema import CONTROLS, HEADER, REFERENCES, trajectory_names
from ubusweep.study.cells import Point
from ubusweep.study.problem import Problem
from ubusweep.sweep.clusters.machine import usable_memory
from ubusweep.targets import Product, Target

PROCESS_BYTES = 350_000_000  # the interpreter and its libraries
_BLOCK_BYTES = 4096
_COMPONENTS = {"v": 1, "x": 1, "reference": 2 * len(REFERENCES), "control": 2 * len(CONTROLS)}


class Storage(NamedTuple):
    bytes: int
    files: int


def size_text(size: float) -> str:
    size = float(f"{size:.3g}")  # first, or 999.9 kB would read 1e+03 kB
    power = min(5, int(math.log10(max(size, 1)) // 3))
    return f"{size / 1000**power:.3g} {' kMGTP'[power].strip()}B"


def peak_memory(problem: Problem, target: Target, point: Point) -> int:
    """The bytes that a worker needs for one tile, erring on the high side."""
    seeds, levels = tile_size(problem, target), len(measurement_at(problem, point).levels)
    lanes, kept = seeds * problem.chains * problem.slab, len(problem.walk(point).kept)
    batch = lanes * batch_capacity(problem, seeds)
    chunk = 2 * levels * problem.chains * problem.slab * min(kept, draws_per_chunk(problem, kept))
    stepping = lanes * (5 * levels + 12) + 2 * levels * batch
    statistics = seeds * (4 * problem.chains * problem.d + 3 * problem.layout["size"]) + 4 * problem.d
    if not problem.separable or problem.kind == "local_error":  # these work on whole states
        statistics += 48 * batch + seeds * problem.d * (4 * levels + 27)
    if isinstance(target, Product) and problem.kind == "bias" and problem.refine:
        grid = pooled_grid(target)
        statistics += 2 * (seeds + 2) * levels * len(grid.x) * len(grid.u)
    values = stepping + statistics + (seeds + 3) * chunk
    return int(PROCESS_BYTES + target.bytes_held + target.bytes_working + 8 * values)


def _cell_storage(problem: Problem, point: Point, chunk_draws: int) -> Storage:
    chunks = math.ceil(len(problem.walk(point).kept) / chunk_draws) * math.ceil(problem.d / problem.slab)
    component = 8 * problem.chains * chunk_draws * problem.slab
    sizes = [component * _COMPONENTS[name] for name in trajectory_names(problem, point.scheme)]
    record, *states = (
        math.ceil((size + 4) / _BLOCK_BYTES) * _BLOCK_BYTES
        for size in (8 * (HEADER + problem.layout["size"]), *sizes)
    )
    return Storage(record + chunks * sum(states), 1 + chunks * len(states))


def total_storage(store: Store, chosen: Any) -> Storage:
    chunk_draws = {d: store.draws_per_chunk(d) for d in store.problems}
    counts, size, files = chosen.sum(axis=-1), 0, 0
    for index in zip(*np.nonzero(counts), strict=True):
        point = store.point(*index)
        cell = _cell_storage(store.problems[point.d], point, chunk_draws[point.d])
        size, files = size + cell.bytes * int(counts[index]), files + cell.files * int(counts[index])
    return Storage(size, files)


def require_memory(needed: int, available: int | None, d: int) -> None:
    if available is not None and needed > available:
        raise InputError(
            f"a cell with d = {d:,} needs {size_text(needed)} of memory "
            f"and a worker has {size_text(available)}: use fewer workers, fewer chains or a smaller d"
        )


def least_memory(target: Target, chains: int) -> int:
    """A first bound, known without building the target."""
    return target.bytes_held + 32 * target.d * chains


def is_buildable(target: Target) -> bool:
    """Whether this machine can hold the target and check it. Its chains may run elsewhere."""
    return least_memory(target, 1) <= usable_memory()


def require_buildable(target: Target) -> None:
    if not is_buildable(target):
        raise InputError(
            f"the target with d = {target.d:,} needs {size_text(least_memory(target, 1))} of memory "
            f"and this machine has {size_text(usable_memory())}: use a larger node or a smaller d"
        )


def require_disk(store: Store, needed: Storage) -> None:
    folder = next(folder for folder in (store.path, *store.path.parents) if folder.exists())
    free, system = shutil.disk_usage(folder).free, os.statvfs(folder)
    if needed.bytes > free:
        raise InputError(
            f"the cells need {size_text(needed.bytes)} and {folder} has {size_text(free)} free: "
            "lower [run] keep, or make room"
        )
    if system.f_files and needed.files > system.f_favail:
        raise InputError(
            f"the cells need {needed.files:,} files and {folder} has room for {system.f_favail:,}: "
            "set [run] keep = 0"
        )
