"""What a task does, wherever it runs. It writes its own cells and returns almost nothing."""

import platform
import threading
import traceback
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

from ubusweep.errors import WorkError
from ubusweep.kernels.compiling import processor
from ubusweep.measurements import measurement_at
from ubusweep.measurements.base import Values
from ubusweep.metrics import Array
from ubusweep.reduce import reduce_point, stored_records
from ubusweep.replay import replay
from ubusweep.simulate import Simulation
from ubusweep.stability import stability_test
from ubusweep.store.cells import Cells
from ubusweep.store.checkpoints import INTERVAL, Checkpoint
from ubusweep.store.extending import check_problem, check_study
from ubusweep.store.provenance import register_environment
from ubusweep.store.root import Store, writing
from ubusweep.study.cells import Point, Tile
from ubusweep.study.resolve import resolve
from ubusweep.study.spec import Study
from ubusweep.targets import Target
from ubusweep.threads import one_blas_thread


def _resumed(start: Callable[[], Simulation], checkpoint: Checkpoint) -> Simulation:
    simulation = start()
    if (saved := checkpoint.load()) is not None:
        try:
            simulation.restore(saved)
        except KeyError, ValueError:  # another version's
            return start()
    return simulation


class Job:
    """A study and its store. A worker keeps one, and with it the targets and arrays that it has opened."""

    def __init__(
        self, store: Store, study: Study | None = None, checkpoint_interval: float = INTERVAL
    ) -> None:
        self.store, self.study, self.checkpoint_interval = store, study, checkpoint_interval
        self.cells = lru_cache(maxsize=64)(partial(Cells, store, writable=study is not None))
        self._thread = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return Job, (self.store, self.study, self.checkpoint_interval)

    def _build(self, d: int) -> tuple[Target, Any]:
        """Each thread has its own target, since a gradient may work in arrays that it keeps."""
        own = vars(self._thread)
        if own.get("d") != d:
            own.clear()  # two might not fit
            own.update(built=self._checked_target(d), d=d)
        return own["built"]

    def _checked_target(self, d: int) -> tuple[Target, Any]:
        """A file that it reads may have changed since the run began."""
        assert self.study is not None
        target = self.study.build_target(d)
        check_study(self.store, self.store.study | {"target": target.identity()})
        if self.store.problems[d].probe:
            check_problem(self.store, resolve(self.study, target))
        return target, stability_test(target)

    def run(self, tiles: Sequence[Tile], abandoned: Callable[[], bool] = lambda: False) -> None:
        """A cell that raises is recorded as failed. Only a store that cannot be written raises here."""
        if not self.store.work_folder.exists():
            raise WorkError(f"a worker on {platform.node()} cannot see the store {self.store.path}")
        with one_blas_thread(), writing(self.store.path):
            environment = register_environment(self.store.path, processor())
            for tile in tiles:
                try:
                    if not (abandoned() or self.finished(tile)):  # Dask repeats a task whose worker died
                        self._run_tile(tile, environment, abandoned)
                except WorkError:
                    raise
                except Exception, SystemExit:
                    if not abandoned():  # a forced stop can come out of Numba as another error
                        self.record_failure(tile, traceback.format_exc())

    def finished(self, tile: Tile) -> bool:
        return all(
            self.cells(tile.point.d).file("statistics", tile.point, seed).exists() for seed in tile.seeds
        )

    def record_failure(self, tile: Tile, text: str) -> None:
        for seed in tile.seeds:
            if not self.finished(Tile(tile.point, (seed,))):
                self.cells(tile.point.d).fail(tile.point, seed, text)

    def _run_tile(self, tile: Tile, environment: int, abandoned: Callable[[], bool]) -> None:
        cells, (target, stability) = self.cells(tile.point.d), self._build(tile.point.d)
        problem, checkpoint = cells.problem, Checkpoint(self.store, tile, self.checkpoint_interval)
        outcome = stability(measurement_at(problem, tile.point).coupling)
        results: Any = ((seed, outcome, None) for seed in tile.seeds)
        if not outcome and (problem.refine or problem.keep):
            sink = partial(cells.write_states, tile.point)
            start = partial(Simulation, problem, target, tile, cells.draws_per_chunk, sink)
            simulation = _resumed(start, checkpoint)
            for _ in simulation.legs():
                if abandoned():
                    return
                if checkpoint.due:
                    checkpoint.save(simulation.snapshot())
            results = simulation.results()
        for seed, outcome, statistics in results:
            cells.finish(tile.point, seed, outcome, environment, statistics)
        checkpoint.discard()

    def reduce(self, tiles: Sequence[Tile], replayed: Sequence[Array] = ()) -> dict[Point, Values]:
        """The results of whole points: from their stored statistics, or of one from `replayed` records."""
        with one_blas_thread():
            return {
                tile.point: reduce_point(
                    self.store,
                    tile,
                    (lambda: replayed) if replayed else stored_records(self.cells(tile.point.d), tile),
                )
                for tile in tiles
            }

    def replay(self, point: Point, seed: int, abandoned: Callable[[], bool] = bool) -> Array:
        with one_blas_thread():
            return replay(Cells(self.store, point.d), self._build(point.d)[0], point, seed, abandoned)
