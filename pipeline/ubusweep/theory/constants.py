"""The constants of Assumptions 1, 2 and 6 for any target, and their growth with d.

A sampled constant is the most extreme value found at a few typical points, from differences of gradients.
So it understates the assumption's, which is a supremum over all x.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from ubusweep.errors import InputError
from ubusweep.targets.base import Constant, Target
from ubusweep.theory.checks import require_positive
from ubusweep.theory.probing import Derivatives, affordable_vectors, typical_points

NAMES = ("m", "L", "L1", "L1s")
_VELOCITIES_PER_POINT = 8


@dataclass(frozen=True)
class SampleMean:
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


def third_derivative_moment(target: Target, c: float) -> SampleMean:
    """E‖H'(x)[v, v]‖² for typical x and v ~ N(0, cI): the left side of (7), which Lemma 7 bounds."""
    require_positive(c=c)
    rng, means = np.random.default_rng(1), []
    for x in typical_points(target, affordable_vectors(target.d, 8, 64), rng):
        velocities = rng.standard_normal((_VELOCITIES_PER_POINT, target.d))
        images = Derivatives(target, x).third(velocities, velocities)
        means.append(c * c * np.sum(images**2) / len(images))
    return SampleMean(float(np.mean(means)), float(np.std(means, ddof=1) / math.sqrt(len(means))))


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


def _sample(target: Target, names: Collection[str]) -> dict[str, Constant]:
    points = typical_points(target, affordable_vectors(target.d, 1, 8), np.random.default_rng(0))
    derivatives = [Derivatives(target, x) for x in points]
    values = {}
    if "m" in names or "L" in names:
        curvatures = np.concatenate([at.curvatures() for at in derivatives])
        values["m"], values["L"] = curvatures.min(), curvatures.max()
    if "L1" in names or "L1s" in names:
        values["L1"] = max(at.norm_1_2_3() for at in derivatives)
    if "L1s" in names:  # each is found from below, and L1s ≥ L1
        values["L1s"] = max(values["L1"], *(at.norm_12_3() for at in derivatives))
    return {name: Constant(float(values[name]), "sampled") for name in names}
