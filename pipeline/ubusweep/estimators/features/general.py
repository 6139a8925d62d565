"""Features for any target, from its gradient alone. A state costs eight gradients, and O(d) besides.

Here y = x - mode, g = ∇f, H is its derivative, and z is a fixed velocity whose coordinates are ±√c. The last
features are f a short flight away, which see a sharp bend that derivatives at x pass by.

Where coupled states stay close, a draw needs only their centre: a feature's change is its gradient there,
along the way between them. A few exact draws measure what that misses.
"""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from ubusweep.estimators.batch import Batch, part_boundaries
from ubusweep.estimators.features.base import Basis, Features, Sums, mixed_products
from ubusweep.estimators.ladder import FINE, Ladder
from ubusweep.kernels.base_vectors import (
    AHEAD,
    ASIDE,
    AT_AHEAD,
    AT_NUDGED,
    AT_X,
    BEHIND,
    HG,
    HV,
    MODE,
    POSITION,
    SIDEWAYS,
    TVV,
    VECTORS,
    VELOCITY,
    G,
    ProbeRoom,
    V,
    Y,
    sum_base,
)
from ubusweep.kernels.blas import dgemm_address
from ubusweep.kernels.moves import Moves, fill_points
from ubusweep.metrics import Array
from ubusweep.schemes import Scheme
from ubusweep.targets import Target

# The first features are the inner products of these base vectors, and the rest are values of f.
_LEFT, _RIGHT = [V, V, Y, V, G, V], [V, Y, Y, G, G, HV]
_CORE = len(_LEFT) + 1
_STATE = slice(VELOCITY, None, -1)  # a probe's first rows, reversed into the usual order (v, x)
_OF_POTENTIALS = slice(AT_AHEAD, AT_X + 1)  # the slopes of those values of f
# A share of G's diagonal added to it, so that a combination which nearly vanishes cannot magnify errors.
_RIDGE = 1e-6
_EXACT_EVERY = 32  # draws
_MAX_CORRECTION = 0.1  # to G, relative to it; on smooth targets it is about 0.001
_NO_WAYS = np.zeros((0, 0))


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


def _along(probe: Array, way: Array) -> Array:
    """The inner products of the potentials' slopes with a way in x and v, as (seed, slope, x or v)."""
    left, right = (rows.reshape(*rows.shape[:2], -1) for rows in (probe[_OF_POTENTIALS], way))
    return np.asarray(left.swapaxes(0, 1) @ right.transpose(1, 2, 0))


def _at(states: Array, chosen: Any) -> Array:
    """The chosen draws of (..., draw, chain, coordinate), with no copy if that is all of them."""
    return states if chosen.all() else states.compress(chosen, axis=-3)


def _stay_close(scheme: Scheme, m: float, L: float, h: float, gamma: float, c: float) -> bool:
    """Whether a sample of exact draws will do. Elsewhere its errors are large or have heavy tails.

    The gaps between coupled states must be of order h², well above rounding, and never let grow: with
    γ > √(cL), the dynamics contract on every strongly convex f.
    """
    rate = math.sqrt(c * L)
    return scheme.name in ("ubu", "bub") and m > 0 and gamma >= 1.5 * rate and 0.05 <= h * rate <= 0.55


def _relative_size(change: Array, gram: Array) -> float:
    """The Frobenius norm of the change, in a basis of features where the Gram matrix is the identity."""
    change, gram = np.einsum("ckili->ckl", [change, gram])
    relative = np.linalg.solve(gram + np.finfo(float).tiny * np.eye(len(gram)), change)
    return math.sqrt(abs(np.trace(relative @ relative)))


