"""A study at one d with every default resolved, and the steps and draws that it means at one h."""

import cmath
import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ubusweep.errors import InputError
from ubusweep.schemes import Scheme
from ubusweep.study.cells import Point

MAX_STEPS = 10**12
CURVE_DRAWS = 512
_SLAB_LANES = 2048
_MIN_DRAWS = 128


def relaxation_time(curvature: float, gamma: float, c: float) -> float:
    """1/Re(γ/2 - √(γ²/4 - c·curvature)), in a form that does not cancel when overdamped."""
    root = cmath.sqrt(gamma**2 / 4 - c * curvature).real
    return (gamma / 2 + root) / (c * curvature) if root else 2 / gamma


def count_steps(time: float, h: float) -> int:
    """The steps that cover a time, forgiving the rounding in time/h."""
    if time / h > MAX_STEPS:
        raise InputError(f"h = {h:g} needs {time / h:.2g} steps a chain, past the limit of {MAX_STEPS:.0g}")
    return math.ceil(time / h * (1 - 1e-11))


class Walk(NamedTuple):
    """`lead` steps, then `draws` times `stride` steps and a draw. The draws in `kept` are stored."""

    lead: int
    stride: int
    draws: int
    kept: range

    @property
    def steps(self) -> int:
        return self.lead + self.stride * self.draws

    def kept_steps(self) -> range:
        first = self.lead + self.stride * (self.kept.start + 1)
        return range(first, self.steps + 1, self.stride * self.kept.step)


@dataclass(frozen=True)
class Problem:
    """Plain data, stored beside the cells, so that a store can be reduced without the target.

    `constants` maps m, L and perhaps L1 and L1s to (value, basis). `probe` holds a few values of the
    gradient, by which a changed model is noticed.
    """

    kind: str
    d: int
    constants: dict[str, tuple[float, str]]
    convex: bool
    separable: bool
    probe: dict[str, list[float]]
    gamma: float
    c: float
    time: float
    stretch: float
    """How many times `time` a scheme with an O flow runs."""
    burn_in: float
    spacing: tuple[float, int, float]
    """The time between draws: at least the first, at most the last, and otherwise that many steps."""
    chains: int
    refine: int
    keep: int | Literal["all"]
    start: float
    layout: dict[str, Any]
    """The shape of a cell's statistics, as its kind of study defines it. `size` is their length."""

    @property
    def m(self) -> float:
        return self.constants["m"][0]

    @property
    def L(self) -> float:
        return self.constants["L"][0]

    def has_gradient_of(self, other: Problem) -> bool:
        """The mode is only found to about six digits, so values near it are compared more loosely."""
        return all(
            math.isclose(mine, theirs, rel_tol=1e-4 if place == "mode" else 1e-10)
            or math.isnan(mine + theirs)
            for place, sizes in self.probe.items()
            for mine, theirs in zip(sizes, other.probe[place], strict=True)
        )

    @property
    def relaxation_time(self) -> float:
        return relaxation_time(self.m, self.gamma, self.c) if self.m > 0 else math.inf

    @property
    def slab(self) -> int:
        """How many coordinates are run together."""
        return min(self.d, max(1, _SLAB_LANES // self.chains)) if self.separable else self.d

    def slabs(self) -> list[range]:
        return [range(start, min(start + self.slab, self.d)) for start in range(0, self.d, self.slab)]

    def duration(self, scheme: str) -> float:
        return self.time * (self.stretch if Scheme(scheme).needs_antithetic else 1)

    def walk(self, point: Point) -> Walk:
        h = point.h
        steps = max(1, count_steps(self.duration(point.scheme), h))
        shortest, preferred_steps, longest = self.spacing
        spacing = min(longest, max(shortest, preferred_steps * h))
        wanted = _MIN_DRAWS if self.keep == "all" else max(self.keep, _MIN_DRAWS)
        stride = {
            "bias": max(1, min(int(spacing / h + 1e-9), steps // wanted)),
            "local_error": max(1, steps // wanted),
            "convergence": -(-steps // CURVE_DRAWS),
        }[self.kind]
        draws, spare = divmod(steps, stride)
        count = draws if self.keep == "all" else min(self.keep, draws)
        gap = draws // max(count, 1)
        return Walk(
            count_steps(self.burn_in, h) + spare,
            stride,
            draws,
            range(draws - 1 - (count - 1) * gap, draws, gap),
        )
