"""Jumping far ahead in a xoshiro128++ stream.

Its update T is linear over GF(2), so Tⁿ is the polynomial zⁿ, reduced by T's characteristic one, at T.
Polynomials are arrays of bits, with the constant first.
"""

from typing import Any

import numpy as np

from ubusweep.kernels.compiling import inline, kernel
from ubusweep.kernels.lanes import WIDTH, row
from ubusweep.kernels.noise import load_state, store_state, xoshiro

_DEGREE = 128
_CHARACTERISTIC = np.array(
    [0x100FC65A2006254B11B489DB6DE18FC01 >> k & 1 for k in range(_DEGREE + 1)], np.uint8
)


@inline
def _power_of_z(exponent: int) -> Any:
    power = np.zeros(2 * _DEGREE, np.uint8)
    power[0] = 1
    for bit in range(62, -1, -1):
        if exponent >> bit:
            root, power = power, np.zeros_like(power)
            for k in range(_DEGREE):  # a square has no cross terms
                power[2 * k + (exponent >> bit & 1)] = root[k]
            for excess in range(_DEGREE - 1, -1, -1):
                if power[excess + _DEGREE]:
                    top = power[excess:]
                    for k in range(_DEGREE + 1):
                        top[k] ^= _CHARACTERISTIC[k]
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
                if power[k]:
                    a, b, c, d = a ^ state[0], b ^ state[1], c ^ state[2], d ^ state[3]
                state = xoshiro(state)[1]
            store_state(row(words, index), pitch, lane, (a, b, c, d))
