"""Every array that holds cells, declared once. Only a driver that holds the lock creates or resizes them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec

from ubusweep.metrics import Array
from ubusweep.store.root import Store
from ubusweep.study.problem import Problem

CELL = "scheme", "h", "seed"
HEADER = 2  # a record starts with its outcome and the number of its environment
REFERENCES = "half", "fine"
CONTROLS = "coarse", "half reflected", "fine reflected", "coarse reflected", "chain reflected"

# Random digits do not compress. Only the checksum catches a flipped bit.
CODECS: dict[str, Any] = {
    "compressors": [Crc32cCodec()],
    "chunk_key_encoding": {"name": "default", "separator": "."},
}


class Declared(NamedTuple):
    dimensions: tuple[str, ...]
    meaning: str
    dtype: Any = "float64"
    fill: Any = np.nan


CELL_ARRAYS = {
    "statistics": Declared(
        (*CELL, "field"), "outcome, environment and statistics; written last, to mark a cell done"
    ),
    "diverged": Declared(CELL, "1 for a cell that diverged", "int8", 0),
    "error": Declared(CELL, "the traceback of a cell that raised", str, ""),
}
_STATE = "chain", "draw", "coord"
TRAJECTORY_ARRAYS = {
    "v": Declared((*CELL, *_STATE), "velocity"),
    "x": Declared((*CELL, *_STATE), "position"),
    "reference": Declared(
        (*CELL, "part", "level", *_STATE), "UBU at 2h/refine and h/refine on the same path"
    ),
    "control": Declared((*CELL, "part", "control_level", *_STATE), "UBU at h, and antithetic references"),
}


def trajectory_names(problem: Problem, scheme: str) -> list[str]:
    """The arrays in which a cell of that scheme keeps states."""
    names = ["v", "x"]
    if problem.refine and problem.kind != "local_error":
        names += ["reference"] + ["control"] * (problem.kind == "bias" and scheme != "ubu")
    return names


def _require(
    group: zarr.Group, name: str, declared: Declared, sizes: Mapping[str, int], chunks: Mapping[str, int]
) -> Any:
    """Create or resize an array. A dimension that is not in `chunks` lies whole in each chunk."""
    shape = tuple(sizes[dimension] for dimension in declared.dimensions)
    array: Any = group.get(name)
    if array is None:
        return group.create_array(
            name,
            shape=shape,
            chunks=tuple(
                max(1, chunks.get(dimension, sizes[dimension])) for dimension in declared.dimensions
            ),
            dtype=declared.dtype,
            fill_value=declared.fill,
            dimension_names=declared.dimensions,
            attributes={"long_name": declared.meaning}
            | ({"coordinates": "time"} if name in TRAJECTORY_ARRAYS else {}),
            **CODECS,
        )
    if array.shape != shape:
        array.resize(shape)
    return array


def _write_coordinates(group: zarr.Group, coordinates: Mapping[str, Any]) -> None:
    for name, values in coordinates.items():
        dtype, fill = {str: (str, ""), int: ("int64", -1), float: ("float64", np.nan)}[type(values[0])]
        chunks = {name: max(len(values), 64)}
        array = _require(group, name, Declared((name,), name, dtype, fill), {name: len(values)}, chunks)
        array[:] = np.array(values)


def _draw_times(store: Store, problem: Problem) -> Array:
    """A row for each scheme and h, padded with NaN."""
    walks = store.walks(problem.d)
    times = np.full((len(walks), store.most_kept(problem.d)), np.nan)
    for row, (point, walk) in zip(times, walks.items(), strict=True):
        steps, start = walk.kept_steps(), walk.lead if problem.kind == "convergence" else 0
        row[: len(steps)] = (np.arange(steps.start, steps.stop, steps.step) - start) * point.h
    return times


def _prepare_dimension(root: zarr.Group, store: Store, problem: Problem) -> None:
    coordinates = {axis: store.axes[axis] for axis in CELL}
    labels = {"part": ("v", "x"), "level": REFERENCES, "control_level": CONTROLS}
    sizes = {name: len(values) for name, values in (coordinates | labels).items()}
    sizes |= {"chain": problem.chains, "draw": store.most_kept(problem.d), "coord": problem.d}
    sizes["field"] = HEADER + problem.layout["size"]
    chunks = dict.fromkeys(CELL, 1) | {"draw": store.draws_per_chunk(problem.d), "coord": problem.slab}

    cells = root.require_group(f"cells/d{problem.d}")
    _write_coordinates(cells, coordinates)
    for name, declared in CELL_ARRAYS.items():
        _require(cells, name, declared, sizes, chunks)

    trajectories = root.require_group(f"trajectories/d{problem.d}")
    names = {name for scheme in store.axes["scheme"] for name in trajectory_names(problem, scheme)}
    used = {dimension for name in names for dimension in TRAJECTORY_ARRAYS[name].dimensions}
    _write_coordinates(trajectories, coordinates | {name: labels[name] for name in labels if name in used})
    for name in names:
        _require(trajectories, name, TRAJECTORY_ARRAYS[name], sizes, chunks)
    declared = Declared(("scheme", "h", "draw"), "simulated time since the chain's start")
    array = _require(trajectories, "time", declared, sizes, {"draw": min(sizes["draw"], 2**14)})
    array.with_config({"write_empty_chunks": True})[:] = _draw_times(store, problem).reshape(array.shape)


def prepare(store: Store) -> None:
    """Make the arrays match the axes. The root goes first, so that doing this again repairs a kill."""
    store.write_root()
    root = zarr.open_group(store.path, mode="r+", use_consolidated=False)
    for name in ("cells", "trajectories", "provenance"):
        root.require_group(name)
    for problem in store.problems.values():
        _prepare_dimension(root, store, problem)
    store.consolidate()
