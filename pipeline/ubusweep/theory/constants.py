"""The constants of Assumptions 1, 2 and 6 for any target, and their growth with d.

A sampled constant is the most extreme value found at a few typical points, from differences of gradients.
So it understates the assumption's, which is a supremum over all x. The number of gradients has a limit that
does not depend on d, and the same target always gives the same answer.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from ubusweep.errors import InputError
from ubusweep.metrics import Array
from ubusweep.targets.base import Constant, Target
from ubusweep.theory.checks import require_positive
from ubusweep.theory.tensors import BLOCK_ENTRIES, norm_12_3_matrix_free

NAMES = ("m", "L", "L1", "L1s")
MAX_SAMPLED_D = 2**20
# Up to this d, L1s at a point is exact. Above it, at most this many random directions stand in for a basis.
MAX_PROBES = 64
_MAX_BASIS = 1024
_SPACING = 0.01  # of differences, as a share of the target's narrowest width 1/√L
_MAX_CONDITION = 1e4  # flatter directions than this are not given the time to spread out
_HESSIAN_STEPS, _GRAM_STEPS = 40, 12
_ASCENT_STARTS, _ASCENT_STEPS, _STEPS_PER_CULL = 32, 90, 18
_VELOCITIES_PER_POINT = 8


@dataclass(frozen=True)
class Estimate:
    value: float
    standard_error: float


@dataclass(frozen=True)
class Growth:
    """A fit of values ∝ d^exponent with its 95% interval. They are NaN unless all values are positive."""

    exponent: float
    low: float
    high: float
    values: tuple[float, ...]


def target_constants(target: Target, sampled: Mapping[str, Constant] | None = None) -> dict[str, Constant]:
    """m, L, L1 and L1s: proved or stated where the target has them so, and otherwise sampled.

    Where the target's own value is a sampled one, it is widened to hold what is found here. `sampled` saves
    the sampling, for a caller that already has the result of `sampled_constants`.
    """
    known = dict(target.constants)
    if "L1s" in known and known["L1s"].basis == "proved":
        known.setdefault("L1", known["L1s"])  # the {1}{2}{3} norm is the smaller
    wanted = [name for name in NAMES if name not in known or known[name].basis == "sampled"]
    found = sampled or (_sample(target, wanted) if wanted else {})
    for name in wanted:
        known[name] = (min if name == "m" else max)(found[name], known.get(name, found[name]))
    return {name: known[name] for name in NAMES}


def sampled_constants(target: Target) -> dict[str, Constant]:
    """m, L, L1 and L1s as found at typical points, whatever is known of them."""
    return _sample(target, NAMES)


def third_derivative_moment(target: Target, c: float) -> Estimate:
    """E‖H'(x)[v, v]‖² for typical x and v ~ N(0, cI): the left side of (7), which Lemma 7 bounds."""
    require_positive(c=c)
    rng, means = np.random.default_rng(1), []
    for x in _typical_points(target, _affordable(target.d, 8, 64), rng):
        velocities = rng.standard_normal((_VELOCITIES_PER_POINT, target.d))
        images = _Derivatives(target, x).third(velocities, velocities)
        means.append(c * c * np.sum(images**2) / len(images))
    return Estimate(float(np.mean(means)), float(np.std(means, ddof=1) / math.sqrt(len(means))))


def constant_growth(family: Sequence[Target], c: float | None = None) -> dict[str, Growth]:
    """How the sampled constants, and `third_derivative_moment` as "moment", grow over one family's members.

    Assumption 6 gives a bias of order √d only if L1s has exponent 0. By default c = 1/L.
    """
    dimensions = [target.d for target in family]
    _require_range(dimensions)
    moments = [third_derivative_moment(t, 1 / t.constants["L"].value if c is None else c) for t in family]
    constants = [sampled_constants(target) for target in family]
    series = {name: [found[name].value for found in constants] for name in NAMES}
    series["moment"] = [moment.value for moment in moments]
    return {name: power_law(dimensions, values) for name, values in series.items()}


def power_law(dimensions: Sequence[int], values: Sequence[float]) -> Growth:
    """The least-squares line through the logarithms, for at least three different values of d."""
    _require_range(dimensions)
    if min(values) <= 0:
        return Growth(math.nan, math.nan, math.nan, tuple(values))
    (slope, _), covariance = np.polyfit(np.log(dimensions), np.log(values), 1, cov=True)
    margin = stdtrit(len(values) - 2, 0.975) * math.sqrt(covariance[0, 0])
    return Growth(float(slope), float(slope - margin), float(slope + margin), tuple(values))


def _require_range(dimensions: Sequence[int]) -> None:
    if len(dimensions) < 3 or len(set(dimensions)) < len(dimensions):
        raise InputError(f"growth with d needs at least three values of d, all different, not {dimensions}")


