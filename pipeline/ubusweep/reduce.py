"""From stored cells to the results of each point, and from those to the store's reduced groups."""

from collections.abc import Mapping
from functools import cache
from itertools import product

import numpy as np
import xarray as xr

from ubusweep.fitting import fit_results
from ubusweep.measurements import KINDS, measurement_at
from ubusweep.measurements.base import (
    COMMON_VARIABLES,
    Measurement,
    Records,
    Values,
    for_every_metric,
    unresolved,
)
from ubusweep.metrics import METRICS, Array
from ubusweep.store.cells import BLOCK_VALUES, Cells, Outcome, State, States
from ubusweep.store.root import Store
from ubusweep.store.schema import HEADER
from ubusweep.study.cells import Point, Tile
from ubusweep.targets import Gaussian

_OUTCOMES = {
    Outcome.DIVERGED: {"verdict": "diverged", "note": "the scheme is unstable at this h"},
    Outcome.REFERENCE_DIVERGED: unresolved("a reference chain is unstable at this h"),
}
_NO_REFERENCE = unresolved("refine = 0 runs no reference chains")


def complete_seeds(store: Store, states: States) -> list[Tile]:
    """Every point of the store, with its complete seeds in ascending order."""
    seeds = np.array(store.axes["seed"])
    return [
        Tile(store.point(*index), tuple(np.sort(seeds[states[index] >= State.DONE]).tolist()))
        for index in np.ndindex(states.shape[:3])
    ]


def stored_records(cells: Cells, tile: Tile) -> Records:
    """Read once if they are few enough to hold, and otherwise on every pass."""
    if len(tile.seeds) * cells.problem.layout["size"] > BLOCK_VALUES:
        return lambda: cells.records(*tile)
    return cache(lambda: list(cells.records(*tile)))


def gaussian_eigenvalues(study: Values, d: int) -> Array | None:
    """From a study as it is stored. None for any other target, which is never built from a store."""
    keys = dict(study["target"])
    is_gaussian = keys.pop("kind") == "gaussian"
    return Gaussian(d=d, **keys).eigenvalues if is_gaussian else None


def reduce_point(store: Store, tile: Tile, records: Records) -> Values:
    """The results of one point, from the records of those seeds."""
    problem = store.problems[tile.point.d]
    measurement = measurement_at(problem, tile.point)
    eigenvalues = gaussian_eigenvalues(store.study, problem.d)
    values = measurement.predict(eigenvalues) | for_every_metric({"n_seeds": len(tile.seeds)})
    if not tile.seeds:
        return values
    outcomes = {outcome for block in records() for outcome in block[:, 0]}
    obstacles = [verdict for outcome, verdict in _OUTCOMES.items() if outcome in outcomes]
    if not problem.refine:
        obstacles.append(_NO_REFERENCE)
    if obstacles:
        return values | for_every_metric(obstacles[0])
    return values | measurement.estimate(lambda: (block[:, HEADER:] for block in records()))


def _results(store: Store, kind: type[Measurement], rows: Mapping[Point, Values]) -> xr.Dataset:
    axes = {
        "scheme": store.axes["scheme"],
        "metric": list(METRICS),
        "d": sorted(store.axes["d"]),
        "h": sorted(store.axes["h"]),
    }
    ordered = [rows[Point(*point)] for point in product(axes["scheme"], axes["d"], axes["h"])]
    grid, variables = [len(axes[axis]) for axis in ("scheme", "d", "h")], {}
    for name, (meaning, missing) in {**kind.variables, **COMMON_VARIABLES}.items():
        by_point = (row.get(name, [None] * len(METRICS)) for row in ordered)
        values = np.array([[missing if value is None else value for value in point] for point in by_point])
        values = np.moveaxis(values.reshape(*grid, *values.shape[1:]), 3, 1)  # the metric comes second
        variables[name] = (*axes, "draw")[: values.ndim], values, {"long_name": meaning}
    problems = [store.problems[d] for d in axes["d"]]
    constants = {
        name: ("d", [getattr(problem, name) for problem in problems]) for name in ("m", "L", "c", "convex")
    }
    return kind.complete(xr.Dataset(variables | constants, axes), store.study)


def assemble_groups(store: Store, rows: Mapping[Point, Values]) -> dict[str, xr.Dataset]:
    name = store.study["measure"]["kind"]
    results = _results(store, KINDS[name], rows)
    return {"results": results, **fit_results(results, name)}
