"""Branch-free float64 functions, good to a few units in the last place.

The C library's versions stop a loop from being vectorised. These take `Lanes` or plain numbers.
"""

import math
from typing import Any

import numpy as np

from ubusweep.kernels.compiling import inline
from ubusweep.kernels.lanes import clip, fma, reinterpret

# Adding this rounds to an integer, and leaves that integer in the low bits.
_ROUNDER = 1.5 * 2.0**52
_BIASED_ROUNDER = _ROUNDER + 1023  # with the exponent bias
_LN2 = math.log(2)
_LN2_REMAINDER = 2.3190468138462996e-17
_PI_REMAINDER = 1.2246467991473532e-16
_SINE_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(10, 0, -1))


@inline
def _exp_parts(y: Any) -> tuple[Any, Any, Any]:
    """(s, even, odd) with exp(y) = s·(even + odd)/(even - odd): a power of two and the [6/6] Padé form."""
    shifted = fma(y, 1 / _LN2, _BIASED_ROUNDER)
    k = shifted - _BIASED_ROUNDER
    r = fma(k, -_LN2_REMAINDER, fma(k, -_LN2, y))
    q = r * r
    even = fma(fma(q + 840.0, q, 75600.0), q, 665280.0)
    odd = r * fma(fma(q, 42.0, 10080.0), q, 332640.0)
    return reinterpret(reinterpret(shifted, np.int64) << 52, np.float64), even, odd


@inline
def exp(y: Any) -> Any:
    """exp(y), with y held within ±708."""
    s, even, odd = _exp_parts(clip(y, -708.0, 708.0))
    return s * ((even + odd) / (even - odd))


@inline
def tanh(y: Any) -> Any:
    s, even, odd = _exp_parts(clip(y + y, -40.0, 40.0))
    below, above = s - 1.0, s + 1.0
    return fma(below, even, above * odd) / fma(above, even, below * odd)


@inline
def sin(y: Any) -> Any:
    """sin(y) for |y| below 1e15, by the series about the nearest multiple of π."""
    shifted = fma(y, 1 / math.pi, _ROUNDER)
    k = shifted - _ROUNDER
    r = fma(k, -_PI_REMAINDER, fma(k, -math.pi, y))
    q = r * r
    series = fma(q, _SINE_SERIES[0], _SINE_SERIES[1])
    for term in range(2, len(_SINE_SERIES)):
        series = fma(series, q, _SINE_SERIES[term])
    sign = reinterpret(shifted, np.int64) << 63
    return reinterpret(reinterpret(fma(series, q * r, r), np.int64) ^ sign, np.float64)
