"""Theorems 10 and 11: UBU's distance from the target, in the norm (8), after any number of steps.

Symbols: d is the dimension, m and L bound the Hessian (Assumption 1), L1s bounds its derivative
(Assumption 6; NaN if no bound is known), γ is the friction, c the variance of the velocity, and h the step.

R_h comes in two forms. The paper prints R_h = (1 - √((1 - rh)² + C0·h²))/h. Young's inequality on (10) gives
C0²·h² in place of C0·h², which is the form called `squared`. Only that form certifies a step.
"""

import math
from dataclasses import asdict, dataclass, replace
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from ubusweep.errors import SMALLEST, InputError
from ubusweep.metrics import Array
from ubusweep.schemes import UBU, parse_scheme
from ubusweep.theory.checks import (
    require_between,
    require_count,
    require_curvatures,
    require_positive,
    step_counts,
)
from ubusweep.theory.contraction import contraction_rate, end_of_positive_range

Form = Literal["printed", "squared"]
FORMS: tuple[Form, ...] = get_args(Form)

FRICTION = 2.0
MAX_STEP = 2.0
K0 = math.sqrt(4 / (3 - math.sqrt(5)))
K1 = math.sqrt(3) / 12
K2 = math.sqrt((3 + math.sqrt(5)) / 2) / 24


@dataclass(frozen=True)
class LocalErrorConstants:
    """C0 of (10), and C1 and C2 of (11): ‖α_h‖ ≤ C1·h^(p + 1/2) and ‖β_h‖ ≤ C2·h^(p + 1)."""

    C0: float = math.nan
    C1: float = math.nan
    C2: float = math.nan


@dataclass(frozen=True, kw_only=True)
class _Conclusion:
    failure: str | None = None
    """The hypothesis that fails, in words. The numbers that depend on it are NaN."""

    @property
    def applies(self) -> bool:
        return self.failure is None


@dataclass(frozen=True, kw_only=True)
class BiasBound(_Conclusion):
    """The right side of (12) at one step size."""

    h: float
    constants: LocalErrorConstants = LocalErrorConstants()
    r: float = math.nan
    R_h: float = math.nan
    stationary: float = math.nan
    """(√2·C1/√R_h + C2/R_h)·h^p, which bounds the bias."""
    certified: bool = False
    """The theorem applies, in the form `squared`, with proved constants."""

    def after(self, steps: ArrayLike, initial_distance: float) -> Array:
        """(1 - hR_h)ⁿ·W₀ plus the stationary term for each n in `steps`, where W₀ is `initial_distance`."""
        require_between(0, math.inf, initial_distance=initial_distance)
        decay = math.log1p(-self.h * self.R_h) if self.applies else math.nan
        return np.exp(step_counts(steps) * decay) * initial_distance + self.stationary


@dataclass(frozen=True, kw_only=True)
class StepLimit(_Conclusion):
    """The step up to which R_h > 0."""

    h: float = math.nan


@dataclass(frozen=True, kw_only=True)
class StepPlan(_Conclusion):
    """A step size and a number of steps after which (12) is at most ε."""

    h: float = math.nan
    steps: int | None = None
    certified: bool = False


def local_error_constants(d: int, L: float, L1s: float, c: float) -> LocalErrorConstants:
    """The constants with which UBU meets Assumption 9 with p = 2, by Theorem 11, for γ = 2 and h ≤ 2.

    Assumption 9 asks only that some split into α and β exists. The α of `exact_local_error`, which uses the
    conditional mean, can exceed C1·h^2.5 once cL is above 10. That is beyond the cL < 4 that (9) needs.
    """
    _require_target(d, L1s)
    require_positive(L=L, c=c)
    terms = (
        (1 + 4 * math.sqrt(3)) * c**2 * L**1.5
        + (3 + math.sqrt(42) / 2) * c**1.5 * L
        + 6 * c * math.sqrt(L)
        + math.sqrt(3) * c**2 * L1s
    )
    return LocalErrorConstants(
        K0 * (3 + 2 * c * L), K1 * c**1.5 * L * math.sqrt(d), K2 * terms * math.sqrt(d)
    )


def accumulated_bound(
    constants: LocalErrorConstants, r: float, h: float, *, order: float = 2, form: Form = "printed"
) -> BiasBound:
    """Theorem 10 for any integrator that meets Assumption 9 with p = `order`, and (9) with the rate r."""
    require_positive(h=h, order=order)
    require_between(0, math.inf, **asdict(constants))
    require_between(-math.inf, 1 / h, r=r)
    _require_form(form)
    # 1 - (1 - hR_h)², in a form that keeps its digits where rh is below rounding.
    loss = r * h * (2 - r * h) - (constants.C0 if form == "printed" else constants.C0**2) * h * h
    R_h = loss / (1 + math.sqrt(max(1 - loss, 0))) / h
    bound = BiasBound(h=h, constants=constants, r=r, R_h=R_h)
    if r <= 0:
        return replace(bound, failure=f"Theorem 10 needs the contraction (9), but r = {r:.4g} at h = {h:g}")
    if R_h <= 0:
        return replace(bound, failure=f"Theorem 10 needs R_h > 0, but R_h = {R_h:.4g} at h = {h:g}")
    return replace(bound, stationary=(math.sqrt(2 / R_h) * constants.C1 + constants.C2 / R_h) * h**order)


