"""The error of ubusweep's estimate and of POT's, each given the same CPU time on one core.

POT's estimates compare independent draws of UBU's stationary law with exact draws of a Gaussian target.
Drawing is not counted in their time. Each gets the most samples that fit, or the fewest tried.
"""

# ruff: noqa: E402
from timing import best_time, markdown, use_one_core

use_one_core()

import sys
import time
from pathlib import Path

import numpy as np
import ot

from ubusweep import theory
from ubusweep.estimators.transport import embed, exact_distance, sliced_distance

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from in_memory import InMemory

METHODS = {
    "exact": exact_distance,
    "sliced": sliced_distance,
    "Bures": ot.gaussian.empirical_bures_wasserstein_distance,
}


def draws(covariances, count, random):
    v, x = np.einsum(
        "dij,jnd->ind", np.linalg.cholesky(covariances), random.normal(size=(2, count, len(covariances)))
    )
    return embed(v, x)


def within_budget(method, chain, target, seconds):
    random, count, found = np.random.default_rng(0), 200, None
    while True:
        samples = draws(chain, count, random), draws(target, count, random)
        start = time.process_time()
        value = float(method(*samples))
        if time.process_time() - start > seconds:
            return found or (value, count)
        found, count = (value, count), int(count * 1.3)


def compare(d, h):
    point, eigenvalues = InMemory({"kind": "gaussian", "L": 4}, d, h), np.linspace(1, 4, d)
    seconds, ours = best_time(lambda: point.estimate(range(64)), 1), point.estimate(range(64))["P"]
    chain = theory.stationary_covariance("ubu", eigenvalues, h, 2, 0.25)
    target = np.array([np.diag([0.25, 1 / value]) for value in eigenvalues])
    found = [within_budget(method, chain, target, seconds) for method in METHODS.values()]
    cells = [f"{value / ours['w2_exact'] - 1:+,.0%} ({count:,})" for value, count in found]
    return [
        d,
        h,
        f"{ours['w2_exact']:.3g}",
        f"{seconds:.2f}",
        f"{ours['w2'] / ours['w2_exact'] - 1:+.2%}",
        *cells,
    ]


if __name__ == "__main__":
    rows = [compare(d, h) for d in (16, 256) for h in (0.5, 0.125)]
    print(
        markdown(
            ["d", "h", "True bias", "Seconds", "ubusweep", *(f"POT {name} (samples)" for name in METHODS)],
            rows,
        )
    )
