"""What a set of features provides to the dual estimate."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from ubusweep.estimators.batch import Batch
from ubusweep.estimators.ladder import Ladder
from ubusweep.metrics import METRICS, WEIGHTS, Array

# Gradients are measured in the dual norm. For `x` that is the identity, on features of x alone.
DUAL_WEIGHTS = np.array([np.linalg.pinv(WEIGHTS[metric]) for metric in METRICS])


class Basis(NamedTuple):
    """The shape of a set of features: `groups` that share no coordinates, with `size` features in each.

    `core` and `positional` mark the features that come first, and those of x alone. What may escape all of
    them is the share `missed` of a distance, plus `missed_per_gain` times what the others add to the core.
    `linearised` is the share of `Solution.linearisation_loss` that they suffer: richer ones lose less.

    Where `mixing` is given, the linear terms are features too, and the gradient of feature k in v or x is
    the sum over b of mixing[k][v or x][b] times base vector b.
    """

    groups: int
    size: int
    core: list[bool]
    positional: list[bool]
    missed: float
    linearised: float
    missed_per_gain: float = 1
    mixing: list[Any] | None = None


class Sums(NamedTuple):
    """Sums over the draws and chains of one seed. `part` is the start of the run, or the rest of it."""

    features: Array
    """(part, level, group, feature)"""
    gradients: Array
    """(side, group, feature, v or x, feature, v or x): inner products of the features' gradients"""
    outside: float = 0.0
    """The share of draws that the features could not follow."""
    states: Array | None = None
    """(part, level, v or x, coordinate)"""
    vectors: Array | None = None
    """(base vector, coordinate), midway between the sides"""


class Features(ABC):
    """Gathers sums in `totals`, which is all that a checkpoint has to hold."""

    basis: Basis
    totals: dict[str, Array]

    def __init__(self, ladder: Ladder, c: float) -> None:
        self.ladder, self.c = ladder, c

    @abstractmethod
    def reset(self, seeds: int, draws: int) -> None: ...

    @abstractmethod
    def add(self, batch: Batch, part: int) -> None: ...

    @abstractmethod
    def sums(self, seed: int) -> Sums: ...


def mixed_products(mixing: Array, products: Array) -> Array:
    """Inner products of gradients, from those of the base vectors that they mix."""
    flat = mixing.reshape(-1, mixing.shape[-1])
    return np.asarray(flat @ products @ flat.T).reshape(*products.shape[:-2], *mixing.shape[:2] * 2)
