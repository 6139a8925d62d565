"""Exact laws of any scheme on a centred Gaussian target, and their distances from it.

Along an eigenvector of the Hessian with eigenvalue λ, the target is N(0, S²) with S² = diag(c, 1/λ) and the
chain is the recursion of `linear_step`. Squared distances add over eigenvalues. Throughout, h is the step,
γ the friction and c the variance of the velocity. They and the eigenvalues may be from 1e-20 to 1e20.
"""

import math
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from ubusweep.errors import InputError
from ubusweep.metrics import METRICS, Array
from ubusweep.theory.checks import finite_array, spectrum, step_counts
from ubusweep.theory.distances import squared_bures_from_excess, squared_norm
from ubusweep.theory.linear_step import Dynamics, LinearStep, Matrix, adjugate, evaluate, linear_step
from ubusweep.theory.polynomials import CHUNK, EIGENVALUE, Polynomial, chunks, extended_precision


@dataclass(frozen=True)
class _StationaryLaw:
    """The solution of Σ = MΣMᵀ + Q, as polynomials in λ over a common denominator."""

    c: float
    covariance: Matrix
    denominator: Polynomial
    excess_v: Polynomial
    excess_x: Polynomial

    def excess(self, eigenvalues: Array) -> tuple[Array, Array, Array]:
        """The entries (vv, vx, xx) of S⁻¹ΣS⁻¹ - I."""
        denominator = self.denominator(eigenvalues)
        return (
            self.excess_v(eigenvalues) / denominator,
            self.covariance[0, 1](eigenvalues) / denominator * np.sqrt(eigenvalues / self.c),
            self.excess_x(eigenvalues) / denominator,
        )


@lru_cache(maxsize=256)
def _stationary_law(dynamics: Dynamics) -> _StationaryLaw:
    step = linear_step(dynamics)
    with extended_precision():
        # Σ MⁿQMⁿᵀ in closed form, from the generating function Σ sⁿMⁿ = (I - s·adj M)/det(I - sM).
        J, Q = adjugate(step.matrix), step.noise
        covariance = (Q + J @ Q @ J.T) * (1 + step.determinant) - (J @ Q + Q @ J.T) * step.trace
        denominator = step.margins[0] * step.margins[1] * step.margins[2]
        excess_v = covariance[0, 0] * (1 / dynamics.c) - denominator
        excess_x = covariance[1, 1] * EIGENVALUE - denominator
    return _StationaryLaw(float(dynamics.c), covariance, denominator, excess_v, excess_x)


def stationary_covariance(scheme: str, eigenvalues: ArrayLike, h: float, gamma: float, c: float) -> Array:
    """The covariance of (v, x) under π_h for each eigenvalue, with shape (n, 2, 2); NaN where unstable."""
    dynamics, values = Dynamics.checked(scheme, h, gamma, c), spectrum(eigenvalues)
    law = _stationary_law(dynamics)
    stable = np.all([margin(values) > 0 for margin in linear_step(dynamics).margins], axis=0)
    denominator = np.where(stable, law.denominator(values), np.nan)
    return evaluate(law.covariance, values) / denominator[:, None, None]


def exact_bias(scheme: str, eigenvalues: ArrayLike, h: float, gamma: float, c: float) -> dict[str, float]:
    """The bias W2(π_h, π*) of Definition 4 in the metrics `P` and `x`; NaN if the scheme is unstable.

    π_h is the stationary law after a complete step. The relative error is about 1e-12 however small the
    bias, and a bias that vanishes identically is 0.0. Time is linear in d, and working memory constant.
    """
    dynamics, values = Dynamics.checked(scheme, h, gamma, c), spectrum(eigenvalues)
    if not linear_step(dynamics).is_stable(values):
        return dict.fromkeys(METRICS, math.nan)
    law = _stationary_law(dynamics)
    totals = dict.fromkeys(METRICS, 0.0)
    for part in chunks(values.size):
        squares = squared_bures_from_excess(law.excess(values[part]), math.sqrt(c), values[part] ** -0.5)
        for metric in METRICS:
            totals[metric] += squares[metric].sum()
    return {metric: math.sqrt(total) for metric, total in totals.items()}


