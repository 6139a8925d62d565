"""The vectors behind the general features, worked out in the cache from the gradients around a state.

Here y = x - mode, g = ∇f, H is its derivative, t is a time of flight and z is a fixed velocity.
"""

import math
from typing import Any

import numpy as np

from ubusweep.kernels.blas import PLAIN, TRANSPOSED, gemm
from ubusweep.kernels.compiling import inline, kernel
from ubusweep.kernels.lanes import WIDTH, aligned_empty, aligned_zeros, load, row, store
from ubusweep.metrics import Array

# The base vectors: v, y, g, Hv, Hg, H'[v,v], g at x ± tv, and the sum of g at x ± tz.
V, Y, G, HV, HG, TVV, AHEAD, BEHIND, ASIDE = VECTORS = range(9)
# The rows of a probe: four inputs, then g at x ± tv, x ± tz, x, x ± instant·v and x + nudge·g.
POSITION, VELOCITY, SIDEWAYS, MODE, *SLOPES = range(12)
AT_AHEAD, AT_BEHIND, AT_LEFT, AT_RIGHT, AT_X, AT_LATER, AT_EARLIER, AT_NUDGED = SLOPES

_COUNT = len(VECTORS)
_TILE = 208  # numbers of each vector


class ProbeRoom:
    """Memory for one probe after another, since the pages of a new array would take longer than the work."""

    def __init__(self) -> None:
        self._numbers = np.zeros(0)

    def probe(self, shape: tuple[int, ...]) -> Array:
        """The rows at states (seed, sample, coordinate). Whole lanes can be read at its end."""
        size = (AT_NUDGED + 1) * math.prod(shape)
        if len(self._numbers) < size + WIDTH:
            self._numbers = aligned_zeros((size + WIDTH,))
        return self._numbers[:size].reshape(-1, *shape)


@inline
def _fill_base(probe: Array, instant: float, nudge: float, first: int, count: int, base: Array) -> None:
    for place in range(0, count, WIDTH):
        at = first + place
        g = load(row(probe, AT_X), at)
        later, earlier = load(row(probe, AT_LATER), at) - g, load(row(probe, AT_EARLIER), at) - g
        store(row(base, V), place, load(row(probe, VELOCITY), at))
        store(row(base, Y), place, load(row(probe, POSITION), at) - load(row(probe, MODE), at))
        store(row(base, G), place, g)
        store(row(base, HV), place, (later - earlier) * (0.5 / instant))
        store(row(base, HG), place, (load(row(probe, AT_NUDGED), at) - g) * (1 / nudge))
        store(row(base, TVV), place, (later + earlier) * (1 / instant**2))
        store(row(base, AHEAD), place, load(row(probe, AT_AHEAD), at))
        store(row(base, BEHIND), place, load(row(probe, AT_BEHIND), at))
        store(row(base, ASIDE), place, load(row(probe, AT_LEFT), at) + load(row(probe, AT_RIGHT), at))


@inline
def _add_by_coordinate(base: Array, first: int, count: int, weight: float, totals: Array) -> None:
    d = totals.shape[1]
    for vector in range(_COUNT):
        values, total = row(base, vector), row(totals, vector)
        for origin in range(-(first % d), count, d):
            for place in range(max(origin, 0), min(origin + d, count)):
                total[place - origin] += weight * values[place]


@kernel
def sum_base(probe: Array, steps: Any, dgemm: int, weight: float, vectors: Array, ways: Array) -> Array:
    """Each seed's inner products with the base vectors: of themselves, then of the rows of `ways`.

    `steps` are the instant and the nudge. The base vectors are also added with that weight to `vectors`,
    which is (seed, vector, coordinate).
    """
    seeds, size = len(vectors), probe[0, 0].size
    base, products = aligned_empty(_COUNT, _TILE), np.zeros((seeds, _COUNT + len(ways), _COUNT))
    for seed in range(seeds):
        tile, result = (row(base, 0), 0, _TILE), (row(products, seed), 0, _COUNT)
        along = row(products, seed), _COUNT * _COUNT, _COUNT
        for first in range(0, size, _TILE):
            count = min(_TILE, size - first)
            _fill_base(probe, steps[0], steps[1], seed * size + first, count, base)
            gemm(dgemm, (TRANSPOSED, PLAIN), (_COUNT, _COUNT, count), tile, tile, 1.0, result)
            if len(ways):
                way = row(ways, 0), seed * size + first, seeds * size
                gemm(dgemm, (TRANSPOSED, PLAIN), (_COUNT, len(ways), count), tile, way, 1.0, along)
            _add_by_coordinate(base, first, count, weight, vectors[seed])
    return products
