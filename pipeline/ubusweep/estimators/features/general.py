"""Features for any target, from its gradient alone. A state costs eight gradients, and O(d) besides.

Here y = x - mode, g = ∇f, H is its derivative, and z is a fixed velocity whose coordinates are ±√c. The last
features are f a short flight away, which see a sharp bend that derivatives at x pass by.
"""

from typing import Any

import numpy as np

from ubusweep.estimators.batch import Batch
from ubusweep.estimators.features.base import Basis, Features, Sums, mixed_products
from ubusweep.estimators.ladder import FINE, Ladder
from ubusweep.metrics import Array
from ubusweep.targets import Target

# The base vectors: v, y, g, Hv, Hg, H'[v,v], g at x ± tv, and the sum of g at x ± tz.
V, Y, G, HV, HG, TVV, AHEAD, BEHIND, ASIDE = VECTORS = range(9)
_INNER_PRODUCTS = (V, V), (V, Y), (Y, Y), (V, G), (G, G), (V, HV)  # the first features
_POTENTIALS = [G, AHEAD, BEHIND, ASIDE]  # the rest: f at the points where those gradients are taken
_CORE = len(_INNER_PRODUCTS) + 1
# A share of G's diagonal added to it, so that a combination which nearly vanishes cannot magnify errors.
_RIDGE = 1e-6
_SIMPSON_EVERY = 8  # draws; on sharp targets this moved no estimate by a tenth of its standard error


def _mixing(flight: float) -> Array:
    """Each feature's gradient in v and in x, from {base vector: multiple}."""
    gradients: list[tuple[dict[int, float], dict[int, float]]] = [
        ({V: 2}, {}),  # v·v
        ({Y: 1}, {V: 1}),  # v·y
        ({}, {Y: 2}),  # y·y
        ({G: 1}, {HV: 1}),  # v·g
        ({}, {HG: 2}),  # g·g
        ({HV: 2}, {TVV: 1}),  # v·Hv
        ({}, {G: 1}),  # f(x)
        ({AHEAD: flight}, {AHEAD: 1}),  # f(x + tv)
        ({BEHIND: -flight}, {BEHIND: 1}),  # f(x - tv)
        ({}, {ASIDE: 1}),  # f(x + tz) + f(x - tz)
    ]
    return np.array([[[part.get(vector, 0.0) for vector in VECTORS] for part in pair] for pair in gradients])


