"""What each kind of study measures, in words and symbols, and the exponents that theory leads to expect."""

import math
from typing import Any, NamedTuple

from ubusweep.schemes import parse_scheme


class Kind(NamedTuple):
    title: str
    axes: tuple[str, str]
    """Those of its `Measurement`, which opening a store must not import, since that loads Numba."""
    judged: tuple[str, ...]
    """The quantities whose exponents are set against theory."""
    shown: tuple[str, ...]
    """Every quantity that has exponents, the default first. A summary lists the first two."""


class Quantity(NamedTuple):
    words: str
    label: str
    """For an axis, in Matplotlib's notation. `{metric}` stands for the norm."""
    exact: str = ""
    theorem: str = ""

    @property
    def theorem_name(self) -> str:
        return "Theorem 10" if self.theorem == "w2_theorem" else "Theorem 11"


_KINDS = {
    "bias": Kind("Stationary bias", ("d", "h"), ("w2",), ("w2", "w2_upper", "w2_exact", "w2_theorem")),
    "local_error": Kind(
        "Local error", ("d", "h"), ("beta", "alpha"), ("beta", "alpha", "beta_exact", "alpha_exact")
    ),
    "convergence": Kind(
        "Steps to ε",
        ("d", "epsilon"),
        ("gradients_per_log",),
        ("gradients", "gradients_per_log", "gradients_exact", "gradients_exact_per_log"),
    ),
}
QUANTITIES = {
    "w2": Quantity("bias", "bias $W_{metric}$", "w2_exact", "w2_theorem"),
    "w2_upper": Quantity("strong error", "strong error (above the bias $W_{metric}$)"),
    "w2_exact": Quantity("exact bias", "exact bias $W_{metric}$"),
    "w2_theorem": Quantity("Theorem 10's bound", "Theorem 10's bound on $W_{metric}$"),
    "alpha": Quantity("local error α", r"local error $\|\alpha\|_{metric}$", "alpha_exact", "alpha_theorem"),
    "beta": Quantity("local error β", r"local error $\|\beta\|_{metric}$", "beta_exact", "beta_theorem"),
    "ratio": Quantity("ratio in (10)", "ratio in (10), ${metric}$ norm", theorem="ratio_theorem"),
    "alpha_exact": Quantity("exact α", r"exact $\|\alpha\|_{metric}$"),
    "beta_exact": Quantity("exact β", r"exact $\|\beta\|_{metric}$"),
    "gradients": Quantity("gradient count", r"gradients $N_{metric}(\varepsilon)$", "gradients_exact"),
    "gradients_per_log": Quantity(
        "gradient count / log(W₀/ε)",
        r"gradients $N_{metric}$ / $\log(W_0/\varepsilon)$",
        "gradients_exact_per_log",
    ),
    "gradients_exact": Quantity("exact gradient count", r"exact gradients $N_{metric}(\varepsilon)$"),
    "gradients_exact_per_log": Quantity(
        "exact gradient count / log(W₀/ε)", r"exact $N_{metric}$ / $\log(W_0/\varepsilon)$"
    ),
}
SYMBOLS = {"d": "d", "h": "h", "epsilon": "ε"}
NOT_CONVEX = "The target is not guaranteed to be strongly convex, so the paper's results need not apply."
UNFINISHED = "The run is unfinished: these results come from the cells that are complete."
STRONG_ERROR = "w2_upper measures the strong error, which can fall more slowly with h than the bias does."


def kind_of(study: dict[str, Any]) -> Kind:
    """With no reference chains, a convergence study of a Gaussian is one of its exact distances."""
    name = study["measure"]["kind"]
    if (name, study["target"]["kind"], study["run"]["refine"]) == ("convergence", "gaussian", 0):
        return _KINDS[name]._replace(judged=("gradients_exact_per_log",), shown=_KINDS[name].shown[2:])
    return _KINDS[name]


def bias_order(name: str) -> int:
    """A symmetric splitting has weak order 2. A special target or metric can give more."""
    scheme = parse_scheme(name)
    symmetric = scheme.name != "ee" and scheme.name == scheme.name[::-1]
    return 2 if symmetric else scheme.strong_order


def expected_exponent(quantity: str, axis: str, scheme: str, metric: str) -> float:
    """The limit for small h or ε and large d, where the target's constants are level in d; NaN if none.

    Errors are of size √d·h^order. Holding one at ε then takes about d^(1/(2·order))·ε^(-1/order) steps.
    """
    word = parse_scheme(scheme)
    weak, strong = bias_order(scheme), word.strong_order
    if quantity.startswith("gradients"):
        order = weak if "exact" in quantity else strong  # a coupling levels off at the strong error
        return 1 / (2 * order) if axis == "d" else -1 / order
    if quantity == "ratio":
        return math.nan
    if axis == "d":
        return 0.5
    if quantity.startswith("alpha"):  # U integrates the noise exactly, and it reaches x one order later
        return 1.5 if word.needs_antithetic else 3.5 if metric == "x" else 2.5
    if quantity.startswith("beta"):
        return 3 if (word.name, metric) == ("ee", "x") else weak + 1
    return strong if quantity == "w2_upper" else weak


def with_interval(name: str) -> list[str]:
    """The names of a fitted value and of the ends of its 95% interval."""
    return [name, f"{name}_lo", f"{name}_hi"]


def interval_text(value: float, low: float, high: float) -> str:
    return f"{value:.3f} [{low:.3f}, {high:.3f}]" if math.isfinite(value) else "none"