def _affordable(d: int, least: int, most: int) -> int:
    """How many vectors to work on."""
    return min(most, max(least, BLOCK_ENTRIES // d))


def _sample(target: Target, names: Collection[str]) -> dict[str, Constant]:
    points = _typical_points(target, _affordable(target.d, 1, 8), np.random.default_rng(0))
    derivatives = [_Derivatives(target, x) for x in points]
    values = {}
    if "m" in names or "L" in names:
        curvatures = np.concatenate([at.curvatures() for at in derivatives])
        values["m"], values["L"] = curvatures.min(), curvatures.max()
    if "L1" in names or "L1s" in names:
        values["L1"] = max(at.norm_1_2_3() for at in derivatives)
    if "L1s" in names:  # each is found from below, and L1s ≥ L1
        values["L1s"] = max(values["L1"], *(at.norm_12_3() for at in derivatives))
    return {name: Constant(float(values[name]), "sampled") for name in names}


def _gradients(target: Target, x: Array) -> Array:
    rows = _affordable(target.d, 1, 64)
    with np.errstate(all="ignore"):
        gradients = np.vstack([target.grad(x[start : start + rows]) for start in range(0, len(x), rows)])
    if not np.all(np.abs(gradients) < 1e100):
        raise InputError("the gradient is not finite at points sampled from the target; is L too small?")
    return gradients


def _typical_points(target: Target, count: int, rng: np.random.Generator) -> Array:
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


def _unit(rows: Array) -> Array:
    return rows / np.maximum(_lengths(rows), np.finfo(float).tiny)


def _ritz_pairs(apply: Callable[[Array], Array], start: Array, steps: int) -> tuple[Array, Array]:
    """Ascending values and the last vector from Lanczos iteration on a symmetric map of rows (1, d).

    Unlike ARPACK it has a fixed cost, and gives both ends of a spectrum that has no gaps.
    """
    steps = min(steps, start.size)
    basis, projected, vector = np.zeros((steps, start.size)), np.zeros((steps, steps)), _unit(start)
    for k in range(steps):
        basis[k], image = vector, apply(vector)
        span = basis[: k + 1]
        projected[k, : k + 1] = image @ span.T
        rest = image - projected[k, : k + 1] @ span
        rest -= rest @ span.T @ span
        if _lengths(rest) <= 1e-8 * _lengths(image):
            break
        vector = _unit(rest)
    values, vectors = np.linalg.eigh(projected[: len(span), : len(span)])
    return values, vectors[:, -1:].T @ span


class _Derivatives:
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
        along, across = self.spacing * _unit(u), self.spacing * _unit(w)
        change = self._change(self.x + along, across) - self._change(self.x - along, across)
        # Otherwise a Gaussian's rounding errors would seem to be a third derivative that grows as √d.
        significant = _lengths(change) > self.rounding
        return change * (significant * _lengths(u) * _lengths(w) / (2 * self.spacing) ** 2)

    def curvatures(self) -> Array:
        start = np.random.default_rng(2).standard_normal((1, self.d))
        return _ritz_pairs(self.second, start, _HESSIAN_STEPS)[0]

    def norm_1_2_3(self) -> float:
        """Maximise over each of the three vectors in turn. H' is symmetric, so they can share one formula."""
        starts = _affordable(self.d, 1, _ASCENT_STARTS)
        u, w = map(_unit, np.random.default_rng(3).standard_normal((2, starts, self.d)))
        for step in range(1, _ASCENT_STEPS + 1):
            image = self.third(u, w)
            u, w = w, _unit(image)
            if step % _STEPS_PER_CULL == 0:  # there are many local maxima: go on with the better half
                best = np.argsort(-_lengths(image).ravel())[: -(-len(image) // 2)]
                u, w = u[best], w[best]
        return float(_lengths(image).max())

    def norm_12_3(self) -> float:
        """The largest ‖H'[y]‖_F over unit y. Its square is the mean of ‖H'[z, y]‖² over random signs z."""
        if self.d <= MAX_PROBES:
            return norm_12_3_matrix_free(self.third, self.d, tolerance=1e-2)
        rng = np.random.default_rng(4)
        search, fresh = rng.choice((-1.0, 1.0), (2, _affordable(self.d, 4, MAX_PROBES), self.d))

        def gram(y: Array) -> Array:
            return self.third(search, self.third(search, y)).mean(axis=0, keepdims=True)

        _, y = _ritz_pairs(gram, rng.standard_normal((1, self.d)), _GRAM_STEPS)
        # The search fits y to its own probes, so it is measured with a basis, or else with fresh ones.
        if self.d <= _MAX_BASIS:
            return float(np.linalg.norm(self.third(np.eye(self.d), y)))
        return math.sqrt(np.mean(_lengths(self.third(fresh, y)) ** 2))
