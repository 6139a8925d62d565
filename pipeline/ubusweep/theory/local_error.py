"""The local error of Assumption 9, exactly, for any scheme on a Gaussian target."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import partial

import numpy as np
from numpy.polynomial.chebyshev import chebfit, chebpts1, chebvander
from numpy.typing import ArrayLike

from ubusweep.errors import InputError
from ubusweep.metrics import METRICS, Array
from ubusweep.theory.checks import spectrum
from ubusweep.theory.linear_step import (
    EXACT_WEIGHTS,
    IDENTITY,
    ZERO,
    Dynamics,
    Flow,
    Matrix,
    adjugate,
    compose,
    determinant,
    exactly,
    flows,
)
from ubusweep.theory.polynomials import CHUNK, chunks, extended_precision

MAX_PHASE = 100.0
"""The limit on h√(cλ). Up to it the last of `DEGREES` resolves the oscillation of the exact flow."""
DEGREES = (8, 16, 32, 64, 128, 256)


@dataclass(frozen=True)
class LocalError:
    """The L² norms of the two parts of the one-step error, which (11) bounds."""

    alpha: float
    beta: float


def exact_local_error(
    eigenvalues: ArrayLike, h: float, gamma: float, c: float, scheme: str = "ubu"
) -> dict[str, LocalError]:
    """‖α_h‖ and ‖β_h‖ of Assumption 9 in the metrics `P` and `x`, for a Gaussian with these eigenvalues.

    The exact dynamics and one step h of the scheme start from the same draw of the target and follow the
    same Brownian path, of which the j-th of k noisy flows takes the j-th of k equal stretches (O takes its
    plain increment, scaled). β is the mean of their difference given the start, and α is the rest. γ is the
    friction and c the variance of the velocity. It holds for unstable steps too, up to h√(cλ) = 100.
    """
    dynamics, values = Dynamics.checked(scheme, h, gamma, c), spectrum(eigenvalues)
    phase = h * math.sqrt(c * values.max())
    if phase > MAX_PHASE:
        raise InputError(f"h·√(cλ) = {phase:g} is above the limit of {MAX_PHASE:g} for the exact local error")
    with extended_precision():
        totals = _sum_over_spectrum(partial(_squared_errors, dynamics, flows(dynamics)), values)
    norms = np.sqrt(totals).reshape(len(METRICS), 2).tolist()
    return {metric: LocalError(*pair) for metric, pair in zip(METRICS, norms, strict=True)}


def _sum_over_spectrum(function: Callable[[float], Array], eigenvalues: Array) -> Array:
    """Σ function(λ) for an entire function, from a Chebyshev interpolant once that is cheaper."""
    low, high = eigenvalues.min(), eigenvalues.max()
    if low == high:
        return eigenvalues.size * function(low)
    middle, radius = (high + low) / 2, (high - low) / 2
    for degree in DEGREES:
        if eigenvalues.size <= 2 * degree:
            return np.sum([function(value) for value in eigenvalues], axis=0)
        nodes = chebpts1(degree + 1)
        series = chebfit(nodes, np.array([function(middle + radius * node) for node in nodes]), degree)
        if np.all(np.abs(series[-2:]) <= 1e-13 * np.abs(series).sum(axis=0)):
            break
    moments = np.zeros(degree + 1)
    for part in chunks(eigenvalues.size, 8 * CHUNK // degree):
        moments += chebvander((eigenvalues[part] - middle) / radius, degree).sum(axis=0)
    return moments @ series


def _squared_errors(dynamics: Dynamics, sequence: list[Flow], value: float) -> Array:
    """‖α‖² and ‖β‖² in each metric in turn, for one eigenvalue."""
    eigenvalue, gamma, c = exactly(value), dynamics.gamma, dynamics.c
    generator = np.array([[-gamma, -c * eigenvalue], [1, 0]])
    noisy = next(flow for flow in sequence if flow.letter in "ueo")
    stretch = _exponential(generator * noisy.time)
    shared = _shared_noise(dynamics, noisy, generator, stretch)

    # `cross` is the covariance of the exact solution's noise with the scheme's.
    exact, cross = IDENTITY, ZERO
    for flow in sequence:
        cross = cross @ flow.matrix(eigenvalue).T
        if flow.letter == noisy.letter:
            exact, cross = stretch @ exact, stretch @ cross + shared
    matrix, noise = compose(sequence, eigenvalue)
    target = np.array([[c, 0], [0, 1 / eigenvalue]])
    exact_noise = target - exact @ target @ exact.T
    moments = exact_noise + noise - cross - cross.T, (exact - matrix) @ target @ (exact - matrix).T
    return np.array(
        [float((EXACT_WEIGHTS[metric] * moment).sum()) for metric in METRICS for moment in moments]
    )


def _shared_noise(dynamics: Dynamics, flow: Flow, generator: Matrix, stretch: Matrix) -> Matrix:
    """The covariance over one stretch of the exact noise with the flow's (Zv, Zx).

    Noise that entered a time s ago has become exp(As)e_v, with A the generator, and in the flow exp(-γs)
    of Zv and (1 - exp(-γs))/γ of Zx. The O flow weighs all of it alike.
    """

    def integral(rate: Matrix, end: Matrix) -> Matrix:
        """∫ exp(rate·s) e_v ds over the stretch, at whose end the exponential is `end`."""
        return adjugate(rate) @ (end - IDENTITY)[:, 0] / determinant(rate)

    gamma = dynamics.gamma
    plain, decay = integral(generator, stretch), flow.free[0, 0]
    with_v = integral(generator - IDENTITY * gamma, stretch * decay)
    with_x = (plain - with_v) / gamma
    if flow.letter == "o":
        with_v, with_x = plain * ((1 - decay**2) / (2 * gamma * flow.time)).sqrt(), 0 * plain
    return np.stack([with_v, with_x], axis=1) * (2 * gamma * dynamics.c)


def _exponential(matrix: Matrix) -> Matrix:
    """By scaling and squaring. Forty terms at a norm of 2⁻³² give over 400 digits."""
    halvings = max(0, 32 + math.ceil(math.log2(np.abs(matrix).sum())))
    small, result = matrix / Decimal(2) ** halvings, IDENTITY
    for order in range(40, 0, -1):
        result = IDENTITY + small @ result / order
    for _ in range(halvings):
        result = result @ result
    return result