class GeneralFeatures(Features):
    def __init__(self, target: Target, ladder: Ladder, c: float, h: float) -> None:
        super().__init__(ladder, c)
        self._target, self._L = target, target.constants["L"].value
        self._flight = 0.5 / np.sqrt(c * self._L)
        self._instant = min(self._flight / 50, h / 2)  # short enough to resolve whatever the step can
        self._aside = np.random.default_rng(0).choice([-1.0, 1.0], target.d) * np.sqrt(c) * self._flight
        # With an O flow the chain strays further, and a sample of the corrections would double the error.
        self._every = 1 if ladder.scheme.needs_antithetic else _SIMPSON_EVERY
        self._mixing = mixing = _mixing(self._flight)
        ratio = self._L / max(target.constants["m"].value, self._L / 1e4)
        self.basis = Basis(
            groups=1,
            size=len(mixing),
            core=[index < _CORE for index in range(len(mixing))],
            positional=[not in_v.any() for in_v, _ in mixing],
            missed=2e-4 * float(np.log(ratio)) ** 2,  # the most, on Gaussians, that these powers of H missed
            linearised=0.65,
            missed_per_gain=2,
            mixing=mixing.tolist(),
        )

    def reset(self, seeds: int) -> None:
        levels, d = len(self.ladder.levels), self._target.d
        self.totals = {
            "features": np.zeros((seeds, 2, levels, 1, self.basis.size)),
            "products": np.zeros((seeds, levels, len(VECTORS), len(VECTORS))),
            "states": np.zeros((seeds, 2, levels, 2, d)),
            "vectors": np.zeros((seeds, len(VECTORS), d)),
        }

    def _grad(self, x: Array) -> Array:
        return self._target.grad(x.reshape(-1, x.shape[-1])).reshape(x.shape)

    def _grad_on_both_sides(self, x: Array, offset: Array) -> Array:
        """In one call, so that a large matrix is read once for both."""
        points = np.empty((2, *x.shape))
        np.add(x, offset, out=points[0])
        np.subtract(x, offset, out=points[1])
        return self._grad(points)

    def _potential_slopes(self, v: Array, x: Array) -> list[Array]:
        flown, aside = (self._grad_on_both_sides(x, offset) for offset in (self._flight * v, self._aside))
        return [self._grad(x), *flown, aside[0] + aside[1]]

    def _fill(self, base: Array, v: Array, x: Array) -> None:
        base[V], base[Y] = v, x - self._target.mode
        base[G], base[AHEAD], base[BEHIND], base[ASIDE] = self._potential_slopes(v, x)
        t, g = self._instant, base[G]
        ahead, behind = self._grad_on_both_sides(x, t * v) - g
        base[HV], base[TVV] = (ahead - behind) / (2 * t), (ahead + behind) / t**2
        base[HG] = (self._grad(x + 1e-5 / self._L * g) - g) * (self._L / 1e-5)

    def _potential_changes(self, one: Array, other: Array, ends: Array, checked: Any) -> Array:
        """Only differences in f matter, on the short way between two coupled states: (potential, seed).

        `ends` sums the slopes at both. The trapezoid rule is nearly exact, so Simpson's correction to it is
        taken at the `checked` samples only, and scaled up.
        """
        dv, dx = one - other
        ways = np.array([dx, dx + self._flight * dv, dx - self._flight * dv, dx])
        changes = np.einsum("ksnd,ksnd->ks", ends, ways) / 2
        if len(checked):
            middle = self._potential_slopes(*(one[:, :, checked] + other[:, :, checked]) / 2)
            bends = 2 * np.array(middle) - ends[:, :, checked]
            changes += np.einsum("ksnd,ksnd->ks", bends, ways[:, :, checked]) * self._every / 3
        return np.asarray(changes)

    def add(self, batch: Batch, part: int) -> None:
        levels = len(self.ladder.levels)
        # (level, v or x, seed, draw and chain, coordinate)
        states = batch.states.transpose(1, 0, 3, 2, 4, 5).reshape(levels, 2, batch.seeds, -1, self._target.d)
        base, midway = np.empty((len(VECTORS), *states.shape[2:])), self.ladder.sides.mean(axis=0)
        flat = base.reshape(len(VECTORS), batch.seeds, -1).swapaxes(0, 1)
        numbers = np.repeat(np.arange(batch.first, batch.first + batch.size), batch.chains)
        checked = np.flatnonzero(numbers % self._every == self._every // 2)
        for level in sorted(range(levels), key=lambda level: level != FINE):
            self._fill(base, *states[level])
            if level == FINE:
                fine_slopes, potentials = base[_POTENTIALS], np.zeros((len(_POTENTIALS), batch.seeds))
            else:
                ends = base[_POTENTIALS] + fine_slopes
                potentials = self._potential_changes(states[level], states[FINE], ends, checked)
            products, sums = flat @ flat.swapaxes(1, 2), base.sum(axis=2).swapaxes(0, 1)
            values = [products[:, a, b] for a, b in _INNER_PRODUCTS] + list(potentials)
            self.totals["features"][:, part, level, 0] += np.transpose(values)
            self.totals["products"][:, level] += products
            self.totals["states"][:, part, level] += sums[:, [V, Y]]
            self.totals["vectors"] += midway[level] * sums

    def sums(self, seed: int) -> Sums:
        features, products, states, vectors = (totals[seed] for totals in self.totals.values())
        gradients = mixed_products(self._mixing, np.tensordot(self.ladder.sides, products, 1)[:, None])
        np.einsum("cgkiki->cgki", gradients)[...] *= 1 + _RIDGE
        return Sums(features, gradients, 0.0, states, vectors)
