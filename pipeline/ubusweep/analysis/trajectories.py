"""The stored states of one point of the grid, as chains."""

from typing import Any

import numpy as np
import xarray as xr

from ubusweep.analysis.selection import Selection, Source
from ubusweep.errors import InputError
from ubusweep.summary import listed

_AXES = "scheme", "d", "h"


def stored_states(selection: Selection) -> xr.Dataset:
    """Lazy arrays over (seed, chain, draw, coord) and perhaps more, for a selection's finished seeds."""
    selection.require_kind("reading a scheme's states", "bias", "convergence")
    for axis in _AXES:
        if len(selection.values(axis)) > 1:
            raise InputError(f"choose one {axis}: the store has {listed(selection.values(axis))}")
    scheme, d, h = (selection.values(axis)[0] for axis in _AXES)
    point, verdicts = f"{scheme} at d = {d}, h = {h:g}", selection.results.verdict
    if (verdicts == "diverged").any() or (verdicts == "missing").all():
        raise InputError(f"{point} has no usable states: it is {verdicts.values.flat[0]}")
    states = selection.tree[f"trajectories/d{d}"].to_dataset().sel(scheme=scheme, h=h)
    states = states.drop_dims("control_level", errors="ignore")
    if not (kept := int(states.time.count())):
        raise InputError("the store keeps no states: run the study into a new store with [run] keep above 0")
    states = states.isel(draw=slice(kept))
    # What was never written reads as NaN, and a cell writes this corner last.
    corner = states.isel(chain=-1, draw=-1, coord=-1).compute().data_vars.values()
    finished = np.all([np.isfinite(array.values).reshape(len(array), -1).all(axis=1) for array in corner], 0)
    if not finished.any():
        raise InputError(f"no seed of {point} has all its states; `ubusweep verify` finds lost data")
    return states.isel(seed=finished).assign_attrs(scheme=scheme, d=d, h=h)


def draws(
    source: Source, *, scheme: str | None = None, d: int | None = None, h: float | None = None
) -> xr.Dataset:
    """One point's `x` and `v` over (chain, draw, coord), read on demand. Each seed's chains follow in turn.

    An axis on which the store has one value may be left out. Seeds that have not finished are left out.
    """
    states = stored_states(Selection.of(source, scheme=scheme, d=d, h=h))
    seeds, shape = np.repeat(states.seed.values, states.sizes["chain"]), states.x.shape[2:]
    dimensions = "chain", "draw", "coord"
    labels = {name: np.arange(size) for name, size in zip(dimensions, (len(seeds), *shape), strict=True)}
    return xr.Dataset(
        {name: (dimensions, states[name].data.reshape(-1, *shape)) for name in "xv"},
        labels | {"seed": ("chain", seeds), "time": ("draw", states.time.values)},
        states.attrs,
    )


def to_arviz(
    source: Source,
    *,
    scheme: str | None = None,
    d: int | None = None,
    h: float | None = None,
    coords: Any = slice(None),
) -> xr.DataTree:
    """The `draws` of one point, in memory, as the tree that ArviZ reads. `coords` picks the coordinates."""
    posterior = pick_coordinates(draws(source, scheme=scheme, d=d, h=h), coords)
    return xr.DataTree.from_dict({"posterior": posterior})


def pick_coordinates(states: xr.Dataset, coords: Any) -> xr.Dataset:
    """Those coordinates, read into memory."""
    try:
        chosen = np.atleast_1d(states.coord.values[coords if isinstance(coords, slice) else np.array(coords)])
    except IndexError:
        raise InputError(
            f"coords must be whole numbers below d = {states.sizes['coord']}, not {coords}"
        ) from None
    return states.isel(coord=chosen).compute()
