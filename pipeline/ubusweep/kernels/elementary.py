"""Branch-free float64 functions, good to a few units in the last place.

The C library's versions stop a loop from being vectorised. These take `Lanes` or plain numbers.
"""

import math
from typing import Any

import numpy as np

from ubusweep.kernels.compiling import inline
from ubusweep.kernels.lanes import clip, fma, reinterpret

EXP_RANGE = 708.0
# Adding this rounds to an integer, and leaves that integer in the low bits.
_ROUNDER = 1.5 * 2.0**52
_BIASED_ROUNDER = _ROUNDER + 1023  # with the exponent bias
_LN2 = math.log(2)
_LN2_REMAINDER = 2.3190468138462996e-17
_PI_REMAINDER = 1.2246467991473532e-16
_SINE_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(10, 0, -1))


@inline
def _pade(r: Any, scale: float) -> tuple[Any, Any]:
    """(even, odd) with exp(scale·r) = (even + r·odd)/(even - r·odd), the [6/6] Padé form."""
    q, t = r * r, 1 / (scale * scale)
    even = fma(fma(q + 840.0 * t, q, 75600.0 * t * t), q, 665280.0 * t * t * t)
    odd = fma(fma(q, 42.0 / scale, 10080.0 * t / scale), q, 332640.0 * t * t / scale)
    return even, odd


@inline
def _power_of_two(shifted: Any) -> Any:
    return reinterpret(reinterpret(shifted, np.int64) << 52, np.float64)


@inline
def moderate_exp(y: Any) -> Any:
    """exp(y) for |y| up to `EXP_RANGE`, and nonsense beyond."""
    shifted = fma(y, 1 / _LN2, _BIASED_ROUNDER)
    k = shifted - _BIASED_ROUNDER
    r = fma(k, -_LN2_REMAINDER, fma(k, -_LN2, y))
    even, odd = _pade(r, 1.0)
    return _power_of_two(shifted) * (fma(r, odd, even) / fma(r * -1.0, odd, even))


@inline
def exp(y: Any) -> Any:
    """exp(y), with y held within ±`EXP_RANGE`."""
    return moderate_exp(clip(y, -EXP_RANGE, EXP_RANGE))


@inline
def tanh(y: Any) -> Any:
    """From exp(2y) = 2^k·exp(2r). The remainder of log 2 would tell only where tanh is flat."""
    y = clip(y, -32 * _LN2, 32 * _LN2)
    shifted = fma(y, 2 / _LN2, _BIASED_ROUNDER - 1)
    r = fma(shifted - (_BIASED_ROUNDER - 1), -_LN2 / 2, y)
    even, odd = _pade(r, 2.0)
    odd = r * odd
    excess, total = _power_of_two(shifted) - 0.5, even + odd  # (2^k - 1)/2, so nothing cancels near 0
    return fma(excess, total, odd) / fma(excess, total, even)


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
