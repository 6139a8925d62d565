"""The error of one step from the target: α and β of Assumption 9, and the ratio in (10).

A fine chain supplies the starts. From each, the scheme and two fine references take one step on a shared
path. That is done on two independent paths and on their negatives. What the four errors have in common is β,
and the rest is α. The negatives cancel the part of α that is linear in the noise, which would hide β.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import xarray as xr

from ubusweep import theory
from ubusweep.chains import start_chains
from ubusweep.estimators.batch import Batch
from ubusweep.estimators.jackknife import MIN_SEEDS, RESOLVED_CONFIDENCE, TOO_FEW_SEEDS, function_of_means
from ubusweep.kernels.coupling import Coupling
from ubusweep.kernels.program import advance
from ubusweep.measurements.base import (
    Gatherer,
    Measurement,
    Records,
    Values,
    Variable,
    by_metric,
    for_every_metric,
    in_p_norm,
    per_seed,
    unresolved,
)
from ubusweep.measurements.stationarity import NOT_STATIONARY, Wander, is_stationary, split_wander
from ubusweep.metrics import METRICS, WEIGHTS, Array
from ubusweep.schemes import UBU, Level
from ubusweep.targets import Target
from ubusweep.theory.local_error import MAX_PHASE

ALPHA, BETA, PAIRING, DISTANCE, STATE = MOMENTS = range(5)
_ROUNDING = 1000 * np.finfo(float).eps  # of a state's size: the arithmetic shows in any smaller error
_MAX_SYSTEMATIC = 0.05


class _Trials(Gatherer):
    def __init__(self, measurement: LocalError, target: Target, seeds: Sequence[int], draws: int) -> None:
        problem, self._point, scheme = measurement.problem, measurement.point, Level(measurement.scheme)
        self._target, self._seeds, self._samples = target, seeds, draws * problem.chains
        # The second level starts from rest at the mode: the ξ of (10) for a chain that starts there.
        levels = scheme, scheme, Level(UBU, 2 * problem.refine), Level(UBU, 4 * problem.refine)
        self._coupling = Coupling(levels, **measurement.dynamics)
        self._wander = Wander(problem, target.mode, len(seeds), draws, level=0)
        self.totals = self._wander.totals | {"moments": np.zeros((len(seeds), len(MOMENTS), 2, 2))}

    def _trial(self, batch: Batch, starts: Array, rest: Array, path: int, sign: int) -> Array:
        """The step's error, and its outcome less that from `rest`, each shaped like `starts`."""
        streams = [self._point.stream(seed, f"trial {batch.first} {path}") for seed in self._seeds]
        trial = start_chains(self._target, self._coupling, streams, starts.shape[2], batch.coordinates)
        trial.place(*np.stack([starts, rest, starts, starts], axis=1))
        program = trial.assemble(advance(self._coupling, 1))
        trial.run(program._replace(term_weights=sign * program.term_weights), trial.new_draws(0))
        step, other, half, fine = trial.current().swapaxes(0, 1)
        return np.array([fine - step + (fine - half) / 3, step - other])

    def add(self, batch: Batch) -> None:
        self._wander.add(batch)
        # (v or x, seed, draw and chain, coordinate)
        starts = np.moveaxis(batch.states[:, 0], 1, 2).reshape(2, batch.seeds, -1, len(batch.coordinates))
        rest = np.zeros_like(starts)
        rest[1] = self._target.mode[batch.span]

        def add(moment: int, a: Array, b: Array) -> None:
            self.totals["moments"][:, moment] += per_seed((a[:, None] * b).reshape(2, 2, -1), batch.seeds)

        def add_noise(error: Array, response: Array) -> None:
            add(ALPHA, error, error / 2)
            add(PAIRING, response, error / 2)

        even = []
        for path in range(2):
            forward, negated = (self._trial(batch, starts, rest, path, sign) for sign in (1, -1))
            add_noise(*(forward - negated) / 2)
            even.append((forward + negated) / 2)
        add_noise(*(even[0] - even[1]))
        add(BETA, even[0][0], even[1][0])
        add(DISTANCE, starts - rest, starts - rest)
        add(STATE, starts, starts)

    def records(self) -> Array:
        moments = self.totals["moments"].reshape(len(self._seeds), -1) / self._samples
        return np.hstack([self._wander.records(), moments])


