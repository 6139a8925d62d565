"""Classical estimates of the Wasserstein-2 distance between two samples, each an array (n, dimension).

None of them is 0 for two samples of one law, and in many dimensions that floor is far above any bias. So
`estimate` measures the floor too; the bare distances are for those who measure it themselves.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ubusweep.errors import InputError
from ubusweep.metrics import Array
from ubusweep.records import suggestion
from ubusweep.theory.checks import finite_array, require_count, require_metric, require_seed
from ubusweep.theory.distances import distance_of_factors

MAX_PAIRS = 5000**2  # exact transport holds several arrays of this size


class DistanceAndFloor(NamedTuple):
    distance: float
    floor: float
    """The same estimate between two samples of one law, whose true distance is 0."""


def _pot() -> Any:
    try:
        import ot
    except ImportError:
        raise InputError("optimal transport needs POT: install ubusweep's 'transport' extra") from None
    return ot


def _standardised(a: ArrayLike, b: ArrayLike) -> tuple[Array, Array, float]:
    """Both samples about their common mean and in units of their spread, for the solvers' tolerances."""
    a, b = finite_array("a sample", a), finite_array("a sample", b)
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[1] or min(len(a), len(b)) < 2 or not a.size:
        raise InputError(
            f"samples must be (n, dimension) with n ≥ 2 and one dimension, not {a.shape} and {b.shape}"
        )
    centre = (a.mean(axis=0) + b.mean(axis=0)) / 2
    a, b = a - centre, b - centre
    scale = float(max(abs(a).max(), abs(b).max())) or 1.0
    return a / scale, b / scale, scale


def exact_distance(a: ArrayLike, b: ArrayLike) -> float:
    """W2 between the two empirical measures, by POT's network simplex."""
    a, b, scale = _standardised(a, b)
    if len(a) * len(b) > MAX_PAIRS:
        raise InputError(f"{len(a):,} by {len(b):,} samples is past the limit of {MAX_PAIRS:,} pairs")
    ot = _pot()
    # At its default number of iterations POT returns a plan that is not yet optimal.
    return scale * math.sqrt(ot.emd2([], [], ot.dist(a, b), numItermax=2**31 - 1))


def sliced_distance(a: ArrayLike, b: ArrayLike, projections: int = 200, seed: int = 0) -> float:
    """The root mean square of W2 along random directions, by POT.

    It is another distance than W2: for a shift, or a change of scale, it is W2/√dimension.
    """
    require_count(projections=projections)
    require_seed(seed)
    a, b, scale = _standardised(a, b)
    return scale * float(_pot().sliced_wasserstein_distance(a, b, n_projections=projections, seed=seed))


def bures_distance(a: ArrayLike, b: ArrayLike) -> float:
    """W2 between the Gaussians that have the samples' means and covariances, which may be singular.

    It works on factors of the covariances, so the dimension may be far above the number of samples.
    """
    a, b, scale = _standardised(a, b)
    factors = [np.linalg.qr((x - x.mean(axis=0)) / math.sqrt(len(x)), mode="r") for x in (a, b)]
    first, second = (np.pad(R, [(0, max(map(len, factors)) - len(R)), (0, 0)]).T for R in factors)
    spread = distance_of_factors(first, second)
    return scale * math.hypot(np.linalg.norm(a.mean(axis=0) - b.mean(axis=0)), spread)


METHODS: dict[str, Callable[..., float]] = {
    "exact": exact_distance,
    "sliced": sliced_distance,
    "bures": bures_distance,
}


def method_named(name: str) -> Callable[..., float]:
    if name not in METHODS:
        raise InputError(f"there is no method {name!r}; {suggestion(str(name), METHODS)}")
    return METHODS[name]


def estimate(
    method: str, sample: ArrayLike, reference: ArrayLike, control: ArrayLike, **options: Any
) -> DistanceAndFloor:
    """The distance from `sample` to `reference`, and as its floor that from `control` to `reference`.

    `control` has the reference's law, and the sample's size and autocorrelation. Both are independent of
    the reference.
    """
    distance = method_named(method)
    if np.shape(control) != np.shape(sample):
        raise InputError(
            f"the control must have the sample's shape {np.shape(sample)}, not {np.shape(control)}"
        )
    return DistanceAndFloor(distance(sample, reference, **options), distance(control, reference, **options))


def embed(v: ArrayLike, x: ArrayLike, *, metric: str = "P") -> Array:
    """States (..., d) as points whose Euclidean distances are the metric's: ‖(v, x)‖²_P = ‖v + x‖² + ‖x‖²."""
    require_metric(metric)
    x = np.asarray(x, float)
    return np.concatenate([np.asarray(v, float) + x, x], axis=-1) if metric == "P" else x
