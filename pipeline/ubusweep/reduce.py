"""From stored cells to results, exponents and local slopes."""

from collections.abc import Iterable, Mapping
from functools import cache
from itertools import product

import numpy as np
import xarray as xr

from ubusweep.estimators.batch import Batch, batch_end
from ubusweep.estimators.scaling import Measured, fit_exponent, local_slopes
from ubusweep.measurements import KINDS, measurement_at
from ubusweep.measurements.base import COMMON_VARIABLES, Measurement, Records, Values
from ubusweep.metrics import METRICS, Array
from ubusweep.simulate import batch_capacity
from ubusweep.store.cells import Cells, Outcome, State, States
from ubusweep.store.root import Store
from ubusweep.store.schema import HEADER
from ubusweep.study.cells import Point, Tile
from ubusweep.targets import Gaussian, Target

_OUTCOMES = {
    Outcome.DIVERGED: {"verdict": "diverged", "note": "the scheme is unstable at this h"},
    Outcome.REFERENCE_DIVERGED: {"verdict": "unresolved", "note": "a reference chain is unstable at this h"},
}
_NO_REFERENCE = {"verdict": "unresolved", "note": "refine = 0 runs no reference chains"}


def complete_seeds(store: Store, states: States) -> list[Tile]:
    """Every point of the store, with its complete seeds in ascending order."""
    seeds = np.array(store.axes["seed"])
    return [
        Tile(store.point(*index), tuple(np.sort(seeds[states[index] >= State.DONE]).tolist()))
        for index in np.ndindex(states.shape[:3])
    ]


def stored_records(cells: Cells, tile: Tile) -> Records:
    if len(tile.seeds) * cells.problem.layout["size"] > 2**23:
        return lambda: cells.records(*tile)
    return cache(lambda: list(cells.records(*tile)))


def reduce_point(store: Store, tile: Tile, records: Records) -> Values:
    """The results of one point, from the records of those seeds."""
    problem, target = store.problems[tile.point.d], dict(store.study["target"])
    measurement = measurement_at(problem, tile.point)
    is_gaussian = target.pop("kind") == "gaussian"
    eigenvalues = Gaussian(d=problem.d, **target).eigenvalues if is_gaussian else None
    values = measurement.predict(eigenvalues) | {"n_seeds": [len(tile.seeds)] * len(METRICS)}
    if not tile.seeds:
        return values
    outcomes = {outcome for block in records() for outcome in block[:, 0]}
    verdicts = [_OUTCOMES[outcome] for outcome in _OUTCOMES if outcome in outcomes] + [_NO_REFERENCE] * (
        not problem.refine
    )
    if verdicts:
        return values | {name: [text] * len(METRICS) for name, text in verdicts[0].items()}
    return values | measurement.estimate(lambda: (block[:, HEADER:] for block in records()))


def replay(cells: Cells, target: Target, point: Point, seed: int) -> Array:
    """A cell's record as a block of one, gathered again from its stored states."""
    problem, stored = cells.problem, next(cells.records(point, [seed]))
    if stored[0, 0] != Outcome.FINISHED:
        return stored
    measurement, draws = measurement_at(problem, point), len(problem.walk(point).kept)
    gatherer, levels = measurement.gatherer(target, [seed], draws), len(measurement.levels)
    for coordinates, start in product(problem.slabs(), range(0, draws, cells.draws_per_chunk)):
        chunk, first = cells.read_states(point, seed, start, coordinates), start
        while first < (stop := min(draws, start + cells.draws_per_chunk)):
            end = min(stop, batch_end(first, draws, batch_capacity(problem, 1)))
            buffer = np.empty((2, levels, end - first, problem.chains, len(coordinates)))
            for part, level in np.ndindex(2, levels):
                buffer[part, level] = chunk[level][part][:, first - start : end - start].swapaxes(0, 1)
            gatherer.add(
                Batch(
                    buffer.reshape(2, levels, end - first, -1),
                    first,
                    end - first,
                    1,
                    problem.chains,
                    coordinates,
                )
            )
            first = end
    return np.hstack([stored[:, :HEADER], gatherer.records()])


def _results(store: Store, kind: type[Measurement], rows: Mapping[Point, Values]) -> xr.Dataset:
    axes = {
        "scheme": store.axes["scheme"],
        "metric": list(METRICS),
        "d": sorted(store.axes["d"]),
        "h": sorted(store.axes["h"]),
    }
    ordered = [rows[Point(*point)] for point in product(axes["scheme"], axes["d"], axes["h"])]
    variables = {}
    for name, (meaning, missing) in {**kind.variables, **COMMON_VARIABLES}.items():
        values = np.array(
            [
                [missing if value is None else value for value in row.get(name, [None] * len(METRICS))]
                for row in ordered
            ]
        )
        values = np.moveaxis(
            values.reshape(len(axes["scheme"]), len(axes["d"]), len(axes["h"]), *values.shape[1:]), 3, 1
        )
        variables[name] = (*axes, "draw")[: values.ndim], values, {"long_name": meaning}
    problems = [store.problems[d] for d in axes["d"]]
    constants = {
        name: ("d", [getattr(problem, name) for problem in problems]) for name in ("m", "L", "c", "convex")
    }
    return kind.complete(xr.Dataset(variables | constants, axes), store.study)


def _measured(results: xr.Dataset, kind: type[Measurement], quantity: str) -> Iterable[xr.DataArray]:
    value = results[quantity]
    parts = value, results.get(f"{quantity}_se", 0.0), results.n_seeds, kind.systematic(results, quantity)
    for part in map(xr.DataArray, parts):
        yield part.min(set(part.dims) - set(value.dims), skipna=False).broadcast_like(value)


def fit_results(results: xr.Dataset, kind_name: str) -> dict[str, xr.Dataset]:
    """The groups `fits` and `slopes` for any selection of the results."""
    kind = KINDS[kind_name]
    labels = {
        "scheme": results.scheme.values,
        "metric": results.metric.values,
        "quantity": list(kind.quantities),
    }
    measured = [list(_measured(results, kind, quantity)) for quantity in kind.quantities]
    fits, slopes = (
        xr.Dataset(coords=labels),
        xr.Dataset(coords=labels | {axis: results[axis].values for axis in kind.axes}),
    )
    shape = tuple(map(len, labels.values()))
    for other, axis in (kind.axes[::-1], kind.axes):
        data = np.stack(
            [
                [part.transpose("scheme", "metric", other, axis).values for part in parts]
                for parts in measured
            ],
            3,
        )
        exponents = [
            fit_exponent(axis, results[axis].values, Measured(*data[:, *index]))
            for index in np.ndindex(shape)
        ]
        names = [f"exponent_{axis}{suffix}" for suffix in ("", "_lo", "_hi", "_se")]
        names += [f"{name}_{axis}" for name in ("misfit", "points", "note")]
        for name, column in zip(names, zip(*exponents, strict=True), strict=True):
            fits[name] = tuple(labels), np.reshape(column, shape)
        for suffix, values in zip(
            ("", "_se"), local_slopes(results[axis].values, Measured(*data)), strict=True
        ):
            slopes[f"slope_{axis}{suffix}"] = (*labels, other, axis), values
    return {"fits": fits, "slopes": slopes.transpose(*labels, *kind.axes)}


def assemble_groups(store: Store, rows: Mapping[Point, Values]) -> dict[str, xr.Dataset]:
    name = store.study["measure"]["kind"]
    results = _results(store, KINDS[name], rows)
    return {"results": results, **fit_results(results, name)}
