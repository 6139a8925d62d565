"""The distance to the target after n steps from a given start, and the gradients that it takes to reach ε.

References reach stationarity first; then the chain is put at the start and follows the same path. Its root
mean square gap to them is an upper estimate of W2, which levels off at the scheme's strong error.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import xarray as xr

from ubusweep import theory
from ubusweep.estimators.batch import Batch
from ubusweep.estimators.jackknife import MIN_SEEDS, leave_out_means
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
    per_seed,
)
from ubusweep.metrics import METRICS, Array
from ubusweep.schemes import Level, parse_scheme
from ubusweep.study.problem import CURVE_DRAWS, Problem
from ubusweep.targets import Target

_NO_CURVE = np.full(CURVE_DRAWS + 1, np.nan)


class _Gaps(Gatherer):
    def __init__(self, problem: Problem, mode: Array, seeds: int) -> None:
        self._problem, self._mode = problem, mode
        self.totals = {"gaps": np.zeros((seeds, CURVE_DRAWS + 1, 2, 3))}

    def after_burn_in(self, ensemble: Ensemble, coordinates: range) -> None:
        v, x = states = ensemble.current()
        v[CHAIN], x[CHAIN] = 0, self._mode[coordinates.start : coordinates.stop] + self._problem.start
        ensemble.place(v, x)
        buffer = np.ascontiguousarray(states).reshape(2, len(v), 1, -1)
        self.add(Batch(buffer, -1, 1, *ensemble.shape[:2], coordinates))

    def add(self, batch: Batch) -> None:
        for draw in range(batch.size):
            for pair, level in enumerate((CHAIN, HALF)):
                moments = gap_moments(batch.buffer, (1, *batch.shape[1:]), level, FINE, draw)
                self.totals["gaps"][:, 1 + batch.first + draw, pair] += per_seed(moments, batch.seeds)

    def records(self) -> Array:
        return self.totals["gaps"].reshape(len(self.totals["gaps"]), -1) / self._problem.chains


def steps_to_reach(distance: Array, steps: Array, epsilon: float) -> Array:
    """The first step after which each curve, along the last axis, stays within ε. Infinite if it does not."""
    last = np.where(distance > epsilon, np.arange(distance.shape[-1]), -1).max(axis=-1, keepdims=True)
    around = np.clip(last + np.arange(2), 0, distance.shape[-1] - 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        above, below = np.moveaxis(np.log(np.take_along_axis(distance, around, -1) / epsilon), -1, 0)
        before, after = np.moveaxis(
            np.take_along_axis(np.broadcast_to(steps, distance.shape), around, -1), -1, 0
        )
        crossing = np.ceil(before + (after - before) * above / (above - below))  # the decay is exponential
    return np.where(below <= 0, np.where(last[..., 0] < 0, 0, crossing), np.inf)


class Convergence(Measurement):
    variables: ClassVar = {
        "steps": Variable("steps taken at each draw", _NO_CURVE),
        "distance": Variable("the coupling's upper estimate of W2 to the target", _NO_CURVE),
        "distance_se": Variable("the standard error of distance", _NO_CURVE),
        "distance_exact": Variable("W2 to a Gaussian target", _NO_CURVE),
    }
    quantities = "gradients", "gradients_per_log", "gradients_exact", "gradients_exact_per_log"
    axes = "d", "epsilon"

    @property
    def levels(self) -> tuple[Level, ...]:
        return Ladder(self.scheme, self.problem.refine).levels[: FINE + 1]

    def layout(self, target: Target) -> Values:
        return {"size": 6 * (CURVE_DRAWS + 1)}

    def gatherer(self, target: Target, seeds: Sequence[int], draws: int) -> Gatherer:
        return _Gaps(self.problem, target.mode, len(seeds))

    def _curves(self, values: Array) -> list[Array]:
        """Each metric's curve, NaN past the last draw."""
        count = self.problem.walk(self.point).draws + 1
        return [np.concatenate([curve[:count], _NO_CURVE[count:]]) for curve in values]

    def predict(self, eigenvalues: Array | None) -> Values:
        steps = self.problem.walk(self.point).stride * np.arange(CURVE_DRAWS + 1)
        values = {"steps": self._curves(np.array([steps] * len(METRICS)))}
        if eigenvalues is not None:
            start = 0.0, self.problem.start
            exact = theory.distance_after(
                self.point.scheme, eigenvalues, steps=steps, start=start, **self.dynamics
            )
            values["distance_exact"] = self._curves(np.array([exact[metric] for metric in METRICS]))
        return values

    def estimate(self, records: Records) -> Values:
        gaps = np.einsum(
            "mk,sdpk->smdp", NORMS, np.concatenate(list(records())).reshape(-1, CURVE_DRAWS + 1, 2, 3)
        )
        values: Values = {"distance": self._curves(coupling_distance(gaps.mean(axis=0)))}
        if len(gaps) < MIN_SEEDS:
            return values | {
                "verdict": ["unresolved"] * 2,
                "note": [f"an error bar needs at least {MIN_SEEDS} seeds"] * 2,
            }
        se = np.sqrt((len(gaps) - 1) * coupling_distance(leave_out_means(gaps)[1:]).var(axis=0))
        return values | {"verdict": ["resolved"] * 2, "distance_se": self._curves(se)}

    @classmethod
    def complete(cls, results: xr.Dataset, study: Values) -> xr.Dataset:
        results = results.assign_coords(epsilon=sorted(set(study["measure"]["epsilon"])))
        per_step = xr.DataArray(
            [parse_scheme(name).gradients_per_step for name in results.scheme.values], dims="scheme"
        )

        def cost(distance: xr.DataArray) -> xr.DataArray:
            counts = [
                steps_to_reach(distance.values, results.steps.values, e) for e in results.epsilon.values
            ]
            return xr.DataArray(np.stack(counts, axis=-1), dims=(*distance.dims[:-1], "epsilon")) * per_step

        def fewest(costs: xr.DataArray) -> xr.DataArray:
            return costs.min("h").where(np.isfinite(costs.min("h")))

        for suffix in ("", "_exact"):
            distance = results["distance" + suffix]
            costs, start = cost(distance), distance.isel(draw=0).max("h")
            best = fewest(costs)
            factor = np.log((start / results.epsilon).where(start > results.epsilon))
            meaning = "the fewest gradient evaluations that reach ε, over the grid's h"
            results[f"gradients{suffix}"] = best.assign_attrs(long_name=meaning)
            results[f"gradients{suffix}_per_log"] = (best / factor).assign_attrs(
                long_name="those over log(W₀/ε)"
            )
            chosen = results.h.values[costs.argmin("h").values]
            results[f"best_h{suffix}"] = (
                best.copy(data=chosen).where(best.notnull()).assign_attrs(long_name="their h")
            )
            if not suffix:
                low, high = (fewest(cost(distance + sign * results.distance_se)) for sign in (-1, 1))
                results["gradients_se"] = (high - low) / 2
                results["gradients_per_log_se"] = results.gradients_se / factor
        return results
