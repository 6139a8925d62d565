"""The distance to the target after n steps from a given start, and the gradients that it takes to reach ε.

References reach stationarity first; then the chain is put at the start and follows the same path. Its root
mean square gap to them is an upper estimate of W2, which levels off at the scheme's strong error.
"""

from collections.abc import Iterable, Sequence
from typing import ClassVar

import numpy as np
import xarray as xr

from ubusweep import theory
from ubusweep.estimators.batch import Batch
from ubusweep.estimators.jackknife import MIN_SEEDS, TOO_FEW_SEEDS, leave_out_means
from ubusweep.estimators.ladder import CHAIN, FINE, HALF, Ladder
from ubusweep.kernels.stepping import Ensemble
from ubusweep.kernels.sums import gap_moments
from ubusweep.measurements.base import (
    NORMS,
    Gatherer,
    Measurement,
    Records,
    Values,
    Variable,
    coupling_distance,
    for_every_metric,
    per_seed,
    unresolved,
)
from ubusweep.measurements.fewest_gradients import Curves, fewest_gradients, least_on_grid, log_factor
from ubusweep.measurements.stationarity import NOT_STATIONARY, Wander, is_stationary, split_wander
from ubusweep.metrics import METRICS, Array
from ubusweep.schemes import Level
from ubusweep.study.problem import CURVE_DRAWS, Problem
from ubusweep.targets import Target

_NO_CURVE = np.full(CURVE_DRAWS + 1, np.nan)


class _Gaps(Gatherer):
    def __init__(self, problem: Problem, mode: Array, seeds: int, draws: int) -> None:
        self._problem, self._mode, self._wander = problem, mode, Wander(problem, mode, seeds, draws, FINE)
        self.totals = self._wander.totals | {"gaps": np.zeros((seeds, CURVE_DRAWS + 1, 2, 3))}

    def after_burn_in(self, ensemble: Ensemble, coordinates: range) -> None:
        v, x = states = ensemble.current()
        v[CHAIN], x[CHAIN] = 0, self._mode[coordinates.start : coordinates.stop] + self._problem.start
        ensemble.place(v, x)
        buffer = np.ascontiguousarray(states).reshape(2, len(v), 1, -1)
        self._add_gaps(Batch(buffer, -1, 1, *ensemble.shape[:2], coordinates))

    def add(self, batch: Batch) -> None:
        self._wander.add(batch)
        self._add_gaps(batch)

    def _add_gaps(self, batch: Batch) -> None:
        for draw in range(batch.size):
            for pair, level in enumerate((CHAIN, HALF)):
                moments = gap_moments(batch.buffer, (1, *batch.shape[1:]), level, FINE, draw)
                self.totals["gaps"][:, 1 + batch.first + draw, pair] += per_seed(moments, batch.seeds)

    def records(self) -> Array:
        gaps = self.totals["gaps"].reshape(len(self.totals["gaps"]), -1) / self._problem.chains
        return np.hstack([self._wander.records(), gaps])


