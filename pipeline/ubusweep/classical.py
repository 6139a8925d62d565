"""Exact, sliced and Bures estimates of the distance to the target, each beside its measured noise floor."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from ubusweep.analysis.selection import Selection, Source
from ubusweep.analysis.trajectories import stored_states
from ubusweep.errors import InputError
from ubusweep.estimators.transport import (
    MAX_PAIRS,
    METHODS,
    DistanceAndFloor,
    bures_distance,
    embed,
    estimate,
    exact_distance,
    method_named,
    sliced_distance,
)
from ubusweep.metrics import Array
from ubusweep.reduce import gaussian_eigenvalues
from ubusweep.theory.checks import require_count, require_seed

__all__ = [
    "DistanceAndFloor",
    "bures_distance",
    "embed",
    "estimate",
    "exact_distance",
    "from_store",
    "sliced_distance",
]

MAX_VALUES = 2**24  # samples times d
_DEFAULT_SAMPLES = 1000


def from_store(
    source: Source,
    methods: str | Sequence[str] = tuple(METHODS),
    *,
    against: Literal["reference", "target"] = "reference",
    samples: int | None = None,
    seed: int = 0,
    **ranges: Any,
) -> pd.DataFrame:
    """Each method's `distance` and `floor` at the chosen points, beside the store's own estimate `w2`.

    A point's chains are split in two halves, since a chain and its reference follow one Brownian path.
    Up to `samples` states of the first half, by default 1,000, are compared

    - against "reference": with the second half's fine references. The floor puts the first half's own
      references in its place, so it has the same size, autocorrelation and noise.
    - against "target", for a Gaussian: with independent draws. The floor compares the two halves, and errs
      high where their states are correlated.

    Diverged and missing points have no row. The ranges are those of `refit`.
    """
    selection, names = Selection.of(source, **ranges), [methods] if isinstance(methods, str) else methods
    _check(selection, names, against)
    samples = _sample_size(samples, max(selection.values("d")))
    require_seed(seed)
    rows = []
    for scheme, d, h in product(*map(selection.values, ("scheme", "d", "h"))):
        point = selection.narrow(scheme=scheme, d=d, h=h)
        if point.results.verdict.isin(["diverged", "missing"]).any():
            continue
        pairs = _pairs(point, against, samples, np.random.default_rng(seed))
        for metric, name in product(point.values("metric"), names):
            options = {"seed": seed} if name == "sliced" else {}
            distance, floor = (
                METHODS[name](embed(*a, metric=metric), embed(*b, metric=metric), **options) for a, b in pairs
            )
            own = point.results.sel(metric=metric)
            known = own.w2.item(), own.w2_exact.item()
            rows.append((scheme, metric, d, h, name, pairs[0][0].shape[1], distance, floor, *known))
    columns = "scheme", "metric", "d", "h", "method", "samples", "distance", "floor", "w2", "w2_exact"
    return pd.DataFrame(rows, columns=columns)


def _sample_size(asked: int | None, d: int) -> int:
    most = min(MAX_VALUES // d, math.isqrt(MAX_PAIRS))
    samples = min(_DEFAULT_SAMPLES, max(2, most)) if asked is None else asked
    require_count(samples=samples)
    if not 2 <= samples <= most:
        raise InputError(f"samples must be at least 2 and, at d = {d}, at most {most:,}, not {samples:,}")
    return samples


def _check(selection: Selection, methods: Sequence[str], against: str) -> None:
    selection.require_kind("a classical estimate", "bias")
    for name in methods:
        method_named(name)
    if against not in ("reference", "target"):
        raise InputError(f"against must be 'reference' or 'target', not {against!r}")
    if against == "target" and selection.study["target"]["kind"] != "gaussian":
        raise InputError("only a gaussian target can be drawn from directly: use against='reference'")
    if against == "reference" and not selection.study["run"]["refine"]:
        raise InputError("refine = 0 keeps no reference chains; a gaussian target allows against='target'")


def _pairs(
    point: Selection, against: str, samples: int, rng: np.random.Generator
) -> list[tuple[Array, Array]]:
    """The samples (v or x, n, d) that give the distance, and those that give the floor."""
    states = stored_states(point)
    chains, kept = states.sizes["chain"], states.sizes["draw"]
    half = states.sizes["seed"] * chains // 2
    if half * kept < 2:
        raise InputError("a noise floor needs two finished chains, and two states in each half of them")
    chosen = np.linspace(0, half * kept - 1, min(samples, half * kept)).round().astype(int)

    def read(array: xr.DataArray, which: int) -> Array:
        chain, draw = np.divmod(chosen + which * half * kept, kept)
        # A seed at a time, so that only the chunks that hold these states are read.
        cells = [(seed, chain // chains == seed) for seed in np.unique(chain // chains)]
        picks = [
            (seed, *(xr.Variable("n", at[rows]) for at in (chain % chains, draw))) for seed, rows in cells
        ]
        parts = [array.isel(seed=seed, chain=within, draw=at).variable for seed, within, at in picks]
        return np.asarray(xr.Variable.concat(parts, "n").transpose("part", "n", "coord").values)

    own = states[["v", "x"]].to_dataarray("part")
    sample = read(own, 0)
    if against == "reference":
        control, reference = (read(states.reference.sel(level="fine"), which) for which in range(2))
        return [(sample, reference), (control, reference)]
    eigenvalues = gaussian_eigenvalues(point.study, states.d)
    assert eigenvalues is not None
    variances = np.broadcast_arrays(point.results.c.item(), 1 / eigenvalues)
    return [(sample, np.sqrt(variances)[:, None] * rng.standard_normal(sample.shape)), (sample, read(own, 1))]