class LocalError(Measurement):
    variables: ClassVar = {
        "alpha": Variable("the norm of the one-step error about its mean given the start"),
        "alpha_se": Variable("the standard error of alpha"),
        "beta": Variable("the norm of the one-step error's mean given the start; NaN unless resolved"),
        "beta_se": Variable("the standard error of beta"),
        "systematic_share": Variable("the relative allowance in alpha and beta for the references' steps"),
        "ratio": Variable("the left side of (10) over its two norms, for a chain that starts at the mode"),
        "ratio_se": Variable("the standard error of ratio"),
        "alpha_exact": Variable("alpha for a Gaussian target"),
        "beta_exact": Variable("beta for a Gaussian target"),
        "alpha_theorem": Variable("C1·h^2.5, for UBU in the P norm where Theorem 11 applies"),
        "beta_theorem": Variable("C2·h³, likewise"),
        "ratio_theorem": Variable("C0·h, likewise"),
    }
    quantities = "alpha", "beta", "alpha_exact", "beta_exact"

    @property
    def levels(self) -> tuple[Level, ...]:
        return (Level(UBU, self.problem.refine),)

    def layout(self, target: Target) -> Values:
        return {"size": Wander.size + 4 * len(MOMENTS)}

    def gatherer(self, target: Target, seeds: Sequence[int], draws: int) -> Gatherer:
        return _Trials(self, target, seeds, draws)

    def predict(self, eigenvalues: Array | None) -> Values:
        constants, h = self.theorem().constants, self.point.h
        bounds = {"alpha": constants.C1 * h**2.5, "beta": constants.C2 * h**3, "ratio": constants.C0 * h}
        values: Values = {f"{name}_theorem": in_p_norm(bound) for name, bound in bounds.items()}
        if eigenvalues is not None and h * np.sqrt(self.problem.c * eigenvalues.max()) <= MAX_PHASE:
            exact = theory.exact_local_error(eigenvalues, scheme=self.point.scheme, **self.dynamics)
            values |= by_metric(
                [{"alpha_exact": exact[m].alpha, "beta_exact": exact[m].beta} for m in METRICS]
            )
        return values

    @classmethod
    def systematic(cls, results: xr.Dataset, quantity: str) -> xr.DataArray | float:
        return 0.0 if quantity.endswith("_exact") else results.systematic_share * results[quantity]

    @property
    def _systematic_share(self) -> float:
        """An allowance for the bias of the starts, and for the references' error at high friction."""
        problem = self.problem
        return (self.point.h / problem.refine) ** 2 * max(problem.c * problem.L, problem.gamma**2 / 32) / 6

    def estimate(self, records: Records) -> Values:
        wander, moments = split_wander(records)
        if self._systematic_share > _MAX_SYSTEMATIC:
            return for_every_metric(unresolved("the references are too coarse: raise refine"))
        if not is_stationary(self.problem, wander):
            return for_every_metric(unresolved(NOT_STATIONARY))
        blocks = moments.reshape(-1, len(MOMENTS), 4)
        return by_metric([self._estimate(blocks @ WEIGHTS[metric].ravel()) for metric in METRICS])

    def _estimate(self, moments: Array) -> Values:
        alpha, beta = (function_of_means(np.asarray, moments[:, moment]) for moment in (ALPHA, BETA))
        rounding = _ROUNDING**2 * moments[:, STATE].mean()
        if alpha.value < rounding:
            return unresolved("the error is lost in rounding: raise h")
        ratio = function_of_means(lambda m: m[:, PAIRING] / np.sqrt(m[:, ALPHA] * m[:, DISTANCE]), moments)
        # On a Gaussian the difference of two chains has no noise, so the ratio is 0 but for rounding.
        exists = ratio.value**2 * moments[:, DISTANCE].mean() > rounding
        result: Values = {
            "alpha": alpha.root().value,
            "alpha_se": alpha.root().se,
            "ratio": abs(ratio.value) * exists,
            "ratio_se": ratio.se * exists,
            "systematic_share": self._systematic_share,
        }
        if len(moments) < MIN_SEEDS:
            return result | unresolved(TOO_FEW_SEEDS)
        if beta.value <= beta.margin(RESOLVED_CONFIDENCE) + rounding:
            return result | unresolved("beta is not told apart from 0")
        return result | {"verdict": "resolved", "beta": beta.root().value, "beta_se": beta.root().se}
