"""What a study will take, worked out before it runs."""

import time
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ubusweep.measurements import measurement_at
from ubusweep.reduce import complete_seeds
from ubusweep.simulate import tile_size
from ubusweep.stability import stability_test
from ubusweep.store.cells import State, wanted_cells
from ubusweep.store.root import PathLike, Store
from ubusweep.study.cells import Point
from ubusweep.study.spec import Study
from ubusweep.sweep.calibration import calibrate, interpolate, memory_growth, sample_dimensions
from ubusweep.sweep.footprint import PROCESS_BYTES, Storage, total_storage
from ubusweep.sweep.intent import intend
from ubusweep.sweep.tiles import dimensions_of, reduction_weights
from ubusweep.threads import one_blas_thread

_SECONDS_PER_FILE, _SECONDS_PER_BYTE = 1e-4, 1e-9  # a local disk
_START_SECONDS = 1.5  # a process loads its libraries


@dataclass(frozen=True)
class Plan:
    """For the cells still to run. Gradient evaluations count every coupled chain's steps."""

    cells: int
    gradient_evaluations: int
    core_hours: float
    peak_memory_bytes: int
    disk_bytes: int
    files: int


def _measure(store: Store, study: Study, dimensions: list[int]) -> dict[str, dict[int, list[float]]]:
    """By scheme and d: the seconds to build the target, then the `Rates` of one seed of a whole tile."""
    measured: dict[str, dict[int, list[float]]] = {scheme: {} for scheme in study.dynamics.schemes}
    for d in sample_dimensions(dimensions):
        problem, target, start = store.problems[d], study.build_target(d), time.thread_time()
        points = [Point(scheme, d, study.grid.h[0]) for scheme in measured]
        stability_test(target)(measurement_at(problem, points[0]).coupling)
        target.grad(target.mode[None])
        building = time.thread_time() - start
        for point in points:
            rates = calibrate(problem, target, point) if problem.refine or problem.keep else (0, 0, 0)
            measured[point.scheme][d] = [building, *np.divide(rates, tile_size(problem, target))]
    return measured


def _work(store: Store, study: Study, remaining: Any, measured: dict[str, Any]) -> tuple[float, int]:
    """The CPU seconds of starting and of the chains, and the chains' gradient evaluations."""
    costs = cache(lambda scheme, d: interpolate(measured[scheme], d))
    size = cache(lambda d: tile_size(store.problems[d], study.build_target(d)))
    all_seeds, building, seconds, gradients = np.array(store.axes["seed"]), {}, 0.0, 0
    for index in zip(*np.nonzero(remaining.any(axis=-1)), strict=True):
        point, seeds = store.point(*index), all_seeds[remaining[index]]
        problem = store.problems[point.d]
        if not (problem.refine or problem.keep):
            continue
        walk, levels = problem.walk(point), measurement_at(problem, point).levels
        whole_tiles = len(np.unique(seeds // size(point.d))) * size(point.d)
        building[point.d], fixed, step, draw = costs(point.scheme, point.d)
        seconds += whole_tiles * fixed
        seconds += (len(seeds) if problem.separable else whole_tiles) * (
            step * walk.steps + draw * walk.draws
        )
        per_step = sum(level.gradients_per_step for level in levels)
        gradients += len(seeds) * problem.chains * walk.steps * per_step
    processes = 2 if study.runs_user_code else 1  # a driver and its worker each start and build
    return seconds + processes * (_START_SECONDS + sum(building.values())), gradients


def _filing_seconds(store: Store, storage: Storage) -> float:
    """To write the cells and to reduce them."""
    points = complete_seeds(store, wanted_cells(store) * np.int8(State.DONE))
    writing = storage.files * _SECONDS_PER_FILE + storage.bytes * _SECONDS_PER_BYTE
    return writing + sum(reduction_weights(store, points).values())


def make_plan(study: Study, path: PathLike | None = None) -> Plan:
    with memory_growth() as growth, one_blas_thread():  # only this shows what a user's model holds
        intent = intend(study, path or "", Store.find(path) if path else None)
        store = intent.store
        remaining = intent.remaining() if path else wanted_cells(store)
        measured = _measure(store, study, dimensions_of(store, remaining))
    storage, (seconds, gradients) = total_storage(store, remaining), _work(store, study, remaining, measured)
    seconds = seconds + _filing_seconds(store, storage) if remaining.any() else 0
    memory = max(*intent.memory.values(), PROCESS_BYTES + growth[0])
    return Plan(int(remaining.sum()), gradients, float(seconds) / 3600, memory, *storage)
