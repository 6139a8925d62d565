"""The contraction (9) of two chains that share their noise, for any scheme.

Their difference is mapped linearly, with each difference of gradients replaced by a mean Hessian between
mI and LI (Assumption 1). With one gradient a step, that Hessian can be diagonalised and the map is affine in
its eigenvalue, so the worst case is at m or L. Several gradients see several Hessians. Each is then put at m
or L in every combination, which leaves out Hessians that do not commute, so the result is not proved.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from itertools import groupby

from ubusweep.errors import LARGEST, SMALLEST
from ubusweep.theory.checks import require_curvatures, require_positive
from ubusweep.theory.linear_step import (
    EXACT_WEIGHTS,
    IDENTITY,
    Dynamics,
    Matrix,
    adjugate,
    compose,
    determinant,
    exactly,
    flows,
)
from ubusweep.theory.polynomials import extended_precision


@dataclass(frozen=True)
class Contraction:
    rho: float
    """ρ_h of (9), the largest squared P norm of the step's linear map. It may round to 1 where r does not."""
    r: float
    """The rate of Theorem 10, (1 - √ρ_h)/h."""
    proved: bool
    """Whether (9) holds with this ρ_h for every target that meets Assumption 1. If not, r may be too high."""

    @property
    def contracts(self) -> bool:
        return self.r > 0


def contraction_rate(scheme: str, m: float, L: float, h: float, gamma: float, c: float) -> Contraction:
    """ρ_h of (9) and the rate r, in the norm (8), over all targets whose Hessian lies between mI and LI.

    h is the step, γ the friction and c the variance of the velocity. Any of them, and m ≤ 0, is allowed:
    r ≤ 0 says that some pair of chains does not come closer in one step. r is accurate for any L/m.
    """
    dynamics = Dynamics.checked(scheme, h, gamma, c)
    require_curvatures(m, L)
    with extended_precision():
        matrices, gradients = [IDENTITY], 0
        # Kicks between which the position rests see the same Hessian.
        for _, group in groupby(flows(dynamics), key=lambda flow: flow.letter in "bo"):
            run = list(group)
            kicks = any(flow.letter in "be" for flow in run)
            gradients += kicks
            factors = [compose(run, exactly(value))[0] for value in ({m, L} if kicks else {0})]
            matrices = [factor @ matrix for factor in factors for matrix in matrices]
        rho = max(map(_squared_p_norm, matrices))
        return Contraction(float(rho), float((1 - rho.sqrt()) / dynamics.h), bool(gradients == 1 or m == L))


def _squared_p_norm(matrix: Matrix) -> Decimal:
    """The larger eigenvalue of P⁻¹MᵀPM."""
    P = EXACT_WEIGHTS["P"]
    mean = (adjugate(P) @ matrix.T @ P @ matrix).trace() / (2 * determinant(P))
    return mean + abs(mean * mean - determinant(matrix) ** 2).sqrt()


def largest_contracting_step(scheme: str, m: float, L: float, gamma: float, c: float) -> float:
    """h₀ of (9): the step up to which `contraction_rate` gives r > 0, or 0.0 if small steps do not contract.

    It is proved exactly where `contraction_rate` is. The symbols are the same.
    """
    require_positive(L=L, gamma=gamma, c=c)
    small = 1e-3 / (1 + gamma + c * L)
    return end_of_positive_range(lambda h: contraction_rate(scheme, m, L, h, gamma, c).r, small)


def end_of_positive_range(margin: Callable[[float], float], small: float) -> float:
    """The step just short of a continuous margin's first zero, or 0.0 if it is not positive for small steps.

    The search starts at `small` and looks at four steps an octave.
    """
    low = max(small, SMALLEST)
    while margin(low) <= 0:
        if low == SMALLEST:
            return 0.0
        low = max(low / 16, SMALLEST)
    while margin(high := min(low * 2**0.25, LARGEST)) > 0:
        if high == LARGEST:
            return LARGEST
        low = high
    from scipy.optimize import brentq  # slow to import, and no run needs it

    return max(low, brentq(margin, low, high, xtol=math.ulp(low)) * (1 - 1e-12))