class Convergence(Measurement):
    variables: ClassVar = {
        "steps": Variable("steps taken at each draw", _NO_CURVE),
        "distance": Variable("the coupling's upper estimate of W2 to the target", _NO_CURVE),
        "distance_se": Variable("the standard error of distance", _NO_CURVE),
        "distance_exact": Variable("W2 to a Gaussian target", _NO_CURVE),
        "distance_exact_limit": Variable("what distance_exact tends to, which is the exact bias"),
    }
    quantities = "gradients", "gradients_per_log", "gradients_exact", "gradients_exact_per_log"
    axes = "d", "epsilon"

    @property
    def levels(self) -> tuple[Level, ...]:
        return Ladder(self.scheme, self.problem.refine).levels[: FINE + 1]

    def layout(self, target: Target) -> Values:
        return {"size": Wander.size + 6 * (CURVE_DRAWS + 1)}

    def gatherer(self, target: Target, seeds: Sequence[int], draws: int) -> Gatherer:
        return _Gaps(self.problem, target.mode, len(seeds), draws)

    def _curves(self, values: Iterable[Array]) -> list[Array]:
        """Each metric's curve, NaN past the last draw."""
        count = self.problem.walk(self.point).draws + 1
        return [np.concatenate([curve[:count], _NO_CURVE[count:]]) for curve in values]

    def predict(self, eigenvalues: Array | None) -> Values:
        walk, scheme = self.problem.walk(self.point), self.point.scheme
        steps = walk.stride * np.arange(walk.draws + 1.0)
        values: Values = {"steps": self._curves([steps] * len(METRICS))}
        if eigenvalues is not None:
            start = 0.0, self.problem.start
            exact = theory.distance_after(scheme, eigenvalues, steps=steps, start=start, **self.dynamics)
            limit = theory.exact_bias(scheme, eigenvalues, **self.dynamics)
            values["distance_exact"] = self._curves(exact[metric] for metric in METRICS)
            values["distance_exact_limit"] = [limit[metric] for metric in METRICS]
        return values

    def estimate(self, records: Records) -> Values:
        wander, moments = split_wander(records)
        if not is_stationary(self.problem, wander):
            return for_every_metric(unresolved(NOT_STATIONARY))
        gaps = np.einsum("mk,sdpk->smdp", NORMS, moments.reshape(-1, CURVE_DRAWS + 1, 2, 3))
        values: Values = {"distance": self._curves(coupling_distance(gaps.mean(axis=0)))}
        if len(gaps) < MIN_SEEDS:
            return values | for_every_metric(unresolved(TOO_FEW_SEEDS))
        se = np.sqrt((len(gaps) - 1) * coupling_distance(leave_out_means(gaps)[1:]).var(axis=0))
        return values | {"verdict": ["resolved"] * len(METRICS), "distance_se": self._curves(se)}

    @classmethod
    def complete(cls, results: xr.Dataset, study: Values) -> xr.Dataset:
        results = results.assign_coords(epsilon=sorted(set(study["measure"]["epsilon"])))
        limit = results.distance_exact_limit  # on a Gaussian, NaN only if the scheme is unstable
        exact = Curves(results.distance_exact, limit.notnull(), ~(limit < results.epsilon))
        coupled = Curves(results.distance, results.verdict == "resolved", results.verdict == "diverged")
        results = results.assign(
            fewest_gradients(results, coupled, "") | fewest_gradients(results, exact, "_exact")
        )
        # A count that the study does not set out to give needs no excuse.
        if study["target"]["kind"] != "gaussian":
            results["gradients_exact_note"] = xr.full_like(results.gradients_exact_note, "")
        elif not study["run"]["refine"]:
            results = results.assign(
                {key: xr.full_like(results[key], "") for key in ("note", "gradients_note")}
            )
        return results.assign(_sampling_errors(results, coupled))

    @classmethod
    def systematic(cls, results: xr.Dataset, quantity: str) -> xr.DataArray | float:
        """Each count is above the minimum over all h by its own share of what the grid's spacing allows."""
        name = quantity.removesuffix("_per_log")
        return results[quantity] * (1 - results[f"{name}_lo"] / results[name]) / 2


def _sampling_errors(results: xr.Dataset, curves: Curves) -> dict[str, xr.DataArray]:
    """From the counts for curves moved by their standard error. If the higher misses ε, the lower serves."""
    low, high = (
        least_on_grid(results, curves._replace(distance=curves.distance + sign * results.distance_se))
        for sign in (-1, 1)
    )
    below = results.gradients - low
    se = (below + (high - results.gradients).where(high < np.inf, below)) / 2
    errors = {"gradients": se, "gradients_per_log": se / log_factor(results, curves.distance)}
    return {
        f"{name}_se": error.drop_attrs().assign_attrs(long_name=f"the standard error of {name}")
        for name, error in errors.items()
    }
