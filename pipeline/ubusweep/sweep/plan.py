"""What a study will take, worked out before it runs."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ubusweep.measurements import measurement_at, pose_problem
from ubusweep.simulate import Simulation, tile_size
from ubusweep.store.cells import State, cell_states, wanted_cells
from ubusweep.store.extending import check_problem, check_study, extended
from ubusweep.store.root import PathLike, Store
from ubusweep.study.cells import Point, Tile
from ubusweep.study.problem import Problem
from ubusweep.study.spec import Study
from ubusweep.sweep.job import one_blas_thread
from ubusweep.sweep.resources import peak_memory, require_buildable, total_storage
from ubusweep.sweep.tiles import tiles_of
from ubusweep.targets import Target

_CALIBRATION_SECONDS = 0.05
_SECONDS_PER_FILE, _SECONDS_PER_BYTE = 1e-3, 1e-9  # a local disk


class Intent(NamedTuple):
    """A study that has passed every check: its store as it will be, and the memory for each d."""

    store: Store
    memory: dict[int, int]

    def remaining(self) -> Any:
        """The study's cells that are not complete."""
        return wanted_cells(self.store) & (cell_states(self.store) < State.DONE)


def intend(study: Study, path: PathLike, existing: Store | None) -> Intent:
    """Check the study, alone and against the store that is there. Nothing is written."""
    description, problems, memory = study.describe(), {}, {}
    if existing is not None:
        check_study(existing, description)
    for d in reversed(study.grid.d):
        require_buildable(study.build_target(d), study.run.chains)
    with one_blas_thread():
        if existing is not None and not existing.problems.keys() & study.grid.d:
            check_problem(existing, pose_problem(study, study.build_target(min(existing.problems))))
        for d in study.grid.d:
            problems[d] = problem = pose_problem(study, target := study.build_target(d))
            points = (Point(scheme, d, study.grid.h[0]) for scheme in study.dynamics.schemes)
            memory[d] = max(peak_memory(problem, target, point) for point in points)
    return Intent(extended(existing, Path(path).expanduser().resolve(), description, problems), memory)


@dataclass(frozen=True)
class Plan:
    """For the cells still to run. Gradient evaluations count every coupled chain's steps."""

    cells: int
    gradient_evaluations: int
    core_hours: float
    peak_memory_bytes: int
    disk_bytes: int
    files: int


class _Rates(NamedTuple):
    """Seconds for a whole tile: once, for each step and for each draw."""

    fixed: float
    step: float
    draw: float


def _calibrate(problem: Problem, target: Target, point: Point) -> _Rates:
    """Time real runs of one slab, each long enough to be measured."""
    tile = Tile(point, tuple(range(tile_size(problem, target))))

    def seconds(burn_in: int, draws: int) -> float:
        short = replace(problem, burn_in=burn_in * point.h, time=draws * point.h, stretch=1, keep=0)
        start = time.perf_counter()
        simulation = Simulation(short, target, tile, 1, print)
        for _ in simulation.legs():
            if simulation.step == simulation.walk.steps:
                break
        return time.perf_counter() - start

    def rate(per_step: bool, count: int, most: int) -> float:
        while True:
            taken = min(seconds(count * per_step, 1 + count * (not per_step)) for _ in range(2)) - fixed
            if taken > _CALIBRATION_SECONDS or count >= most:
                return max(taken, 0) / count
            count = min(4 * count, most)

    fixed = min(seconds(0, 1) for _ in range(2))  # the first may compile
    step, slabs = rate(True, 16, 2**20), problem.d / problem.slab
    return _Rates(fixed * slabs, step * slabs, max(0, rate(False, 4, 127) - step) * slabs)


def make_plan(study: Study, path: PathLike | None = None) -> Plan:
    intent = intend(study, path or "", Store.find(path) if path else None)
    store = intent.store
    remaining = intent.remaining() if path else wanted_cells(store)
    storage, gradients = total_storage(store, remaining), 0
    seconds = storage.files * _SECONDS_PER_FILE + storage.bytes * _SECONDS_PER_BYTE
    rates: dict[tuple[str, int], _Rates] = {}
    tiles = sorted(tiles_of(store, study, remaining), key=lambda tile: (tile.point.d, tile.point.h))
    target = study.build_target(study.grid.d[0])
    with one_blas_thread():
        for point, seeds in tiles:
            problem = store.problems[point.d]
            if not (problem.refine or problem.keep):
                continue
            target = target if target.d == point.d else study.build_target(point.d)
            if point[:2] not in rates:
                rates[point[:2]] = _calibrate(problem, target, point)
            walk, levels = problem.walk(point), measurement_at(problem, point).levels
            share = len(seeds) / tile_size(problem, target) if problem.separable else 1
            seconds += share * np.dot(rates[point[:2]], (1, walk.steps, walk.draws))
            gradients += (
                len(seeds) * problem.chains * walk.steps * sum(level.gradients_per_step for level in levels)
            )
    return Plan(int(remaining.sum()), gradients, float(seconds) / 3600, max(intent.memory.values()), *storage)
