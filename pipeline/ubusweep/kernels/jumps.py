"""Jumping far ahead in a xoshiro128++ stream.

Its update T is linear over GF(2), so Tⁿ is the polynomial zⁿ, reduced by T's characteristic one, at T.
A polynomial is two 64-bit words, low then high, with the constant as the lowest bit.
"""

from typing import Any

import numpy as np

from ubusweep.kernels.compiling import inline, kernel
from ubusweep.kernels.lanes import WIDTH, row
from ubusweep.kernels.noise import load_state, store_state, xoshiro

_DEGREE = 128
_ONE, _TOP = np.uint64(1), np.uint64(63)
_CHARACTERISTIC = np.uint64(0x1B489DB6DE18FC01), np.uint64(0x00FC65A2006254B1)  # less its leading term


@inline
def _coefficient(polynomial: Any, k: int) -> Any:
    return polynomial[k >> 6] >> np.uint64(k & 63) & _ONE


@inline
def _times_z(polynomial: Any) -> Any:
    (low, high), excess = polynomial, polynomial[1] >> _TOP
    low, high = low << _ONE, high << _ONE | low >> _TOP
    return low ^ excess * _CHARACTERISTIC[0], high ^ excess * _CHARACTERISTIC[1]


@inline
def _power_of_z(exponent: int) -> Any:
    power = _ONE, np.uint64(0)
    for bit in range(62, -1, -1):
        if exponent >> bit:
            root, power = power, (np.uint64(0), np.uint64(0))
            for k in range(_DEGREE - 1, -1, -1):
                (low, high), present = _times_z(power), _coefficient(root, k)
                power = low ^ present * root[0], high ^ present * root[1]
            if exponent >> bit & 1:
                power = _times_z(power)
    return power


@kernel
def space_streams(words: Any, gap: int) -> None:
    """In an array (n, 4, lanes) of stream states, put each after the first `gap` words ahead of the last."""
    power, pitch = _power_of_z(gap), words.shape[2]
    for index in range(1, len(words)):
        for lane in range(0, pitch, WIDTH):
            state = load_state(row(words, index - 1), pitch, lane)
            a, b, c, d = state[0] & 0, state[1] & 0, state[2] & 0, state[3] & 0
            for k in range(_DEGREE):
                if _coefficient(power, k):
                    a, b, c, d = a ^ state[0], b ^ state[1], c ^ state[2], d ^ state[3]
                state = xoshiro(state)[1]
            store_state(row(words, index), pitch, lane, (a, b, c, d))
