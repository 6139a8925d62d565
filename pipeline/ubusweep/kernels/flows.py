"""The coefficients of each flow on one coordinate's (v, x), in forms that do not cancel at small γt."""

import math
from typing import NamedTuple

import numpy as np

from ubusweep.metrics import Array

_SERIES_BELOW = 1.0
_SERIES_TERMS = 26


class Flow(NamedTuple):
    """(v, x) becomes matrix·(v, x) + kick·∇f, plus noise."""

    matrix: Array
    kick: Array


def _exponential_tail(u: float, first: int) -> float:
    """exp(-u) less the terms of its series below the power `first`."""
    if u < 2 * _SERIES_BELOW:
        return math.fsum((-u) ** n / math.factorial(n) for n in range(first, first + _SERIES_TERMS))
    return math.exp(-u) - math.fsum((-u) ** n / math.factorial(n) for n in range(first))


def noise_covariance(t: float, gamma: float, c: float) -> Array:
    """The covariance of (Zv, Zx), the noise that the U flow gathers over a time t."""
    u = gamma * t
    lost = -math.expm1(-u)
    if u < _SERIES_BELOW:
        spread = 2 * _exponential_tail(u, 3) - _exponential_tail(2 * u, 3) / 2
    else:
        spread = u - lost - lost**2 / 2
    cross = c * lost**2 / gamma
    return np.array([[-c * math.expm1(-2 * u), cross], [cross, 2 * c * spread / gamma**2]])


def flow(letter: str, t: float, gamma: float, c: float) -> Flow:
    """The flow that `ubusweep.schemes` calls `letter`, over a time t."""
    decay, drift = math.exp(-gamma * t), -math.expm1(-gamma * t) / gamma
    lag = _exponential_tail(gamma * t, 2) / gamma**2
    v_from_v, x_from_v, kick = {
        "u": (decay, drift, (0, 0)),
        "b": (1, 0, (-c * t, 0)),
        "a": (1, t, (0, 0)),
        "o": (decay, 0, (0, 0)),
        "e": (decay, drift, (-c * drift, -c * lag)),
    }[letter]
    return Flow(np.array([[v_from_v, 0], [x_from_v, 1]], float), np.array(kick, float))
