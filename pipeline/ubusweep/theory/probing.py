"""Typical points of a target, and its second and third derivatives there, from gradients alone.

The number of gradients has a limit that does not depend on d, and a target always gives the same answer.
"""

import math
from collections.abc import Callable

import numpy as np

from ubusweep.errors import InputError
from ubusweep.metrics import Array
from ubusweep.targets.base import Target
from ubusweep.theory.tensors import BLOCK_ENTRIES, norm_12_3_matrix_free, unit_rows

MAX_SAMPLED_D = 2**20
# Up to this d, L1s at a point is exact. Above it, at most this many random directions stand in for a basis.
MAX_PROBES = 64
_MAX_BASIS = 1024
_SPACING = 0.01  # of differences, as a share of the target's narrowest width 1/√L
_MAX_CONDITION = 1e4  # flatter directions than this are not given the time to spread out
_HESSIAN_STEPS, _GRAM_STEPS = 40, 12
_ASCENT_STARTS, _ASCENT_STEPS, _STEPS_PER_CULL = 32, 90, 18


def affordable_vectors(d: int, least: int, most: int) -> int:
    """How many vectors of length d to work on at once."""
    return min(most, max(least, BLOCK_ENTRIES // d))


def _gradients(target: Target, x: Array) -> Array:
    rows = affordable_vectors(target.d, 1, 64)
    with np.errstate(all="ignore"):
        gradients = np.vstack([target.grad(x[start : start + rows]) for start in range(0, len(x), rows)])
    if not np.all(np.abs(gradients) < 1e100):
        raise InputError("the gradient is not finite at points sampled from the target; is L too small?")
    return gradients


def typical_points(target: Target, count: int, rng: np.random.Generator) -> Array:
    """Short critically damped BAOAB chains of unit mass from the mode, whose positions have little bias."""
    if target.d > MAX_SAMPLED_D:
        raise InputError(f"constants are sampled only up to d = {MAX_SAMPLED_D}, not {target.d}")
    m, L = target.constants["m"].value, target.constants["L"].value
    slowest = math.sqrt(max(m / L, 1 / _MAX_CONDITION))
    h, decay = 0.5 / math.sqrt(L), math.exp(-slowest)
    x, v = np.tile(target.mode, (count, 1)), rng.standard_normal((count, target.d))
    for _ in range(math.ceil(16 / slowest)):
        v -= h * _gradients(target, x)
        refreshed = decay * v + math.sqrt(1 - decay**2) * rng.standard_normal(v.shape)
        x, v = x + h / 2 * (v + refreshed), refreshed
    if np.mean(v * v) > 100:  # 1 at equilibrium
        raise InputError(f"chains with a step of 0.5/√L are unstable on the target; is L = {L:g} too small?")
    return x


def _lengths(rows: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]


def _ritz_pairs(apply: Callable[[Array], Array], start: Array, steps: int) -> tuple[Array, Array]:
    """Ascending values and the last vector from Lanczos iteration on a symmetric map of rows (1, d).

    Unlike ARPACK it has a fixed cost, and gives both ends of a spectrum that has no gaps.
    """
    steps = min(steps, start.size)
    basis, projected, vector = np.zeros((steps, start.size)), np.zeros((steps, steps)), unit_rows(start)
    for k in range(steps):
        basis[k], image = vector, apply(vector)
        span = basis[: k + 1]
        projected[k, : k + 1] = image @ span.T
        rest = image - projected[k, : k + 1] @ span
        rest -= rest @ span.T @ span
        if _lengths(rest) <= 1e-8 * _lengths(image):
            break
        vector = unit_rows(rest)
    values, vectors = np.linalg.eigh(projected[: len(span), : len(span)])
    return values, vectors[:, -1:].T @ span


class Derivatives:
    """H(x) and H'(x) at one point, applied to the rows of arrays (n, d)."""

    def __init__(self, target: Target, x: Array) -> None:
        self.target, self.x, self.d = target, x, target.d
        L = target.constants["L"].value
        self.spacing = _SPACING / math.sqrt(L)
        self.rounding = 16 * np.finfo(float).eps * (L * np.linalg.norm(x) + math.sqrt(L * self.d))

    def _change(self, centres: Array, offsets: Array) -> Array:
        return _gradients(self.target, centres + offsets) - _gradients(self.target, centres - offsets)

    def second(self, units: Array) -> Array:
        return self._change(self.x, self.spacing * units) / (2 * self.spacing)

    def third(self, u: Array, w: Array) -> Array:
        along, across = self.spacing * unit_rows(u), self.spacing * unit_rows(w)
        change = self._change(self.x + along, across) - self._change(self.x - along, across)
        # Otherwise a Gaussian's rounding errors would seem to be a third derivative that grows as √d.
        significant = _lengths(change) > self.rounding
        return change * (significant * _lengths(u) * _lengths(w) / (2 * self.spacing) ** 2)

    def curvatures(self) -> Array:
        start = np.random.default_rng(2).standard_normal((1, self.d))
        return _ritz_pairs(self.second, start, _HESSIAN_STEPS)[0]

    def norm_1_2_3(self) -> float:
        """Maximise over each of the three vectors in turn. H' is symmetric, so they can share one formula."""
        starts = affordable_vectors(self.d, 1, _ASCENT_STARTS)
        u, w = map(unit_rows, np.random.default_rng(3).standard_normal((2, starts, self.d)))
        for step in range(1, _ASCENT_STEPS + 1):
            image = self.third(u, w)
            u, w = w, unit_rows(image)
            if step % _STEPS_PER_CULL == 0:  # there are many local maxima: go on with the better half
                best = np.argsort(-_lengths(image).ravel())[: -(-len(image) // 2)]
                u, w = u[best], w[best]
        return float(_lengths(image).max())

    def norm_12_3(self) -> float:
        """The largest ‖H'[y]‖_F over unit y. Its square is the mean of ‖H'[z, y]‖² over random signs z."""
        if self.d <= MAX_PROBES:
            return norm_12_3_matrix_free(self.third, self.d, tolerance=1e-2)
        rng = np.random.default_rng(4)
        search, fresh = rng.choice((-1.0, 1.0), (2, affordable_vectors(self.d, 4, MAX_PROBES), self.d))

        def gram(y: Array) -> Array:
            return self.third(search, self.third(search, y)).mean(axis=0, keepdims=True)

        _, y = _ritz_pairs(gram, rng.standard_normal((1, self.d)), _GRAM_STEPS)
        # The search fits y to its own probes, so it is measured with a basis, or else with fresh ones.
        if self.d <= _MAX_BASIS:
            return float(np.linalg.norm(self.third(np.eye(self.d), y)))
        return math.sqrt(np.mean(_lengths(self.third(fresh, y)) ** 2))
