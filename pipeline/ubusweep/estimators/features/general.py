"""Features for any target, from its gradient alone. They cost a few gradients a draw, and O(d) besides.

With y = x - mode, g = ∇f, H its derivative and z a fixed vector of signs, the base vectors are v, y, g, Hv,
Hg, H'[v,v], H'[z,z] and H''[v,v,v], all by differences of gradients.
"""

import numpy as np

from ubusweep.estimators.batch import Batch
from ubusweep.estimators.features.base import Basis, Features, Sums, mixed_products
from ubusweep.estimators.ladder import FINE, Ladder
from ubusweep.metrics import Array
from ubusweep.targets import Target

V, Y, G, HV, HG, TVV, TZZ, QVVV = VECTORS = range(8)
# Each feature's gradient in v and in x, as {base vector: multiple}, and whether it is in the core.
_FEATURES: dict[str, tuple[dict[int, int], dict[int, int], bool]] = {
    "v·v": ({V: 2}, {}, True),
    "v·y": ({Y: 1}, {V: 1}, True),
    "y·y": ({}, {Y: 2}, True),
    "v·g": ({G: 1}, {HV: 1}, True),
    "g·g": ({}, {HG: 2}, True),
    "v·Hv": ({HV: 2}, {TVV: 1}, True),
    "H'[v,v,v]": ({TVV: 3}, {QVVV: 1}, False),
    "z·Hz": ({}, {TZZ: 1}, False),
    "f": ({}, {G: 1}, True),
}
_INNER_PRODUCTS = (V, V), (V, Y), (Y, Y), (V, G), (G, G), (V, HV), (V, TVV)  # the first features' values
_MIXING = np.array(
    [[[part.get(vector, 0) for vector in VECTORS] for part in parts[:2]] for parts in _FEATURES.values()],
    float,
)
# Added to G, so that a combination which nearly vanishes cannot magnify the error of a difference.
_RIDGE = 1e-6


class GeneralFeatures(Features):
    def __init__(self, target: Target, ladder: Ladder, c: float, h: float) -> None:
        super().__init__(ladder, c, h)
        self._target, self._L = target, target.constants["L"].value
        # A time short enough to resolve whatever the step can, and long enough for a third difference.
        self._time = min(0.02 / np.sqrt(c * self._L), h / 2)
        self._nudge = np.random.default_rng(0).choice([-1.0, 1.0], target.d) * np.sqrt(c) * self._time
        ratio = self._L / max(target.constants["m"].value, self._L / 1e4)
        self.basis = Basis(
            groups=1,
            size=len(_FEATURES),
            core=[core for _, _, core in _FEATURES.values()],
            positional=[not in_v for in_v, _, _ in _FEATURES.values()],
            missed=2e-4 * float(np.log(ratio)) ** 2,  # the most, on Gaussians, that these powers of H missed
            linearised=0.65,
            missed_per_gain=4,
            mixing=_MIXING.tolist(),
        )

    def reset(self, seeds: int) -> None:
        levels, d = len(self.ladder.levels), self._target.d
        self.totals = {
            "features": np.zeros((seeds, 2, levels, 1, len(_FEATURES))),
            "products": np.zeros((seeds, levels, len(VECTORS), len(VECTORS))),
            "states": np.zeros((seeds, 2, levels, 2, d)),
            "vectors": np.zeros((seeds, len(VECTORS), d)),
        }

    def _grad(self, x: Array) -> Array:
        return self._target.grad(x.reshape(-1, x.shape[-1])).reshape(x.shape)

    def _fill(self, base: Array, v: Array, x: Array) -> Array:
        """Write the base vectors, and give each seed's sum of z·Hz."""
        t, step, g = self._time, self._time * v, self._grad(x)
        base[V], base[Y], base[G] = v, x - self._target.mode, g
        ahead, behind = self._grad(x + step) - g, self._grad(x - step) - g
        base[HV], base[TVV] = (ahead - behind) / (2 * t), (ahead + behind) / t**2
        base[QVVV] = (self._grad(x + 2 * step) - g - 3 * ahead - behind) / t**3
        base[HG] = (self._grad(x + 1e-5 / self._L * g) - g) * (self._L / 1e-5)
        ahead, behind = self._grad(x + self._nudge) - g, self._grad(x - self._nudge) - g
        base[TZZ] = (ahead + behind) / t**2
        return np.asarray(((ahead - behind) @ self._nudge).sum(axis=1) / (2 * t**2))

    def add(self, batch: Batch, part: int) -> None:
        levels = len(self.ladder.levels)
        # (level, seed, draw and chain, coordinate)
        v, x = np.moveaxis(batch.states, 3, 2).reshape(2, levels, batch.seeds, -1, self._target.d)
        base, midway = np.empty((len(VECTORS), *x.shape[1:])), self.ladder.sides.mean(axis=0)
        flat = base.reshape(len(VECTORS), batch.seeds, -1).swapaxes(0, 1)
        for level in sorted(range(levels), key=lambda level: level != FINE):
            curvature = self._fill(base, v[level], x[level])
            if level == FINE:
                fine_gradient, potential = base[G].copy(), np.zeros(batch.seeds)
            else:  # only differences in f matter: Simpson's rule, on the short way from the fine chain
                slope = fine_gradient + 4 * self._grad((x[level] + x[FINE]) / 2) + base[G]
                potential = np.einsum("snd,snd->s", slope, x[level] - x[FINE]) / 6
            products, sums = flat @ flat.swapaxes(1, 2), base.sum(axis=2).swapaxes(0, 1)
            values = [products[:, a, b] for a, b in _INNER_PRODUCTS] + [curvature, potential]
            self.totals["features"][:, part, level, 0] += np.transpose(values)
            self.totals["products"][:, level] += products
            self.totals["states"][:, part, level] += sums[:, [V, Y]]
            self.totals["vectors"] += midway[level] * sums

    def sums(self, seed: int) -> Sums:
        features, products, states, vectors = (totals[seed] for totals in self.totals.values())
        sides = np.tensordot(self.ladder.sides, products, 1)
        # On a quadratic the higher derivatives are pure rounding, so theirs is scaled by a lower one.
        sides[:, [TVV, TZZ], [TVV, TZZ]] += _RIDGE * self.c * self._L * sides[:, HV, HV, None]
        gradients = mixed_products(_MIXING, sides[:, None])
        np.einsum("cgkiki->cgki", gradients)[...] *= 1 + _RIDGE
        return Sums(features, gradients, 0.0, states, vectors)
