"""One step of any scheme along an eigenvector of the Hessian: ξ → Mξ + noise, with ξ = (v, x).

The flows are the textbook formulas of `ubusweep.schemes`, in enough digits that their cancellation does no
harm. Nothing here is shared with the kernels, so each checks the other.
"""

from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ubusweep.errors import LARGEST
from ubusweep.metrics import WEIGHTS, Array
from ubusweep.schemes import Scheme, parse_scheme
from ubusweep.theory.checks import require_positive, spectrum
from ubusweep.theory.polynomials import EIGENVALUE, Polynomial, chunks, extended_precision

Matrix = NDArray[Any]
"""2×2, with `Decimal` or `Polynomial` entries."""

IDENTITY: Matrix = np.array([[1, 0], [0, 1]], dtype=object)
ZERO: Matrix = 0 * IDENTITY
EXACT_WEIGHTS: dict[str, Matrix] = {
    metric: np.vectorize(Decimal)(weight) for metric, weight in WEIGHTS.items()
}


@dataclass(frozen=True)
class Dynamics:
    """A scheme with its step h, friction γ and velocity variance c."""

    scheme: Scheme
    h: Decimal
    gamma: Decimal
    c: Decimal

    @classmethod
    def checked(cls, scheme: str, h: float, gamma: float, c: float) -> Dynamics:
        require_positive(h=h, gamma=gamma, c=c)
        return cls(parse_scheme(scheme), exactly(h), exactly(gamma), exactly(c))


@dataclass(frozen=True)
class Flow:
    """ξ → (free + λ·force)ξ + Z over a time t, where Z has covariance `noise`."""

    letter: str
    time: Decimal
    free: Matrix
    force: Matrix
    noise: Matrix

    def matrix(self, eigenvalue: Decimal | Polynomial) -> Matrix:
        return self.free + self.force * eigenvalue


@dataclass(frozen=True)
class LinearStep:
    """The matrix M and noise covariance Q of a whole step, as polynomials in the eigenvalue."""

    matrix: Matrix
    noise: Matrix
    trace: Polynomial
    determinant: Polynomial
    margins: tuple[Polynomial, Polynomial, Polynomial]
    """1 - det, 1 + det - trace and 1 + det + trace: all positive exactly when the spectral radius is
    below 1 (Jury's criterion)."""

    def is_stable(self, eigenvalues: Array) -> bool:
        parts = (eigenvalues[part] for part in chunks(eigenvalues.size))
        return all(np.all(margin(part) > 0) for part in parts for margin in self.margins)


def exactly(number: float) -> Decimal:
    return Decimal(float(number))


def flows(dynamics: Dynamics) -> list[Flow]:
    """The flows of one step in the order applied. Call it in `extended_precision`."""
    by_letter = {
        letter: _flow(letter, dynamics.h / share.denominator, dynamics.gamma, dynamics.c)
        for letter, share in dict(dynamics.scheme.flows).items()
    }
    return [by_letter[letter] for letter, _ in dynamics.scheme.flows]


def _flow(letter: str, t: Decimal, gamma: Decimal, c: Decimal) -> Flow:
    if letter == "a":
        return Flow(letter, t, np.array([[1, 0], [t, 1]]), ZERO, ZERO)
    if letter == "b":
        return Flow(letter, t, IDENTITY, np.array([[0, -t * c], [0, 0]]), ZERO)
    E = (-gamma * t).exp()
    F = (1 - E) / gamma
    var_v = c * (1 - E * E)
    if letter == "o":
        return Flow(letter, t, np.array([[E, 0], [0, 1]]), ZERO, np.array([[var_v, 0], [0, 0]]))
    cov = c * gamma * F * F
    var_x = 2 * c / gamma * (t - 2 * F + (1 - E * E) / (2 * gamma))
    force = np.array([[0, -c * F], [0, -c * (t - F) / gamma]]) if letter == "e" else ZERO
    return Flow(letter, t, np.array([[E, 0], [F, 1]]), force, np.array([[var_v, cov], [cov, var_x]]))


def compose(sequence: list[Flow], eigenvalue: Decimal | Polynomial) -> tuple[Matrix, Matrix]:
    """The matrix and the noise covariance of the flows applied in turn."""
    matrix, noise = IDENTITY, ZERO
    for flow in sequence:
        factor = flow.matrix(eigenvalue)
        matrix, noise = factor @ matrix, factor @ noise @ factor.T + flow.noise
    return matrix, noise


def determinant(matrix: Matrix) -> Any:
    """Of a 2×2 matrix, or of each of a stack of them."""
    return matrix[..., 0, 0] * matrix[..., 1, 1] - matrix[..., 0, 1] * matrix[..., 1, 0]


def adjugate(matrix: Matrix) -> Matrix:
    return IDENTITY * matrix.trace() - matrix


@lru_cache(maxsize=256)
def linear_step(dynamics: Dynamics) -> LinearStep:
    with extended_precision():
        matrix, noise = compose(flows(dynamics), EIGENVALUE)
        trace, det = matrix.trace(), determinant(matrix)
        return LinearStep(matrix, noise, trace, det, (1 - det, 1 + det - trace, 1 + det + trace))


def evaluate(matrix: Matrix, eigenvalues: Array) -> Array:
    """A matrix of polynomials at n eigenvalues, with shape (n, 2, 2)."""
    values = np.empty((eigenvalues.size, 2, 2))
    for part in chunks(eigenvalues.size):
        for row, column in np.ndindex(2, 2):
            values[part, row, column] = matrix.item(row, column)(eigenvalues[part])
    return values


def step_map(scheme: str, eigenvalues: ArrayLike, h: float, gamma: float, c: float) -> tuple[Array, Array]:
    """The matrix M and noise covariance Q of one step on f(x) = λx²/2, each of shape (n, 2, 2).

    For `ubu` this is equations (4) to (6). The state order is (v, x), and the eigenvalues λ may have
    either sign. h is the step, γ the friction and c the variance of the velocity, each from 1e-20 to 1e20.
    """
    dynamics, values = Dynamics.checked(scheme, h, gamma, c), spectrum(eigenvalues, -LARGEST)
    step = linear_step(dynamics)
    return evaluate(step.matrix, values), evaluate(step.noise, values)


def is_stable(scheme: str, eigenvalues: ArrayLike, h: float, gamma: float, c: float) -> bool:
    """Whether the matrix of `step_map` has spectral radius below 1 at every eigenvalue.

    The answer is right also where the radius would round to 1. A word with several kicks can be unstable
    between two stable eigenvalues, so the ends of a spectrum do not decide for all of it.
    """
    dynamics, values = Dynamics.checked(scheme, h, gamma, c), spectrum(eigenvalues, -LARGEST)
    return linear_step(dynamics).is_stable(values)
