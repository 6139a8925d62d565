"""Running the cells of one tile, with no Dask. Memory does not grow with the length of the run."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ubusweep.chains import start_chains
from ubusweep.errors import WorkError
from ubusweep.estimators.batch import Batch, batch_end
from ubusweep.kernels.program import advance, period_steps
from ubusweep.measurements import measurement_at
from ubusweep.metrics import Array
from ubusweep.store.cells import Outcome
from ubusweep.study.cells import Tile
from ubusweep.study.problem import Problem
from ubusweep.targets import Target
from ubusweep.targets.separable import SeparableTarget

StateSink = Callable[[int, int, range, Array], None]
"""Takes a seed, the number of a chunk's first kept draw, its coordinates, and the padded chunk."""

_BATCH_VALUES = 2**17
_BATCH_ROWS = 256  # unless one draw has more; a target's gradient is given up to twice as many at once
_LEG_SECONDS = 0.2


def tile_size(problem: Problem, target: Target) -> int:
    return max(1, target.seeds_per_tile // problem.chains)


def shares_noise(target: Target) -> bool:
    """Whether lanes take turns at their streams, to spare memory traffic. Seeds never share one."""
    return target.seeds_per_tile == 1 and not isinstance(target, SeparableTarget)


def batch_capacity(problem: Problem, seeds: int) -> int:
    """How many draws the statistics take at once."""
    rows = seeds * problem.chains
    capacity = _BATCH_VALUES // (rows * problem.slab)
    # General features hold a dozen arrays of a batch's size, which should stay in the cache together.
    return max(1, capacity if problem.separable else min(capacity // 8, _BATCH_ROWS // rows))


class Simulation:
    """A tile in progress. It runs in legs, and how it is cut into them does not change its bits."""

    def __init__(
        self, problem: Problem, target: Target, tile: Tile, chunk_draws: int, sink: StateSink
    ) -> None:
        self._problem, self._target, self._tile, self._sink = problem, target, tile, sink
        size = tile_size(problem, target)
        # A matrix product's rounding can depend on its shape, so those always see the whole tile.
        first = tile.seeds[0] // size * size
        self._seeds = tile.seeds if problem.separable else tuple(range(first, first + size))
        self._wanted = [self._seeds.index(seed) for seed in tile.seeds]
        measurement = measurement_at(problem, tile.point)
        self.coupling, self.walk = measurement.coupling, problem.walk(tile.point)
        self.gatherer = measurement.gatherer(target, self._seeds, self.walk.draws) if problem.refine else None
        self._capacity, self._chunk_draws = min(batch_capacity(problem, size), self.walk.draws), chunk_draws
        self._slabs, self._leg_steps = problem.slabs(), period_steps(self.coupling)
        self._outcomes = np.full(len(self._seeds), Outcome.FINISHED)
        shape = 2, len(self.coupling.levels), problem.chains, chunk_draws, problem.slab
        self._chunk = np.empty((len(self._wanted) if self.walk.kept else 0, *shape))
        self._enter(0)

    def _enter(self, slab: int) -> None:
        self._slab, self.step, self._gathered, self.coordinates = slab, 0, 0, self._slabs[slab]
        streams = [self._tile.point.stream(seed) for seed in self._seeds]
        shared = shares_noise(self._target)
        self.ensemble = start_chains(
            self._target, self.coupling, streams, self._problem.chains, self.coordinates, shared
        )
        self._draws = self.ensemble.new_draws(self._capacity)
        self._chunk[..., len(self.coordinates) :] = np.nan

    def snapshot(self) -> dict[str, Any]:
        """Everything that the rest of the run depends on."""
        return {"place": np.array([self._slab, self.step, self._gathered]), **self._arrays()}

    def restore(self, snapshot: dict[str, Any]) -> None:
        slab, step, gathered = snapshot["place"].tolist()
        self._enter(slab)
        self.step, self._gathered = step, gathered
        for name, array in self._arrays().items():
            array[...] = snapshot[name]

    def _arrays(self) -> dict[str, Any]:
        chains = {"state": self.ensemble.state, "words": self.ensemble.words[:4], "outcomes": self._outcomes}
        totals = (
            {f"total {name}": total for name, total in self.gatherer.totals.items()} if self.gatherer else {}
        )
        filled = self._kept_before(self._gathered) % self._chunk_draws
        return chains | totals | {"draws": self._draws, "chunk": self._chunk[..., :filled, :]}

    def _kept_before(self, draw: int) -> int:
        return len(range(self.walk.kept.start, draw, self.walk.kept.step))

    def legs(self) -> Iterator[None]:
        """Run to the end, pausing every fraction of a second at a point where a snapshot may be taken."""
        while (self._outcomes[self._wanted] != Outcome.DIVERGED).any():
            if self.step == self.walk.steps:
                if self._slab + 1 == len(self._slabs):
                    return
                self._enter(self._slab + 1)
            with np.errstate(all="ignore"):
                try:
                    self._leg()
                except WorkError:
                    raise
                except Exception:
                    if not self._find_runaways():
                        raise
                    # The gradient refused a runaway, so no seed of the tile can go on.
                    own = (self._outcomes == Outcome.DIVERGED).any()
                    self._outcomes[:] = Outcome.DIVERGED if own else Outcome.REFERENCE_DIVERGED
                    return
            yield

    def results(self) -> Iterator[tuple[int, Outcome, Array | None]]:
        finished = self.gatherer is not None and not self._outcomes[self._wanted].all()
        with np.errstate(all="ignore"):
            records = self.gatherer.records() if self.gatherer and finished else None
        for seed, index in zip(self._tile.seeds, self._wanted, strict=True):
            outcome = Outcome(self._outcomes[index])
            yield seed, outcome, None if outcome or records is None else records[index]

    def _leg(self) -> None:
        lead, stride, draws, _ = self.walk
        drawn, since = divmod(max(self.step - lead, 0), stride)
        end = batch_end(self._gathered, draws, self._capacity)
        if self.step == lead and self.gatherer:
            self.gatherer.after_burn_in(self.ensemble, self.coordinates)
        remaining = lead - self.step if self.step < lead else stride - since
        steps = min(remaining, self._leg_steps)
        drawing = self.step >= lead and steps == remaining
        repeats = min(end - drawn, self._leg_steps // stride) if drawing and not since else 1

        start = time.perf_counter()
        program = self.ensemble.assemble(advance(self.coupling, steps, drawing), repeats)
        self.ensemble.run(program, self._draws, drawn - self._gathered)
        self.step += steps * repeats
        if (time.perf_counter() - start) * 4 * self._leg_steps < _LEG_SECONDS * steps * repeats:
            self._leg_steps *= 4
        self._find_runaways()
        if drawing and drawn + repeats == end:
            batch = Batch(
                self._draws, self._gathered, end - self._gathered, *self.ensemble.shape[:2], self.coordinates
            )
            if self.gatherer:
                self.gatherer.add(batch)
            self._keep(batch)
            self._gathered = end

    def _find_runaways(self) -> bool:
        scale = math.sqrt(1 + self._problem.L * self._problem.start**2)
        if self.ensemble.bounded(scale):
            return False
        lost = self.ensemble.runaways(scale)
        self._outcomes[lost.any(axis=0) & (self._outcomes == Outcome.FINISHED)] = Outcome.REFERENCE_DIVERGED
        self._outcomes[lost[0]] = Outcome.DIVERGED
        return bool(lost.any())

    def _keep(self, batch: Batch) -> None:
        kept, length, width = self.walk.kept, self._chunk_draws, len(batch.coordinates)
        first, last = self._kept_before(batch.first), self._kept_before(batch.first + batch.size)
        while first < last:
            offset = first % length
            count = min(last - first, length - offset)
            states = batch.states[:, :, kept[first] - batch.first :: kept.step][:, :, :count]
            for chunk, index in zip(self._chunk, self._wanted, strict=True):
                chunk[..., offset : offset + count, :width] = states[:, :, :, index].swapaxes(2, 3)
            first += count
            if first == len(kept) or not first % length:
                self._chunk[..., offset + count :, :] = np.nan
                for seed, chunk in zip(self._tile.seeds, self._chunk, strict=True):
                    self._sink(seed, first - count - offset, batch.coordinates, chunk)