def bias_bound(
    d: int,
    m: float,
    L: float,
    L1s: float,
    gamma: float,
    c: float,
    h: float,
    *,
    scheme: str = "ubu",
    form: Form = "printed",
    proved: bool = False,
) -> BiasBound:
    """The bound (12) of Theorem 10, with the constants of Theorem 11 and the rate r of (9) at this h.

    It applies to UBU with m > 0, a finite L1s, γ = 2, h ≤ 2 and R_h > 0; otherwise `failure` says which of
    them fails. `proved` states that m, L and L1s are proved, not sampled.
    """
    _require_target(d, L1s)
    require_positive(h=h)
    if failure := _failed_hypothesis(scheme, m, L, gamma, c, form, L1s, h):
        return BiasBound(h=h, failure=failure)
    r = contraction_rate(scheme, m, L, h, gamma, c).r
    bound = accumulated_bound(local_error_constants(d, L, L1s, c), r, h, form=form)
    return replace(bound, certified=bound.applies and bool(proved) and form == "squared")


def largest_bounded_step(
    m: float, L: float, gamma: float, c: float, *, scheme: str = "ubu", form: Form = "printed"
) -> StepLimit:
    """The step up to which Theorem 10 has R_h > 0, whatever d and L1s, under the hypotheses of `bias_bound`.

    At c = 1/L it is about m/(11.4·L) as printed, and m/(131·L) in the form `squared`.
    """
    if failure := _failed_hypothesis(scheme, m, L, gamma, c, form):
        return StepLimit(failure=failure)
    h = end_of_positive_range(lambda h: bias_bound(1, m, L, 0, gamma, c, h, form=form).R_h, c * m / 200)
    if h == 0:
        return StepLimit(
            failure=f"Theorem 10 needs R_h > 0, which no step from {SMALLEST:g} up gives "
            f"with cm = {c * m:g} and cL = {c * L:g}"
        )
    return StepLimit(h=h)


def initial_distance_from_mode(d: int, m: float, c: float) -> float:
    """A bound on W₀ in (12) for a chain that starts at rest at the mode x*, under Assumption 1.

    Under the target v is centred and independent of x, E‖v‖² = cd, and E‖x - x*‖² ≤ d/m.
    """
    require_count(d=d)
    require_positive(m=m, c=c)
    return math.sqrt(d * (c + 2 / m))


def steps_to_accuracy(
    d: int,
    m: float,
    L: float,
    L1s: float,
    gamma: float,
    c: float,
    epsilon: float,
    *,
    initial_distance: float | None = None,
    scheme: str = "ubu",
    form: Form = "printed",
    proved: bool = False,
) -> StepPlan:
    """The fewest steps, and their size, that bring the bound (12) of Theorem 10 down to ε.

    For small ε the count grows as d^(1/4)·ε^(-1/2)·log(W₀/ε). W₀ is `initial_distance`, by default
    `initial_distance_from_mode`. The hypotheses and the other arguments are those of `bias_bound`.
    """
    _require_target(d, L1s)
    require_positive(epsilon=epsilon)
    if initial_distance is not None:
        require_between(0, math.inf, initial_distance=initial_distance)
    if failure := _failed_hypothesis(scheme, m, L, gamma, c, form, L1s):
        return StepPlan(failure=failure)
    limit = largest_bounded_step(m, L, gamma, c, form=form)
    if not limit.applies:
        return StepPlan(failure=limit.failure)
    start = initial_distance_from_mode(d, m, c) if initial_distance is None else initial_distance

    def bound(h: float) -> BiasBound:
        return bias_bound(d, m, L, L1s, gamma, c, h, form=form, proved=proved)

    def room(h: float) -> float:
        at = bound(h)
        return epsilon / at.stationary - 1 if at.applies else -1

    def steps(h: float) -> float:
        at = bound(h)
        return math.log((epsilon - at.stationary) / start) / math.log1p(-h * at.R_h)

    largest = end_of_positive_range(room, limit.h)
    if largest == 0:
        return StepPlan(failure=f"ε = {epsilon:g} needs a step below the limit of {SMALLEST:g}")
    if start <= epsilon:
        return StepPlan(h=largest, steps=0, certified=bound(largest).certified)
    from scipy.optimize import minimize_scalar  # slow to import, and no run needs it

    search = minimize_scalar(steps, bounds=(SMALLEST, largest), options={"xatol": 1e-6 * largest})
    return StepPlan(h=float(search.x), steps=math.ceil(search.fun), certified=bound(search.x).certified)


def _require_target(d: int, L1s: float) -> None:
    require_count(d=d)
    if L1s != math.inf and not (isinstance(L1s, float) and math.isnan(L1s)):
        require_between(0, math.inf, L1s=L1s)


def _require_form(form: Form) -> None:
    if form not in FORMS:
        raise InputError(f"form must be one of {', '.join(FORMS)}, not {form!r}")


def _failed_hypothesis(
    scheme: str, m: float, L: float, gamma: float, c: float, form: Form, L1s: float = 0, h: float = 0
) -> str | None:
    """The first hypothesis of Theorem 11 that fails. Input that means nothing is refused instead."""
    require_curvatures(m, L)
    require_positive(gamma=gamma, c=c)
    _require_form(form)
    if parse_scheme(scheme) != UBU:
        return f"Theorem 11 is for ubu, not {scheme}"
    if m <= 0:
        return f"Assumption 1 needs m > 0, not m = {m:g}"
    if gamma != FRICTION:
        return f"Theorem 11 needs γ = {FRICTION:g}, not γ = {gamma}"
    if h > MAX_STEP:
        return f"Theorem 11 needs h ≤ {MAX_STEP:g}, not h = {h}"
    if not math.isfinite(L1s):
        return "Assumption 6 needs a finite L1s, and none is known"
    return None
