"""Features for any target, from its gradient alone. A state costs eight gradients, and O(d) besides.

Here y = x - mode, g = ∇f, H is its derivative, and z is a fixed velocity whose coordinates are ±√c. The last
features are f a short flight away, which see a sharp bend that derivatives at x pass by.
"""

import math
from typing import Any

import numpy as np

from ubusweep.estimators.batch import Batch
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
    V,
    Y,
    new_probe,
    sum_base,
)
from ubusweep.kernels.blas import dgemm_address
from ubusweep.kernels.moves import Moves, fill_points
from ubusweep.metrics import Array
from ubusweep.targets import Target

# The first features are the inner products of these base vectors, and the rest are values of f.
_LEFT, _RIGHT = [V, V, Y, V, G, V], [V, Y, Y, G, G, HV]
_CORE = len(_LEFT) + 1
_STATE = slice(VELOCITY, None, -1)  # a probe's first rows, reversed into the usual order (v, x)
_OF_POTENTIALS = slice(AT_AHEAD, AT_X + 1)  # the slopes of those values of f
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


def _along(probe: Array, way: Array) -> Array:
    """The inner products of the potentials' slopes with a way in x and v, as (seed, slope, x or v)."""
    left, right = (rows.reshape(*rows.shape[:2], -1) for rows in (probe[_OF_POTENTIALS], way))
    return np.asarray(left.swapaxes(0, 1) @ right.transpose(1, 2, 0))


def _way_and_ends(one: Array, other: Array) -> tuple[Array, Array]:
    """The way from the other probe to the one, and the sum of their slopes along it."""
    way = one[:SIDEWAYS] - other[:SIDEWAYS]
    return way, _along(one, way) + _along(other, way)


class GeneralFeatures(Features):
    def __init__(self, target: Target, ladder: Ladder, c: float, h: float) -> None:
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
        self._probes: dict[str, Array] = {}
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
            "states": np.zeros((2, levels, seeds, 2, d)),
            "vectors": np.zeros((seeds, len(VECTORS), d)),
        }

    def _probe(self, role: str, states: Array, points: int) -> Array:
        """The slopes at the first so many points around states (v or x, seed, ..., coordinate).

        Each role keeps its array, since the pages of a new one would take longer than the work.
        """
        shape = states.shape[1], math.prod(states.shape[2:-1]), states.shape[-1]
        if (probe := self._probes.get(role)) is None or probe.shape[1:] != shape:
            probe = self._probes[role] = new_probe(shape)
            probe[SIDEWAYS], probe[MODE] = self._aside, self._target.mode
        probe[_STATE].reshape(states.shape)[...] = states
        rows = probe.reshape(len(probe), -1, shape[-1])
        self._target.grad_around(rows[:MODE], self._moves.part(0, points), rows[AT_AHEAD:][:points])
        return probe

    def _add_level(self, states: Array, part: int, level: int) -> Array:
        """Add everything but the potentials, and give the probe."""
        probe = self._probe("fine" if level == FINE else "other", states, len(self._moves.along))
        rows = probe.reshape(len(probe), -1, self._target.d)
        fill_points(rows, self._nudge, rows[AT_NUDGED:])
        self._target.replace_by_grad(rows[AT_NUDGED])
        steps = self._instant, self._nudge.distance[0]
        sums = self.totals["vectors"], self.totals["states"][part, level]
        products = sum_base(probe, steps, dgemm_address(), self._midway[level], *sums)
        self.totals["products"][:, level] += products
        self.totals["features"][:, part, level, 0, : len(_LEFT)] += products[:, _LEFT, _RIGHT]
        return probe

    def _potential_changes(self, one: Array, other: Array, checked: Any) -> Array:
        """Only differences in f matter, on the short way between two coupled states: (seed, potential).

        The trapezoid rule is nearly exact, so Simpson's correction to it is taken at the `checked` samples
        only, and scaled up.
        """
        way, ends = _way_and_ends(one, other)
        changes = ends / 2
        if len(checked):
            if len(checked) < way.shape[2]:
                one, other = (
                    np.take(probe[: _OF_POTENTIALS.stop], checked, axis=2) for probe in (one, other)
                )
                way, ends = _way_and_ends(one, other)
            points = _OF_POTENTIALS.stop - _OF_POTENTIALS.start
            middle = self._probe("middle", (one[_STATE] + other[_STATE]) / 2, points)
            changes += (2 * _along(middle, way) - ends) * self._every / 3
        ahead, behind, left, right, here = changes[..., POSITION].T
        flown = self._flight * changes[..., VELOCITY].T
        return np.transpose([here, ahead + flown[0], behind - flown[1], left + right])

    def add(self, batch: Batch, part: int) -> None:
        states = batch.states.transpose(1, 0, 3, 2, 4, 5)  # (level, v or x, seed, draw, chain, coordinate)
        numbers = np.repeat(np.arange(batch.first, batch.first + batch.size), batch.chains)
        checked = np.flatnonzero(numbers % self._every == self._every // 2)
        fine = self._add_level(states[FINE], part, FINE)
        for level in range(len(states)):
            if level != FINE:
                changes = self._potential_changes(self._add_level(states[level], part, level), fine, checked)
                self.totals["features"][:, part, level, 0, len(_LEFT) :] += changes

    def sums(self, seed: int) -> Sums:
        self._probes.clear()  # the records need the room
        features, products, vectors = (
            self.totals[name][seed] for name in ("features", "products", "vectors")
        )
        gradients = mixed_products(self._mixing, np.tensordot(self.ladder.sides, products, 1)[:, None])
        np.einsum("cgkiki->cgki", gradients)[...] *= 1 + _RIDGE
        return Sums(features, gradients, 0.0, self.totals["states"][:, :, seed], vectors)
