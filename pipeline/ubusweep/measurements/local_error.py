"""The error of one step from the target: α and β of Assumption 9, and the ratio in (10).

A fine chain supplies the starts. From each, the scheme and two fine references take one step on a shared
path, twice with independent noise. What the two errors have in common is β, and the rest is α.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from ubusweep import theory
from ubusweep.chains import start_chains
from ubusweep.estimators.batch import Batch
from ubusweep.estimators.jackknife import MIN_SEEDS, function_of_means
from ubusweep.kernels.coupling import Coupling
from ubusweep.kernels.program import advance, assemble
from ubusweep.measurements.base import (
    Gatherer,
    Measurement,
    Records,
    Values,
    Variable,
    by_metric,
    in_p_norm,
    per_seed,
)
from ubusweep.metrics import METRICS, WEIGHTS, Array
from ubusweep.schemes import UBU, Level
from ubusweep.targets import Target

ALPHA, BETA, PAIRING, DISTANCE = MOMENTS = range(4)


class _Trials(Gatherer):
    def __init__(self, measurement: "LocalError", target: Target, seeds: Sequence[int], draws: int) -> None:
        problem, self._point, scheme = measurement.problem, measurement.point, Level(measurement.scheme)
        self._target, self._seeds, self._samples = target, seeds, draws * problem.chains
        # The second level starts from rest at the mode: the ξ of (10) for a chain that starts there.
        levels = scheme, scheme, Level(UBU, 2 * problem.refine), Level(UBU, 4 * problem.refine)
        self._coupling = Coupling(levels, **measurement.dynamics)
        self.totals = {"moments": np.zeros((len(seeds), len(MOMENTS), 2, 2))}

    def add(self, batch: Batch) -> None:
        starts = np.moveaxis(batch.states[:, 0], 1, 2).reshape(2, batch.seeds, -1, len(batch.coordinates))
        rest = np.zeros_like(starts)
        rest[1] = self._target.mode[batch.span]
        outcomes = []
        for replicate in range(2):
            streams = [self._point.stream(seed, f"trial {batch.first} {replicate}") for seed in self._seeds]
            trial = start_chains(self._target, self._coupling, streams, starts.shape[2], batch.coordinates)
            trial.place(*np.stack([starts, rest, starts, starts], axis=1))
            trial.run(assemble(self._coupling, advance(self._coupling, 1)), trial.new_draws(0))
            step, other, half, fine = trial.current().swapaxes(0, 1)
            outcomes.append(np.array([fine + (fine - half) / 3 - step, step - other]))
        (error, _), (again, _) = outcomes
        noise, response = (outcomes[0] - outcomes[1]) / np.sqrt(2)
        pairs = (noise, noise), (error, again), (response, noise), (starts - rest, starts - rest)
        for moment, (a, b) in enumerate(pairs):
            self.totals["moments"][:, moment] += per_seed((a[:, None] * b).reshape(2, 2, -1), batch.seeds)

    def records(self) -> Array:
        return self.totals["moments"].reshape(len(self._seeds), -1) / self._samples


class LocalError(Measurement):
    variables: ClassVar = {
        "alpha": Variable("the norm of the one-step error about its mean given the start"),
        "alpha_se": Variable("the standard error of alpha"),
        "beta": Variable("the norm of the one-step error's mean given the start; NaN unless resolved"),
        "beta_se": Variable("the standard error of beta"),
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
        return {"size": 4 * len(MOMENTS)}

    def gatherer(self, target: Target, seeds: Sequence[int], draws: int) -> Gatherer:
        return _Trials(self, target, seeds, draws)

    def predict(self, eigenvalues: Array | None) -> Values:
        constants, h = self.theorem().constants, self.point.h
        bounds = {"alpha": constants.C1 * h**2.5, "beta": constants.C2 * h**3, "ratio": constants.C0 * h}
        values: Values = {f"{name}_theorem": in_p_norm(bound) for name, bound in bounds.items()}
        if eigenvalues is not None:
            exact = theory.exact_local_error(eigenvalues, scheme=self.point.scheme, **self.dynamics)
            values |= by_metric(
                [{"alpha_exact": exact[m].alpha, "beta_exact": exact[m].beta} for m in METRICS]
            )
        return values

    def estimate(self, records: Records) -> Values:
        blocks = np.concatenate(list(records())).reshape(-1, len(MOMENTS), 4)
        return by_metric([self._estimate(blocks @ WEIGHTS[metric].ravel()) for metric in METRICS])

    @staticmethod
    def _estimate(moments: Array) -> Values:
        alpha, beta = (function_of_means(np.asarray, moments[:, moment]) for moment in (ALPHA, BETA))
        ratio = function_of_means(lambda m: m[:, PAIRING] / np.sqrt(m[:, ALPHA] * m[:, DISTANCE]), moments)
        result: Values = {"verdict": "unresolved", "alpha": alpha.root().value, "alpha_se": alpha.root().se}
        result |= {"ratio": abs(ratio.value), "ratio_se": ratio.se}
        if len(moments) < MIN_SEEDS:
            return result | {"note": f"an error bar needs at least {MIN_SEEDS} seeds"}
        if beta.value <= beta.margin(0.99):
            return result | {"note": "beta is not told apart from 0"}
        return result | {"verdict": "resolved", "beta": beta.root().value, "beta_se": beta.root().se}
