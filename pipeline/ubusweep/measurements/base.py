"""What a kind of study adds to the common pipeline."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import xarray as xr

from ubusweep import theory
from ubusweep.estimators.batch import Batch
from ubusweep.kernels.coupling import Coupling
from ubusweep.kernels.stepping import Ensemble
from ubusweep.metrics import METRICS, WEIGHTS, Array
from ubusweep.schemes import Level, parse_scheme
from ubusweep.study.cells import Point
from ubusweep.study.problem import Problem
from ubusweep.targets import Target

Records = Callable[[], Iterable[Array]]
"""Gives a point's statistics, as blocks (seed, size). It may be called again, so none need be held."""

Values = dict[str, Any]

# Each metric's squared norm, from v², vx and x².
NORMS = np.array([WEIGHTS[metric][[0, 0, 1], [0, 1, 1]] * [1, 2, 1] for metric in METRICS])


class Variable(NamedTuple):
    """One result of each point, for each metric. `missing` stands where there is none."""

    meaning: str
    missing: Any = np.nan


COMMON_VARIABLES = {
    "verdict": Variable("resolved, unresolved, diverged or missing", "missing"),
    "note": Variable("why a value is not resolved", ""),
    "n_seeds": Variable("finished seeds", 0),
}


class Gatherer(ABC):
    """Takes every draw of a tile of seeds. `totals` is all that a checkpoint has to hold."""

    totals: dict[str, Array]

    def after_burn_in(self, ensemble: Ensemble, coordinates: range) -> None:  # noqa: B027
        """A chance to move the chains before the first draw."""

    @abstractmethod
    def add(self, batch: Batch) -> None: ...

    @abstractmethod
    def records(self) -> Array:
        """(seed, size)"""


class Measurement(ABC):
    """One kind of study at one point of the grid."""

    variables: ClassVar[Mapping[str, Variable]]
    quantities: ClassVar[tuple[str, ...]]
    """The variables whose exponents are fitted, along `axes`."""
    axes: ClassVar[tuple[str, str]] = "d", "h"

    def __init__(self, problem: Problem, point: Point) -> None:
        self.problem, self.point, self.scheme = problem, point, parse_scheme(point.scheme)

    @property
    @abstractmethod
    def levels(self) -> tuple[Level, ...]: ...

    @property
    def coupling(self) -> Coupling:
        return Coupling(self.levels, self.point.h, self.problem.gamma, self.problem.c)

    @property
    def dynamics(self) -> Values:
        return {"h": self.point.h, "gamma": self.problem.gamma, "c": self.problem.c}

    def theorem(self) -> theory.BiasBound:
        """Theorems 10 and 11 at this point. Constants that were only sampled bound nothing."""
        problem = self.problem
        known = {name: value for name, (value, basis) in problem.constants.items() if basis != "sampled"}
        L1s = known.get("L1s", np.nan) if {"m", "L"} <= known.keys() else np.nan
        return theory.bias_bound(
            problem.d, problem.m, problem.L, L1s, scheme=self.point.scheme, **self.dynamics
        )

    @abstractmethod
    def layout(self, target: Target) -> Values:
        """The shape of a cell's statistics, the same for every scheme and h. `size` is their length."""

    @abstractmethod
    def gatherer(self, target: Target, seeds: Sequence[int], draws: int) -> Gatherer: ...

    @abstractmethod
    def estimate(self, records: Records) -> Values:
        """The results that come from samples, each a list over the metrics."""

    @abstractmethod
    def predict(self, eigenvalues: Array | None) -> Values:
        """The results that come from theory. The eigenvalues are given if the target is Gaussian."""

    @classmethod
    def complete(cls, results: xr.Dataset, study: Values) -> xr.Dataset:
        """The results, with whatever follows from the whole grid."""
        return results

    @classmethod
    def systematic(cls, results: xr.Dataset, quantity: str) -> xr.DataArray | float:
        """The part of a quantity's error that is not sampling, and may differ along the grid."""
        return 0.0


def in_p_norm(value: float) -> list[float]:
    """A result that exists in the paper's norm only."""
    return [value if metric == "P" else np.nan for metric in METRICS]


def unresolved(note: str) -> Values:
    return {"verdict": "unresolved", "note": note}


def for_every_metric(result: Values) -> Values:
    return {name: [value] * len(METRICS) for name, value in result.items()}


def by_metric(results: Sequence[Values]) -> Values:
    """One dict of lists, from a dict for each metric."""
    names = {name for result in results for name in result}
    return {name: [result.get(name) for result in results] for name in names}


def per_seed(lanes: Array, seeds: int) -> Array:
    """Sums over each seed's lanes, the last axis, as (seed, ...)."""
    sums = lanes.reshape(*lanes.shape[:-1], seeds, -1).sum(axis=-1)
    return np.asarray(sums.transpose(-1, *range(sums.ndim - 1)))


def coupling_distance(gaps: Array) -> Array:
    """An upper estimate of W2, from the mean squares of chain - fine and half - fine on the last axis.

    The fine reference's own error is a third of its gap to the one with twice its step.
    """
    return np.asarray(np.sqrt(gaps[..., 0]) + np.sqrt(gaps[..., 1]) / 3)
