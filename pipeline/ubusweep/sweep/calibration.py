"""What a study's cells cost on this machine, from short runs of the real thing."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import psutil

from ubusweep.simulate import Simulation, batch_capacity, tile_size
from ubusweep.study.cells import Point, Tile
from ubusweep.study.problem import Problem
from ubusweep.sweep.clusters.machine import usable_memory
from ubusweep.sweep.footprint import peak_memory
from ubusweep.targets import Target

_TIMED_SECONDS = 0.015
_SLOW_SECONDS = 0.1  # beside this, the cost of starting a run is nothing
_MOST_STEPS = 2**20
_MOST_DIMENSIONS = 5
_FEWEST_DRAWS = 7  # from 8 on, a run has two parts, and each opens with a costly draw
_MOST_DRAWS = 127  # from 128 on, a walk may spread its draws out


class Rates(NamedTuple):
    """CPU seconds for a whole tile: once, for each step and for each draw."""

    fixed: float
    step: float
    draw: float


def _seconds_to(simulation: Simulation, step: int) -> float:
    began = time.thread_time()
    for _ in simulation.legs():
        if simulation.step >= step:
            break
    return time.thread_time() - began


def _rate(seconds: Callable[[int], float], one: float, count: int, most: int) -> float:
    """The cost of each unit after the first, which takes `one`, from `count` units or enough to be timed."""
    # Each count is timed twice, since its first run may compile or assemble for longer than it steps.
    while (taken := min(seconds(count), seconds(count)) - one) < _TIMED_SECONDS and count < most:
        count = min(4 * count, most)
    return max(0, taken) / (count - 1)


def calibrate(problem: Problem, target: Target, point: Point) -> Rates:
    """Time short runs of one slab. A tile too large for this machine runs fewer chains."""
    small, room = problem, usable_memory()
    while small.chains > 1 and peak_memory(small, target, point) > room / 2:
        small = replace(small, chains=small.chains // 2)
    tile = Tile(point, tuple(range(tile_size(small, target))))

    def start(burn_in: int, draws: int) -> Simulation:
        short = replace(small, burn_in=burn_in * point.h, time=draws * point.h, stretch=1, keep=0)
        return Simulation(short, target, tile, chunk_draws=1, sink=lambda *chunk: None)

    def step_seconds(steps: int) -> float:
        return _seconds_to(start(steps, 1), steps)

    def draw_seconds(draws: int) -> float:
        return _seconds_to(start(0, draws), draws)

    def shortest_run() -> tuple[float, float]:
        """The seconds of one step and its draw, and those around them."""
        began = time.thread_time()
        inside = _seconds_to(simulation := start(0, 1), 1)
        list(simulation.results())
        return inside, time.thread_time() - began - inside

    shortest, around = min(shortest_run() for _ in range(2))
    step = _rate(step_seconds, step_seconds(1), 4, _MOST_STEPS)
    if shortest > _SLOW_SECONDS and batch_capacity(small, len(tile.seeds)) == 1:
        _seconds_to(simulation := start(0, 2), 1)  # the first draw costs more, and the rest are alike
        draw = max(0, _seconds_to(simulation, 2) - step)
    else:
        draw = max(0, _rate(draw_seconds, shortest, _FEWEST_DRAWS, _MOST_DRAWS) - step)
    slabs = problem.d / small.slab
    scale = problem.chains * tile_size(problem, target) / (small.chains * len(tile.seeds))
    entry = max(0, shortest - step - draw)
    return Rates(scale * (around + slabs * entry), scale * slabs * step, scale * slabs * draw)


def sample_dimensions(dimensions: Sequence[int]) -> list[int]:
    """A few of those ascending values, about evenly spread in ratio, with both ends among them."""
    if len(dimensions) <= _MOST_DIMENSIONS:
        return list(dimensions)
    aims = np.geomspace(dimensions[0], dimensions[-1], _MOST_DIMENSIONS)
    return sorted({dimensions[int(np.abs(np.log(np.divide(dimensions, aim))).argmin())] for aim in aims})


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
