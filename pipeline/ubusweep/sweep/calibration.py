"""What a study's cells cost on this machine, from short runs of the real thing."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import psutil

from ubusweep.simulate import Simulation, tile_size
from ubusweep.study.cells import Point, Tile
from ubusweep.study.problem import Problem
from ubusweep.sweep.clusters.machine import usable_memory
from ubusweep.sweep.footprint import peak_memory
from ubusweep.targets import Target

_SECONDS = 0.03
_MOST_DIMENSIONS = 5
_MOST_DRAWS = 127  # from 128 on, a walk may spread its draws out


class Rates(NamedTuple):
    """CPU seconds for a whole tile: once, for each step and for each draw."""

    fixed: float
    step: float
    draw: float


def calibrate(problem: Problem, target: Target, point: Point) -> Rates:
    """Time runs of one slab, each long enough to be measured. A tile too large for us runs fewer chains."""
    small, room = problem, usable_memory()
    while small.chains > 1 and peak_memory(small, target, point) > room / 2:
        small = replace(small, chains=small.chains // 2)
    tile = Tile(point, tuple(range(tile_size(small, target))))

    def seconds(burn_in: int, draws: int) -> tuple[float, float]:
        """In the slab, and around it."""
        short = replace(small, burn_in=burn_in * point.h, time=draws * point.h, stretch=1, keep=0)
        start = time.thread_time()
        simulation = Simulation(short, target, tile, 1, print)
        entered = time.thread_time()
        for _ in simulation.legs():
            if simulation.step == simulation.walk.steps:
                break
        inside = time.thread_time() - entered
        list(simulation.results())
        return inside, time.thread_time() - start - inside

    def rate(run: Callable[[int], tuple[float, float]], count: int, most: int) -> float:
        while (taken := run(count)[0] - shortest) < _SECONDS and count < most:
            count = min(4 * count, most)
        return max(0, min(taken, run(count)[0] - shortest)) / count  # the first may have compiled

    shortest, around = min(seconds(0, 1) for _ in range(2))
    step = rate(lambda count: seconds(count, 1), 4, 2**20)
    draw = max(0, rate(lambda count: seconds(0, 1 + count), 8, _MOST_DRAWS - 1) - step)
    slabs = problem.d / small.slab
    scale = problem.chains * tile_size(problem, target) / (small.chains * len(tile.seeds))
    entry = max(0, shortest - step - draw)
    return Rates(scale * (around + slabs * entry), scale * slabs * step, scale * slabs * draw)


def sample_dimensions(dimensions: Sequence[int]) -> list[int]:
    """A few of those ascending values, about evenly spread in ratio, with both ends among them."""
    if len(dimensions) <= _MOST_DIMENSIONS:
        return list(dimensions)
    aims = np.geomspace(dimensions[0], dimensions[-1], _MOST_DIMENSIONS)
    return sorted({dimensions[np.abs(np.log(np.divide(dimensions, aim))).argmin()] for aim in aims})


def interpolate(measured: dict[int, Any], d: int) -> Any:
    """Between neighbours, each cost follows a power of d."""
    logs = np.log(np.maximum(list(measured.values()), 1e-12))
    return np.exp([np.interp(np.log(d), np.log(list(measured)), column) for column in logs.T])


@contextmanager
def memory_growth() -> Iterator[list[int]]:
    """Gives a list whose one item is the most bytes that this process has gained since."""
    process, over = psutil.Process(), threading.Event()
    before, most = process.memory_info().rss, [0]

    def watch() -> None:
        while not over.wait(0.002):
            most[0] = max(most[0], process.memory_info().rss - before)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield most
    finally:
        over.set()
        watcher.join()
