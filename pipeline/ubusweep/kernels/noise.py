"""Standard normal numbers, from xoshiro128++ streams.

Philox4x32-10 (Salmon et al., 2011) turns a lane's identity into its first xoshiro state (Blackman and
Vigna, 2021), so no lane depends on which others are run. Normals are float32 and reach 6.66 deviations.
"""

import math
from typing import Any

import numpy as np

from ubusweep.kernels.compiling import inline, kernel
from ubusweep.kernels.lanes import WIDTH, convert, fma, load, reinterpret, row, sqrt, store

SHARING = 512
"""Where streams are shared, a group of this many lanes takes turns at those of its first `WIDTH`."""
_SQRT_HALF_BITS = int(np.float32(math.sqrt(0.5)).view(np.int32))


@inline
def philox(state: Any, key0: int, key1: int) -> Any:
    c0, c1, c2, c3 = state
    for index in range(10):
        p0, p1 = convert(c0, np.uint64) * 0xD2511F53, convert(c2, np.uint64) * 0xCD9E8D57
        c0 = convert(p1 >> 32, np.uint32) ^ c1 ^ (key0 + index * 0x9E3779B9)
        c2 = convert(p0 >> 32, np.uint32) ^ c3 ^ (key1 + index * 0xBB67AE85)
        c1, c3 = convert(p1, np.uint32), convert(p0, np.uint32)
    return c0, c1, c2, c3


@inline
def xoshiro(state: Any) -> Any:
    """The next word and the next state."""
    s0, s1, s2, s3 = state
    total, mixed2, mixed3 = s0 + s3, s2 ^ s0, s3 ^ s1
    word = ((total << 7) | (total >> 25)) + s0
    return word, (s0 ^ mixed3, s1 ^ mixed2, mixed2 ^ (s1 << 9), (mixed3 << 11) | (mixed3 >> 21))


@inline
def minus_log(u: Any) -> Any:
    """-log u, from u = 2^k·m with m near 1 and a minimax form of 2 artanh((m - 1)/(m + 1)), within 1e-9."""
    offset = reinterpret(u, np.int32) - _SQRT_HALF_BITS
    m = reinterpret((offset & 0x7FFFFF) + _SQRT_HALF_BITS, np.float32)
    s = (1.0 - m) / (1.0 + m)
    q = s * s
    series = fma(fma(fma(q, 0.298717916, 0.399775386), q, 0.666667759), q, 2.0)
    return fma(convert(offset >> 23, np.float32), -math.log(2), s * series)


@inline
def _uniform(word: Any) -> Any:
    return fma(convert(reinterpret(word >> 1, np.int32), np.float32), 2.0**-31, 2.0**-32)


@inline
def on_circle(exponential: Any, second: Any) -> Any:
    """Two normals. The angle π/4 + t covers one quadrant, and two spare bits of the word give the signs.

    The polynomials are within 3e-9 of sin t and 5e-8 of cos t, with errors that cancel in the variance.
    """
    radius = reinterpret(sqrt(exponential), np.uint32)
    t = convert(reinterpret(second, np.int32), np.float32) * (math.pi / 2**33)
    q = t * t
    sinc = fma(fma(fma(q, -0.000194956214, 0.00833197869), q, -0.166666508), q, 1.0)
    cos = fma(fma(fma(q, -0.00135995552, 0.0416565165), q, -0.499999046), q, 1.0)
    return (
        reinterpret(radius ^ (second << 31), np.float32) * fma(t, sinc, cos),
        reinterpret(radius ^ ((second << 30) & 0x80000000), np.float32) * fma(t * -1.0, sinc, cos),
    )


@inline
def normal_pair(first: Any, second: Any) -> Any:
    """Box-Muller on two words."""
    return on_circle(minus_log(_uniform(first)), second)


@inline
def load_state(words: Any, pitch: int, lane: int) -> Any:
    return (
        load(words, lane),
        load(words, lane + pitch),
        load(words, lane + 2 * pitch),
        load(words, lane + 3 * pitch),
    )


@inline
def store_state(words: Any, pitch: int, lane: int, state: Any) -> None:
    store(words, lane, state[0])
    store(words, lane + pitch, state[1])
    store(words, lane + 2 * pitch, state[2])
    store(words, lane + 3 * pitch, state[3])


@inline
def next_normals(state: Any, unfinished: bool = False) -> Any:
    """Two normals of each stream, or a uniform and a word's bits to make them from, and the next state."""
    first, state = xoshiro(state)
    second, state = xoshiro(state)
    if unfinished:
        return (_uniform(first), reinterpret(second, np.float32)), state
    return normal_pair(first, second), state


@inline
def derive_streams(source: Any, result: Any, pitch: int, key: int, start: int, stop: int) -> None:
    """Unrelated stream states from any distinct four words a lane."""
    for lane in range(start, stop, WIDTH):
        store_state(result, pitch, lane, philox(load_state(source, pitch, lane), key, key >> 32))


@kernel
def name_lanes(words: Any, names: Any, chains: int, first: int, width: int, spacing: int) -> None:
    """Write the identities of the first `WIDTH` lanes in each `spacing`.

    A lane is one of `width` coordinates from `first` on, in one of the `chains` of one of the `names`.
    """
    for place in range(0, words.shape[1], WIDTH):
        whole, coordinate = divmod(place // WIDTH * spacing, width)
        name, chain = divmod(whole, chains)
        for lane in range(place, place + WIDTH):
            if name < len(names):
                number = (chain << 32) + first + coordinate
                words[0, lane], words[1, lane] = names[name, 0] ^ number, names[name, 1] ^ number >> 32
                words[2, lane], words[3, lane] = names[name, 2], names[name, 3]
            coordinate += 1
            if coordinate == width:
                coordinate, (name, chain) = 0, (name + 1, 0) if chain + 1 == chains else (name, chain + 1)


@kernel
def seed_streams(words: Any, key: int) -> None:
    """Turn identities, an array (4, lanes), into stream states in place."""
    derive_streams(row(words, 0), row(words, 0), words.shape[1], key, 0, words.shape[1])
