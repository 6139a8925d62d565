"""Chains that follow one Brownian path, and the noise that each flow takes from it over one step."""

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from ubusweep.kernels.flows import Flow, flow, noise_covariance
from ubusweep.metrics import Array
from ubusweep.schemes import Level


class Move(NamedTuple):
    """One flow of one level. `noise` is (2, n), in terms of the n independent normals behind a step."""

    letter: str
    flow: Flow
    noise: Array


@dataclass(frozen=True)
class Coupling:
    """Levels on one path. A reflected path has the same increment over each h, and the opposite bridge."""

    levels: tuple[Level, ...]
    h: float
    gamma: float
    c: float

    @cached_property
    def moves(self) -> tuple[tuple[Move, ...], ...]:
        """Each level's flows over a time h."""
        return tuple(self._moves(level) for level in self.levels)

    @cached_property
    def intervals(self) -> list[tuple[Fraction, Fraction]]:
        """The step, cut wherever any level's noise starts or stops. Each piece takes two normals."""
        ends = {end for level in self.levels for letter, _, end in level.stretches() if letter not in "ab"}
        return list(pairwise([Fraction(0), *sorted(ends)]))

    @cached_property
    def increment(self) -> Array:
        """The Brownian increment over the whole step, scaled to unit variance."""
        return self._increment(Fraction(0), Fraction(1))

    @cached_property
    def mirrors(self) -> dict[int, int]:
        """Each mirror's level. A mirror is a later level that is the same but reflected."""
        result: dict[int, int] = {}
        for (plain, level), (later, other) in combinations(enumerate(self.levels), 2):
            free = later not in result and plain not in result.values()
            if free and not level.reflected and other == replace(level, reflected=True):
                result[later] = plain
        return result

    def _moves(self, level: Level) -> tuple[Move, ...]:
        whole, moves = self.increment, []
        for letter, start, end in level.stretches():
            noise = np.zeros((2, len(whole)))
            if letter in "ue":
                noise = self._noise(start, end)
            elif letter == "o":
                # Any unit normal would do. This one keeps slow coordinates closest to the exact dynamics,
                # in which x + v/γ moves by the plain increment.
                noise[0] = np.linalg.norm(self._noise(start, end)[0]) * self._increment(start, end)
            if level.reflected:
                noise = 2 * np.outer(noise @ whole, whole) - noise
            moves.append(Move(letter, self._flow(letter, end - start), noise))
        return tuple(moves)

    def _increment(self, start: Fraction, end: Fraction) -> Array:
        """The Brownian increment over a stretch, scaled to unit variance."""
        increment = np.array([1, self.gamma]) @ self._noise(start, end)
        return np.asarray(increment / np.linalg.norm(increment))

    def _flow(self, letter: str, share: Fraction) -> Flow:
        return flow(letter, self.h * float(share), self.gamma, self.c)

    def _noise(self, start: Fraction, end: Fraction) -> Array:
        """(Zv, Zx) over a stretch: each piece's noise, carried to the end by the flow."""
        noise = np.zeros((2, 2 * len(self.intervals)))
        for index, (left, right) in enumerate(self.intervals):
            if start <= left and right <= end:
                factor = np.linalg.cholesky(
                    noise_covariance(self.h * float(right - left), self.gamma, self.c)
                )
                noise[:, 2 * index : 2 * index + 2] = self._flow("u", end - right).matrix @ factor
        return noise