class _Powers:
    """±Mⁿ for any n at a fixed cost, from the eigenvalues trace/2 ± √discriminant of a stable M.

    The sign is left open because the target is symmetric about 0. No scheme has det M < 0.
    """

    def __init__(self, step: LinearStep, eigenvalues: Array) -> None:
        with extended_precision():
            half_trace = step.trace * Decimal("0.5")
            spread = half_trace * half_trace - step.determinant
            diagonal = step.matrix[0, 0] - half_trace
        mean, discriminant = half_trace(eigenvalues), spread(eigenvalues)
        sign = np.where(mean < 0, -1.0, 1.0)
        mean *= sign
        self.traceless = [
            sign * entry(eigenvalues) for entry in (diagonal, step.matrix[0, 1], step.matrix[1, 0])
        ]
        self.oscillates = discriminant < 0
        root = np.maximum(np.sqrt(np.abs(discriminant)), 1e-150)  # a double eigenvalue is the limit
        radius = np.where(self.oscillates, np.hypot(mean, root), mean + root)

        # 1 - radius comes from the margins, since the radius itself may round to 1.
        damping, below, above = (margin(eigenvalues) for margin in step.margins)
        nearer = np.minimum(below, above)
        gap = np.where(self.oscillates, damping / (1 + radius), 2 * nearer / (nearer + damping + 2 * root))
        self.log_radius = np.where(gap < 0.5, np.log1p(-np.minimum(gap, 0.5)), np.log(radius))
        self.angle = np.arctan2(root, mean)
        self.log_ratio = np.log1p(-np.minimum(2 * root / radius, np.nextafter(1, 0)))

    def __call__(self, steps: Array) -> tuple[Array, Array, Array, Array]:
        """The entries (vv, vx, xv, xx), each of shape (steps, eigenvalues)."""
        n = steps[:, None]
        phase, fall = n * self.angle, np.expm1(n * self.log_ratio)
        even = np.where(self.oscillates, np.cos(phase), 1 + fall / 2)
        odd = np.where(self.oscillates, np.sin(phase) / np.sin(self.angle), fall / np.expm1(self.log_ratio))
        even *= np.exp(n * self.log_radius)
        odd *= np.exp((n - 1) * self.log_radius)
        diagonal, vx, xv = (odd * entry for entry in self.traceless)
        return even + diagonal, vx, xv, even - diagonal


def distance_after(
    scheme: str,
    eigenvalues: ArrayLike,
    h: float,
    gamma: float,
    c: float,
    steps: ArrayLike,
    start: tuple[ArrayLike, ArrayLike] = (0.0, 0.0),
) -> dict[str, Array]:
    """W2 from the law after n steps to the target, the left side of (12), for each n in `steps`.

    The chain starts at the point (v0, x0), each a number or one number per eigenvalue. Each metric maps to
    an array shaped like `steps`, all NaN if the scheme is unstable. The cost does not depend on n.
    The relative error is about 1e-12, with two exceptions: up to 1e-7 in the first steps, while the chain's
    covariance is nearly singular, and 1e-15 times the phase of an oscillation that friction has not damped.
    """
    dynamics, values = Dynamics.checked(scheme, h, gamma, c), spectrum(eigenvalues)
    counts, (v0, x0) = step_counts(steps), _starting_point(start, values.size)
    if not linear_step(dynamics).is_stable(values):
        return {metric: np.full(counts.shape, np.nan) for metric in METRICS}
    totals = np.zeros((len(METRICS), counts.size))
    for part in chunks(values.size):
        totals += _squared_distances(dynamics, values[part], counts.ravel(), v0[part], x0[part])
    return dict(zip(METRICS, np.sqrt(totals).reshape(len(METRICS), *counts.shape), strict=True))


def _starting_point(start: tuple[ArrayLike, ArrayLike], d: int) -> tuple[Array, Array]:
    try:
        v0, x0 = (np.broadcast_to(finite_array("start", part), d) for part in start)
    except TypeError, ValueError:
        raise InputError(f"start must be a pair (v0, x0), each a finite number or {d} of them") from None
    return v0, x0


def _squared_distances(dynamics: Dynamics, eigenvalues: Array, steps: Array, v0: Array, x0: Array) -> Array:
    """Summed over the eigenvalues, with shape (metric, steps). The covariance at step n is Σ - MⁿΣMⁿᵀ."""
    powers = _Powers(linear_step(dynamics), eigenvalues)
    g_vv, g_vx, g_xx = _stationary_law(dynamics).excess(eigenvalues)
    sd_v, sd_x = math.sqrt(dynamics.c), eigenvalues**-0.5
    totals = np.empty((len(METRICS), steps.size))
    for part in chunks(steps.size, CHUNK // eigenvalues.size):
        vv, vx, xv, xx = powers(steps[part])
        mean_v, mean_x = vv * v0 + vx * x0, xv * v0 + xx * x0
        vx, xv = vx * (sd_x / sd_v), xv * (sd_v / sd_x)  # now S⁻¹MⁿS
        top = vv * (1 + g_vv) + vx * g_vx, vv * g_vx + vx * (1 + g_xx)
        bottom = xv * (1 + g_vv) + xx * g_vx, xv * g_vx + xx * (1 + g_xx)
        moved = steps[part, None] > 0  # a point has no spread, not even from rounding
        excess = (
            np.where(moved, g_vv - (top[0] * vv + top[1] * vx), -1),
            np.where(moved, g_vx - (top[0] * xv + top[1] * xx), 0),
            np.where(moved, g_xx - (bottom[0] * xv + bottom[1] * xx), -1),
        )
        squares = squared_bures_from_excess(excess, sd_v, sd_x)
        for row, metric in enumerate(METRICS):
            totals[row, part] = (squares[metric] + squared_norm(mean_v, mean_x, metric)).sum(axis=1)
    return totals