class GeneralFeatures(Features):
    def __init__(self, target: Target, ladder: Ladder, h: float, gamma: float, c: float) -> None:
        super().__init__(ladder, c)
        self._target, self._L = target, target.constants["L"].value
        self._flight = 0.5 / np.sqrt(c * self._L)
        self._instant = min(self._flight / 50, h / 2)  # short enough to resolve whatever the step can
        self._aside = np.random.default_rng(0).choice([-1.0, 1.0], target.d) * np.sqrt(c) * self._flight
        self._moves = Moves(  # in the order of a probe's slopes
            np.array([VELOCITY, VELOCITY, SIDEWAYS, SIDEWAYS, POSITION, VELOCITY, VELOCITY]),
            np.array([self._flight, -self._flight, 1, -1, 0, self._instant, -self._instant]),
        )
        self._nudge = Moves(np.array([AT_X]), np.array([1e-5 / self._L]))
        self._midway = ladder.sides.mean(axis=0)
        self._others = [level for level in range(len(ladder.levels)) if level != FINE]
        self._rooms: dict[str, ProbeRoom] = defaultdict(ProbeRoom)
        m = target.constants["m"].value
        self._every = _EXACT_EVERY if _stay_close(ladder.scheme, m, self._L, h, gamma, c) else 1
        self._mixing = mixing = _mixing(self._flight)
        ratio = self._L / max(m, self._L / 1e4)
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

    def reset(self, seeds: int, draws: int) -> None:
        levels, d, early = len(self.ladder.levels), self._target.d, part_boundaries(draws)[0]
        self._parts = range(early), range(early, draws)
        self.totals = {
            "features": np.zeros((seeds, 2, levels, 1, self.basis.size)),
            "products": np.zeros((seeds, levels, len(VECTORS), len(VECTORS))),
            "states": np.zeros((2, levels, 2, seeds, d)),
            "vectors": np.zeros((seeds, len(VECTORS), d)),  # beyond those at any centres
        }
        if self._every > 1:
            self.totals["centre_products"] = np.zeros((seeds, len(VECTORS), len(VECTORS)))
            self.totals["centre_vectors"] = np.zeros((seeds, len(VECTORS), d))

    def _probe(self, role: str, states: Array, points: int) -> Array:
        """The slopes at the first so many points around states (v or x, seed, ..., coordinate)."""
        shape = states.shape[1], math.prod(states.shape[2:-1]), states.shape[-1]
        probe = self._rooms[role].probe(shape)
        probe[_STATE].reshape(states.shape)[...] = states
        probe[SIDEWAYS], probe[MODE] = self._aside, self._target.mode
        rows = probe.reshape(len(probe), -1, shape[-1])
        self._target.grad_around(rows[:MODE], self._moves.part(0, points), rows[AT_AHEAD:][:points])
        return probe

    def _add_vectors(self, role: str, states: Array, weight: float, to: Array, ways: Array = _NO_WAYS) -> Any:
        """Add up the base vectors at those states, and give the probe and its inner products."""
        probe = self._probe(role, states, len(self._moves.along))
        rows = probe.reshape(len(probe), -1, self._target.d)
        fill_points(rows, self._nudge, rows[AT_NUDGED:])
        self._target.replace_by_grad(rows[AT_NUDGED])
        steps = self._instant, self._nudge.distance[0]
        return probe, sum_base(probe, steps, dgemm_address(), weight, to, ways)

    def _potential_changes(self, one: Array, other: Array) -> Array:
        """Only differences in f matter: (seed, potential), by Simpson's rule between two coupled states."""
        points = _OF_POTENTIALS.stop - _OF_POTENTIALS.start
        middle = self._probe("middle", (one[_STATE] + other[_STATE]) / 2, points)
        way = one[:SIDEWAYS] - other[:SIDEWAYS]
        changes = (_along(one, way) + 4 * _along(middle, way) + _along(other, way)) / 6
        ahead, behind, left, right, here = changes[..., POSITION].T
        flown = self._flight * changes[..., VELOCITY].T
        return np.transpose([here, ahead + flown[0], behind - flown[1], left + right])

    def _add_exact(self, states: Array, part: int, weight: float) -> None:
        vectors = self.totals["vectors"]
        fine, at_fine = self._add_vectors("fine", states[FINE], weight * self._midway[FINE], vectors)
        self.totals["products"][:, FINE] += weight * at_fine
        for level in self._others:
            probe, products = self._add_vectors("other", states[level], weight * self._midway[level], vectors)
            self.totals["products"][:, level] += weight * products
            changes = (products - at_fine)[:, _LEFT, _RIGHT], self._potential_changes(probe, fine)
            self.totals["features"][:, part, level, 0] += weight * np.hstack(changes)

    def _add_centres(self, ways: Array, fine: Array, part: int, weight: float) -> None:
        """As if every level had the features' gradients of the centre."""
        centre = fine + np.tensordot(self._midway[self._others], ways, 1)
        total = self.totals["centre_vectors"]
        vectors = total if weight == 1 else np.zeros_like(total)
        products = self._add_vectors("other", centre, 1.0, vectors, ways.reshape(2 * len(ways), -1))[1]
        if weight != 1:
            total += vectors
            self.totals["vectors"] += np.multiply(vectors, weight - 1, out=vectors)
        own, along = np.split(products, [len(VECTORS)], axis=1)
        self.totals["centre_products"] += own
        self.totals["products"] += weight * own[:, None]
        changes = along.reshape(len(along), len(ways), -1) @ self._mixing.reshape(self.basis.size, -1).T
        self.totals["features"][:, part, self._others, 0] += weight * changes

    def _add_first_order(self, states: Array, part: int, weights: Array) -> None:
        """The linear terms, and the other features from centres, with a weight for each draw."""
        ways = np.empty((len(self._others), *states.shape[1:]))
        for way, level in zip(ways, self._others, strict=True):
            np.subtract(states[level], states[FINE], out=way)
            self.totals["states"][part, level] += way.sum(axis=(2, 3))
        if self._every > 1:
            for weight in np.unique(weights):
                chosen = weights == weight
                self._add_centres(_at(ways, chosen), _at(states[FINE], chosen), part, weight)

    def add(self, batch: Batch, part: int) -> None:
        """An exact draw's difference from its centre counts for all those that it stands for in its part."""
        states = batch.states.transpose(1, 0, 3, 2, 4, 5)  # (level, v or x, seed, draw, chain, coordinate)
        draws = self._parts[part]
        scale = len(draws) / len(draws[:: self._every])
        exact = (np.arange(batch.size) + batch.first - draws.start) % self._every == 0
        self._add_first_order(states, part, 1 - scale * exact)
        if exact.any():
            self._add_exact(_at(states, exact), part, scale)

    def _grams(self, products: Array) -> Array:
        grams = mixed_products(self._mixing, products)
        np.einsum("...kiki->...ki", grams)[...] *= 1 + _RIDGE
        return grams

    def sums(self, seed: int) -> Sums:
        self._rooms.clear()  # the records need the room
        features, products, vectors = (
            self.totals[name][seed] for name in ("features", "products", "vectors")
        )
        grams = self._grams(np.tensordot(self.ladder.sides, products, 1))
        if self._every > 1:
            centre, at_centres = (
                self._grams(self.totals["centre_products"][seed]),
                self.totals["centre_vectors"][seed],
            )
            correction = grams.mean(axis=0) - centre
            # A kink that only the exact draws meet, or miss, must not make the midway G indefinite.
            if _relative_size(correction, centre) > _MAX_CORRECTION:
                grams, vectors = grams - correction, at_centres
            else:
                vectors = vectors + at_centres
        return Sums(features, grams[:, None], 0.0, self.totals["states"][:, :, :, seed], vectors)
