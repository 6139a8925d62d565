"""The reference chains of a cell, and the weights that extrapolate them to a step of zero."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ubusweep.metrics import Array
from ubusweep.schemes import UBU, Level, Scheme

CHAIN, HALF, FINE = 0, 1, 2


@dataclass(frozen=True)
class Ladder:
    """The chain, UBU at 2h/refine and h/refine, UBU at h, and the reflections of those three.

    UBU's bias is a series in h², so three steps remove two terms, and the size of the second measures what
    is left. UBU at h is free when it is the chain. Reflections are run only for schemes that need them.
    """

    scheme: Scheme
    refine: int

    @cached_property
    def levels(self) -> tuple[Level, ...]:
        if not self.refine:
            return (Level(self.scheme),)
        substeps = [self.refine // 2, self.refine] + ([] if self.scheme == UBU else [1])
        reflections = (False, True) if self.scheme.needs_antithetic else (False,)
        references = (Level(UBU, n, reflected) for reflected in reflections for n in substeps)
        # With one O, a step sees only the increment, and the chain is its own reflection.
        return (
            Level(self.scheme),
            *references,
            *[Level(self.scheme, 1, True)] * (self.scheme.name.count("o") > 1),
        )

    @property
    def gradients_per_step(self) -> int:
        return sum(level.gradients_per_step for level in self.levels)

    @property
    def _substeps(self) -> list[int]:
        return sorted({self.refine, self.refine // 2, 1}, reverse=True)

    def _mean_of(self, scheme: Scheme, substeps: int) -> Array:
        members = np.array([(level.scheme, level.substeps) == (scheme, substeps) for level in self.levels])
        return np.asarray(members / members.sum())

    def _extrapolation(self, substeps: list[int]) -> Array:
        """Weights on the levels that give the polynomial in step² through those of UBU, at 0."""
        lagrange = [np.prod([n**2 / (n**2 - k**2) for k in substeps if k != n]) for n in substeps]
        return np.asarray(np.dot(lagrange, [self._mean_of(UBU, n) for n in substeps]))

    @cached_property
    def sides(self) -> Array:
        """Weights on the levels for the chain's law and for the target's."""
        return np.array([self._mean_of(self.scheme, 1), self._extrapolation(self._substeps)])

    @cached_property
    def contrasts(self) -> Array:
        """Weights for the chain's bias, the extrapolation's last correction, and the bias of UBU at h."""
        chain, best = self.sides
        last = best - self._extrapolation(self._substeps[:-1])
        return np.array([chain - best, last, self._extrapolation([1]) - best])
