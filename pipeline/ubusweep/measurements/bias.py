"""The stationary bias: the W2 distance from a scheme's stationary law to the target."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from ubusweep import theory
from ubusweep.estimators import mixing
from ubusweep.estimators.dual import Solution, System, remove_linear_terms, solve
from ubusweep.estimators.features import features_for
from ubusweep.estimators.features.base import Basis
from ubusweep.estimators.jackknife import MIN_SEEDS, RESOLVED_CONFIDENCE, TOO_FEW_SEEDS, function_of_means
from ubusweep.estimators.ladder import Ladder
from ubusweep.kernels.base_vectors import G, Y
from ubusweep.measurements.base import (
    Measurement,
    Records,
    Values,
    Variable,
    by_metric,
    coupling_distance,
    for_every_metric,
    in_p_norm,
)
from ubusweep.measurements.bias_statistics import (
    BIAS,
    DRIFT,
    LAST_CORRECTION,
    UBU_BIAS,
    BiasStatistics,
    record_type,
)
from ubusweep.measurements.stationarity import MAX_MISSING_VARIANCE, relaxation_seen
from ubusweep.metrics import METRICS, WEIGHTS, Array
from ubusweep.schemes import Level
from ubusweep.targets import Target

_DRIFT_CONFIDENCE = 0.9999
_MAX_ASYMMETRY = 0.25
_LINEARISATION_DOUBT = 0.4  # the spread of `Basis.linearised` over schemes, against exact answers
_MISSED_WITH_O = 3  # a bias in v alone is the hardest for few features to fit
_SEEDS_FOR_MIXING = 8
_MAX_OUTSIDE = 1e-6


class Bias(Measurement):
    variables: ClassVar = {
        "w2": Variable("the bias, estimated from samples; NaN unless resolved"),
        "w2_se": Variable("the standard error of w2"),
        "w2_lo": Variable("lower end of the 95% interval, with systematic error; 0 if unresolved"),
        "w2_hi": Variable("upper end of the 95% interval, with systematic error"),
        "w2_systematic": Variable("the allowance on each side for extrapolation, linearisation and burn-in"),
        "feature_gain": Variable("the share of w2 that the last features added"),
        "w2_upper": Variable("the coupling's upper estimate; it measures the strong error, not the bias"),
        "w2_upper_se": Variable("the standard error of w2_upper"),
        "w2_exact": Variable("the exact bias of a Gaussian target"),
        "w2_theorem": Variable("Theorem 10's stationary term, for UBU in the P norm where it applies"),
        "gradients_per_time": Variable("gradient evaluations that the scheme needs for a unit of time"),
    }
    quantities = "w2", "w2_upper", "w2_exact", "w2_theorem"

    @cached_property
    def ladder(self) -> Ladder:
        return Ladder(self.scheme, self.problem.refine)

    @property
    def levels(self) -> tuple[Level, ...]:
        return self.ladder.levels

    def layout(self, target: Target) -> Values:
        basis = features_for(target, self.ladder, **self.dynamics).basis
        return {"size": record_type(basis, target.d).itemsize // 8, "basis": basis._asdict()}

    def gatherer(self, target: Target, seeds: Sequence[int], draws: int) -> BiasStatistics:
        features = features_for(target, self.ladder, **self.dynamics)
        return BiasStatistics(self.problem, features, target.mode, len(seeds), draws)

    def predict(self, eigenvalues: Array | None) -> Values:
        values = for_every_metric({"gradients_per_time": self.scheme.gradients_per_step / self.point.h})
        values["w2_theorem"] = in_p_norm(self.theorem().stationary)
        if eigenvalues is not None:
            exact = theory.exact_bias(self.point.scheme, eigenvalues, **self.dynamics)
            values["w2_exact"] = [exact[metric] for metric in METRICS]
        return values

    @classmethod
    def systematic(cls, results: xr.Dataset, quantity: str) -> xr.DataArray | float:
        if quantity != "w2":
            return 0.0
        # A share that the features miss everywhere alike does not move an exponent.
        gain = results.feature_gain.fillna(0)
        typical = gain.sum(cls.axes) / results.feature_gain.count(cls.axes).clip(min=1)
        return results.w2_systematic + abs(gain - typical) * results.w2

    @cached_property
    def _basis(self) -> Basis:
        return Basis(**self.problem.layout["basis"])

    def _read(self, records: Records) -> dict[str, Array]:
        """Each field over the seeds, with the d-vectors replaced by their products between seeds."""
        record = record_type(self._basis, self.problem.d)
        parts: dict[str, list[Array]] = {name: [] for name in record.names or () if name != "vectors"}
        total: Any = 0
        means: list[Array] = []
        for block in records():
            fields = np.ascontiguousarray(block).view(record)[:, 0]
            total = total + fields["vectors"].sum(axis=0)
            for name, part in parts.items():
                part.append(fields[name].copy())
            if self._basis.mixing is not None:
                means += [seed[[Y, G]] for seed in fields["vectors"][: _SEEDS_FOR_MIXING - len(means)]]
        others = max(sum(map(len, parts["gaps"])) - 1, 1)
        if self._basis.mixing is not None:
            vectors = (np.ascontiguousarray(block).view(record)[:, 0]["vectors"] for block in records())
            parts["cross"] = [own @ (total - own).swapaxes(1, 2) / others for own in vectors]
            parts["slowest"] = [np.array([mixing.slowest_curvature(*np.swapaxes(means, 0, 1))])]
        return {name: np.concatenate(part) for name, part in parts.items()}

    def estimate(self, records: Records) -> Values:
        fields = self._read(records)
        return by_metric([self._estimate(fields, index) for index in range(len(METRICS))])

    def _estimate(self, fields: dict[str, Array], metric: int) -> Values:
        upper = function_of_means(coupling_distance, fields["gaps"][:, metric])
        result: Values = {"verdict": "unresolved", "w2_upper": upper.value}
        time = self.problem.duration(self.point.scheme)
        relaxation = relaxation_seen(self.problem, fields["wander"], time, *fields.get("slowest", ()))
        transient = mixing.transient(relaxation, self.problem.burn_in, time)
        if upper.seeds < MIN_SEEDS:
            return result | {"note": TOO_FEW_SEEDS}
        if transient > MAX_MISSING_VARIANCE:
            return result | {"note": "the chains had not forgotten their start: lengthen burn_in and time"}
        result["w2_upper_se"] = upper.se
        system, core = self._system(fields, metric)
        solution = solve(system)
        if solution.asymmetry > _MAX_ASYMMETRY or fields["outside"].mean() > _MAX_OUTSIDE:
            return result | {"note": "the chain is too far from the target for this estimate: lower h"}
        if self._drifts(solution):
            return result | {"note": "the bias still drifts during the run: lengthen burn_in"}

        factor, gain = 1 + self._basis.linearised * solution.linearisation_loss, 0.0
        square = solution.squares[BIAS].times(factor**2)
        w2 = square.root()
        if not core.all():
            gain = max(0, w2.value - factor * solve(system.restricted(core)).squares[BIAS].root().value)
        relative = transient + _LINEARISATION_DOUBT * solution.linearisation_loss
        allowance = self._extrapolation_error(solution, fields) + relative * w2.value
        missed = self._basis.missed * (_MISSED_WITH_O if self.scheme.needs_antithetic else 1)
        high = math.sqrt(max(square.value, 0) + square.margin())
        result |= {
            "w2_lo": 0.0,
            "w2_hi": high * (1 + missed) + allowance + self._basis.missed_per_gain * gain,
            "w2_systematic": allowance,
        }
        if not square.value - square.margin(RESOLVED_CONFIDENCE) > allowance**2:
            return result | {"note": "not told apart from 0: w2_hi is the finding"}
        low = math.sqrt(square.value - square.margin()) - allowance
        return result | {
            "verdict": "resolved",
            "w2": w2.value,
            "w2_se": w2.se,
            "w2_lo": low,
            "feature_gain": gain / w2.value,
        }

    def _system(self, fields: dict[str, Array], metric: int) -> tuple[System, Any]:
        """The system of the features that suit a metric, and which of them are the core."""
        basis, name = self._basis, METRICS[metric]
        system = System(fields["shifts"], fields["grams"][:, metric], np.zeros(fields["shifts"].shape[:2]))
        if basis.mixing is not None:
            system = remove_linear_terms(*system[:2], fields["cross"], np.array(basis.mixing), WEIGHTS[name])
        used = np.array(basis.positional) | (name != "x")
        return system.restricted(used), np.array(basis.core)[used]

    @staticmethod
    def _drifts(solution: Solution) -> bool:
        """Whether the first eighth of the run differs from the rest, by enough to matter."""
        drift, bias = (function_of_means(np.asarray, solution.projections[:, k]) for k in (DRIFT, BIAS))
        clear = solution.squares[BIAS].value > solution.squares[BIAS].margin()  # else the feature is noise
        return clear and abs(drift.value) > max(drift.margin(_DRIFT_CONFIDENCE), 8 * bias.se)

    def _extrapolation_error(self, solution: Solution, fields: dict[str, Array]) -> float:
        """The last correction, times the ratio by which the series falls, and what rounding can do."""
        problem, h = self.problem, self.point.h
        last, whole = (solution.squares[contrast].root().value for contrast in (LAST_CORRECTION, UBU_BIAS))
        # On Gaussians the ratio stayed below 0.36 of this product; rougher targets show theirs in the data.
        ratio = 0.5 * h**2 * max(problem.c * problem.L, problem.gamma**2 / 4)
        if problem.refine > 2 and whole:
            ratio = max(ratio, 3 * min(1, last / whole * problem.refine**4 / 4))
        # One rounding in a step's friction changes the temperature by this share.
        rounding = np.finfo(float).eps * (1 + problem.refine / (problem.gamma * h))
        spread = math.sqrt(problem.d * problem.c + 2 * abs(fields["wander"][:, 1].mean()) / problem.chains)
        return float(last * ratio + rounding * spread)
