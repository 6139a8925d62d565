"""A scheme is data: a word of flows, each acting for a fraction of the step.

With E = exp(-γt) and F = (1 - E)/γ, the flows over a time t are

    u   x += Fv + Zx, then v = Ev + Zv      the exact dynamics without force
    b   v -= tc∇f(x)
    a   x += tv
    o   v = Ev + Zv
    e   u, with v -= cF∇f and x -= c(t - F)/γ ∇f taken at the starting x
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from ubusweep.errors import InputError

MAX_LETTERS = 16


@dataclass(frozen=True)
class Scheme:
    """A splitting over {u, b} or {a, b, o}, or exponential Euler, `ee`. Build one with `parse_scheme`."""

    name: str

    @property
    def flows(self) -> tuple[tuple[str, Fraction], ...]:
        """Each flow in the order applied, with its share of the step."""
        word = "e" if self.name == "ee" else self.name
        return tuple((letter, Fraction(1, word.count(letter))) for letter in word)

    @cached_property
    def gradients_per_step(self) -> int:
        """Kicks with no change of position between them, also across steps, share one gradient."""
        if self.name == "ee":
            return 1
        word = self.name.replace("o", "")
        return sum(letter == "b" and word[index - 1] != "b" for index, letter in enumerate(word))

    @property
    def strong_order(self) -> int:
        """Two where the noise is integrated exactly and the kicks are centred on the step."""
        if "u" not in self.name:
            return 1
        kick_times = [self.name[:index].count("u") for index, letter in enumerate(self.name) if letter == "b"]
        return 2 if 2 * sum(kick_times) == len(kick_times) * self.name.count("u") else 1

    @property
    def needs_antithetic(self) -> bool:
        """Whether the step ignores part of the noise, which then hides its bias from a plain reference."""
        return "o" in self.name


def parse_scheme(name: str) -> Scheme:
    """The scheme of that name, in either letter case."""
    word = str(name).strip().lower()
    if word != "ee" and set(word) not in ({"u", "b"}, {"a", "b", "o"}):
        raise InputError(
            f"scheme {name!r} is not valid: use 'ee', a word with u and b such as 'ubu', "
            "or a word with a, b and o such as 'baoab'"
        )
    if len(word) > MAX_LETTERS:
        raise InputError(f"scheme {name!r} is longer than the limit of {MAX_LETTERS} letters")
    return Scheme(word)


UBU = Scheme("ubu")


@dataclass(frozen=True)
class Level:
    """One of several coupled chains: a scheme that takes `substeps` steps in a time h.

    A `reflected` level follows the antithetic image of the Brownian path.
    """

    scheme: Scheme
    substeps: int = 1
    reflected: bool = False

    @property
    def gradients_per_step(self) -> int:
        return self.substeps * self.scheme.gradients_per_step

    def stretches(self) -> Iterator[tuple[str, Fraction, Fraction]]:
        """Each flow in order, with the part of h that it covers. Every letter keeps its own clock."""
        clocks: defaultdict[str, Fraction] = defaultdict(Fraction)
        for letter, share in self.scheme.flows * self.substeps:
            start = clocks[letter]
            clocks[letter] += share / self.substeps
            yield letter, start, clocks[letter]
