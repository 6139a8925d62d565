"""Adding seeds, in rounds, where the error bar is still too wide."""

import math
from collections.abc import Iterator
from itertools import count, islice

import numpy as np

from ubusweep.estimators.jackknife import MIN_SEEDS, Estimate
from ubusweep.measurements.base import Values
from ubusweep.store.cells import State, cell_states
from ubusweep.store.extending import with_values
from ubusweep.store.root import Store
from ubusweep.study.cells import Tile
from ubusweep.study.spec import Study
from ubusweep.sweep.claim import prepared
from ubusweep.sweep.executors import ExecutorFor
from ubusweep.sweep.job import Job
from ubusweep.sweep.tiles import tiles_of

_SPARE = 1.2  # the error is itself an estimate, and a round that just falls short costs another
_MAX_GROWTH = 4


def _shortfalls(values: Values, precision: float) -> Iterator[float]:
    """For each metric, the factor by which more seeds would help."""
    seeds = values["n_seeds"][0]
    for metric in range(len(values["verdict"])):
        w2, se, high, systematic = (
            values.get(name, [None] * 2)[metric] for name in ("w2", "w2_se", "w2_hi", "w2_systematic")
        )
        if w2 is not None:
            yield (Estimate(w2, se, seeds).margin() / (precision * w2)) ** 2
        elif high is not None:  # noise hides the value, unless the allowance does
            yield _MAX_GROWTH if high > 3 * systematic else 0
        elif seeds < MIN_SEEDS and "w2_upper" in values:
            yield _MAX_GROWTH


def _next_seeds(study: Study, seeds: tuple[int, ...], values: Values) -> tuple[int, ...]:
    """A point's seeds for the next round. They follow from this round's alone, so a resumed run agrees."""
    assert study.run.precision is not None
    shortfall = max(_shortfalls(values, study.run.precision), default=0)
    if shortfall <= 1:
        return seeds
    total = min(study.run.max_seeds, 8 * math.ceil(len(seeds) * min(_SPARE * shortfall, _MAX_GROWTH) / 8))
    used = set(seeds)
    unused = (seed for seed in count() if seed not in used)
    return tuple(sorted((*seeds, *islice(unused, max(0, total - len(seeds))))))


def reach_precision(executor_for: ExecutorFor, store: Store, study: Study) -> Store:
    """Run rounds until no point grows, and give the store with its new seeds. A failed cell stops a point."""
    growing = [Tile(point, study.grid.seeds) for point in study.points()]
    while True:
        states = cell_states(store)
        done = [tile for tile in growing if (states[store.cells_index(tile)] >= State.DONE).all()]
        rows = executor_for(Job(store)).reduce(done)
        growing = [
            Tile(point, more) for point, old in done if (more := _next_seeds(study, old, rows[point])) != old
        ]
        if not growing:
            return store
        store = prepared(with_values(store, seed=sorted({seed for tile in growing for seed in tile.seeds})))
        states = cell_states(store)
        chosen = np.zeros(states.shape, bool)
        for tile in growing:
            chosen[store.cells_index(tile)] = True
        executor_for(Job(store, study)).run(tiles_of(store, study, chosen & (states < State.DONE)))
