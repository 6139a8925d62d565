"""Branch-free float64 functions, good to a few units in the last place.

The C library's versions stop a loop from being vectorised. These take `Lanes` or plain numbers.
"""

import math
from typing import Any

import numpy as np

from ubusweep.kernels.compiling import FEW_REGISTERS, inline
from ubusweep.kernels.lanes import PART, align_stack, clip, fma, load_part, reinterpret, rint, store

EXP_RANGE = 708.0
# Adding this rounds to an integer, and leaves that integer in the low bits.
_ROUNDER = 1.5 * 2.0**52
_BIASED_ROUNDER = _ROUNDER + 1023  # with the exponent bias
_LOG2_E = 1 / math.log(2)
_LOG2_E_REMAINDER = 2.0355273740931033e-17
# It interpolates sin(πr)/r at eight Chebyshev nodes in r², and is within 3e-16 of it, relatively, up to 1/2.
_SINE_POLYNOMIAL = (
    -2.113362735205297e-05,
    0.0004659870158043378,
    -0.0073703643265304155,
    0.08214587881631043,
    -0.599264528825224,
    2.5501640398618677,
    -5.1677127800497855,
    3.1415926535897927,
)


@inline
def _even_and_odd(r: Any) -> tuple[Any, Any]:
    """With 2^r = (even + r·odd)/(even - r·odd) for |r| ≤ 1/2.

    r·odd/even interpolates tanh(r·log(2)/2) at ten Chebyshev nodes, and is within 5e-18 of it, relatively.
    """
    q = r * r
    even = fma(q + 233.1777519752325, q, 4368.078795177389)
    return even, fma(fma(q, 0.023094399453830353, 20.2016706494636), q, 1513.860750670445)


@inline
def _power_of_two(shifted: Any) -> Any:
    return reinterpret(reinterpret(shifted, np.int64) << 52, np.float64)


@inline
def moderate_exp(y: Any) -> Any:
    """exp(y) for |y| up to `EXP_RANGE`, and nonsense beyond."""
    shifted = fma(y, _LOG2_E, _BIASED_ROUNDER)
    r = fma(y, _LOG2_E_REMAINDER, fma(y, _LOG2_E, _BIASED_ROUNDER - shifted))
    even, odd = _even_and_odd(r)
    return _power_of_two(shifted) * (fma(r, odd, even) / fma(r * -1.0, odd, even))


@inline
def exp(y: Any) -> Any:
    """exp(y), with y held within ±`EXP_RANGE`."""
    return moderate_exp(clip(y, -EXP_RANGE, EXP_RANGE))


@inline
def _tanh_exponent(x: Any, sharpness: float, shift: float) -> Any:
    rate = sharpness * (2 * _LOG2_E)
    return clip(fma(x, rate, -rate * shift), -64.0, 64.0)


@inline
def _reduce(t: Any) -> tuple[Any, Any]:
    """For t = k + r with a whole k, r and (2^k - 1)/2. With that, nothing cancels near 0."""
    return t - rint(t), _power_of_two(t + (_BIASED_ROUNDER - 1)) - 0.5


@inline
def _fraction(reduced: Any) -> tuple[Any, Any]:
    """A numerator and a denominator of (2^t - 1)/(2^t + 1)."""
    r, excess = reduced
    even, odd = _even_and_odd(r)
    total = fma(r, odd, even)
    return fma(excess, total, r * odd), fma(excess, total, even)


@inline
def _divide(fraction: Any) -> Any:
    return fraction[0] / fraction[1]


@inline
def tanh(x: Any, sharpness: float = 1.0, shift: float = 0.0) -> Any:
    """tanh(sharpness·(x - shift))."""
    return _divide(_fraction(_reduce(_tanh_exponent(x, sharpness, shift))))


@inline
def fill_tanh(x: Any, result: Any, count: int, sharpness: float = 1.0, shift: float = 0.0) -> None:
    """The same through pointers, which may be equal, for a multiple of `WIDTH` numbers.

    With few registers, four parts are under way at once, each at another phase of the formula. That saves
    a tenth, since operations that wait long for their operands clog the processor's queue.
    """
    if not FEW_REGISTERS or count < 3 * PART:
        for start in range(0, count, PART):
            store(result, start, tanh(load_part(x, start), sharpness, shift))
        return
    align_stack()
    fraction = _fraction(_reduce(_tanh_exponent(load_part(x, 0), sharpness, shift)))
    reduced = _reduce(_tanh_exponent(load_part(x, PART), sharpness, shift))
    exponent = _tanh_exponent(load_part(x, 2 * PART), sharpness, shift)
    for part in range(3, count // PART):
        following = load_part(x, part * PART)
        store(result, (part - 3) * PART, _divide(fraction))
        fraction, reduced = _fraction(reduced), _reduce(exponent)
        exponent = _tanh_exponent(following, sharpness, shift)
    store(result, count - 3 * PART, _divide(fraction))
    store(result, count - 2 * PART, _divide(_fraction(reduced)))
    store(result, count - PART, _divide(_fraction(_reduce(exponent))))


@inline
def principal_angle(y: Any) -> Any:
    """In half turns, the angle within ±1/2 that has the same sine. It is exact for |y| below 2⁵¹."""
    shifted = y + _ROUNDER
    r = y - (shifted - _ROUNDER)
    return reinterpret(reinterpret(r, np.int64) ^ (reinterpret(shifted, np.int64) << 63), np.float64)


@inline
def principal_sin(r: Any) -> Any:
    """sin(πr) for a `principal_angle`."""
    q = r * r
    total = fma(q, _SINE_POLYNOMIAL[0], _SINE_POLYNOMIAL[1])
    for term in range(2, len(_SINE_POLYNOMIAL)):
        total = fma(total, q, _SINE_POLYNOMIAL[term])
    return total * r
