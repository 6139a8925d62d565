"""Checks on the plain numbers and arrays that the theory takes."""

import math
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from ubusweep.errors import LARGEST, SMALLEST, InputError
from ubusweep.metrics import METRICS, Array


def require_between(low: float, high: float, **numbers: float) -> None:
    """Refuse, by name, any of the numbers that is not finite or lies outside [low, high]."""
    for name, number in numbers.items():
        if isinstance(number, bool) or not isinstance(number, Real) or not math.isfinite(number):
            raise InputError(f"{name} must be a finite number, not {number}")
        if not low <= number <= high:
            raise InputError(f"{name} must be between {low:g} and {high:g}, not {number:g}")


def require_positive(**numbers: float) -> None:
    require_between(SMALLEST, LARGEST, **numbers)


def require_count(**counts: int) -> None:
    for name, count in counts.items():
        if isinstance(count, bool) or not isinstance(count, Integral) or count < 1:
            raise InputError(f"{name} must be a whole number of at least 1, not {count}")


def require_seed(seed: int) -> None:
    if isinstance(seed, bool) or not isinstance(seed, Integral) or not 0 <= seed < 2**32:
        raise InputError(f"seed must be a whole number from 0 to {2**32 - 1}, not {seed}")


def require_metric(metric: str) -> None:
    if metric not in METRICS:
        raise InputError(f"metric must be one of {', '.join(METRICS)}, not {metric!r}")


def require_curvatures(m: float, L: float) -> None:
    """Bounds on a Hessian's eigenvalues. A target that is not convex has m ≤ 0."""
    require_positive(L=L)
    require_between(-LARGEST, LARGEST, m=m)
    if m > L:
        raise InputError(f"m = {m:g} must not exceed L = {L:g}")


def finite_array(name: str, values: ArrayLike) -> Array:
    try:
        array = np.asarray(values, dtype=np.float64)
    except TypeError, ValueError:
        raise InputError(f"{name} must be an array of numbers") from None
    if array.size and not (np.isfinite(array.min()) and np.isfinite(array.max())):
        raise InputError(f"{name} must be finite")
    return array


def spectrum(eigenvalues: ArrayLike, smallest: float = SMALLEST) -> Array:
    """The eigenvalues as a vector, without a copy where they already are one."""
    values = np.atleast_1d(finite_array("eigenvalues", eigenvalues))
    if values.ndim != 1 or values.size == 0:
        raise InputError(f"eigenvalues must be a non-empty vector, not of shape {values.shape}")
    for extreme in (values.min(), values.max()):
        require_between(smallest, LARGEST, eigenvalues=extreme)
    return values


def step_counts(steps: ArrayLike) -> Array:
    """Whole numbers n ≥ 0, as floats so that 1e18 is as good as 10**18."""
    counts = finite_array("steps", steps)
    if np.any((counts < 0) | (counts != np.floor(counts))):
        raise InputError("steps must be whole numbers of at least 0")
    return counts
