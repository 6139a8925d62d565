"""Whether a step is unstable, found before the chain has had time to overflow."""

from collections.abc import Callable
from functools import cache

import numpy as np

from ubusweep import theory
from ubusweep.kernels.coupling import Coupling
from ubusweep.metrics import Array
from ubusweep.schemes import Level
from ubusweep.store.cells import Outcome
from ubusweep.targets import Gaussian, Product, Target

_FAR = 30  # standard deviations


def _largest_curvature(target: Target, x: Array, spacing: float) -> float:
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

    def hessian_times(padded: Array) -> Array:
        direction = padded.ravel()[:-2]  # ARPACK needs three dimensions
        step = spacing / (np.linalg.norm(direction) or 1.0)
        ahead, behind = target.grad(x + np.outer([step, -step], direction))
        return np.append((ahead - behind) / (2 * step), [0, 0])

    operator = LinearOperator((target.d + 2,) * 2, hessian_times, dtype=float)
    try:
        return float(
            eigsh(operator, 1, which="LA", v0=np.cos(np.arange(target.d + 2)), tol=1e-4, maxiter=100)[0][0]
        )
    except ArpackError:
        return 0.0  # unknown, so the run itself must show it


def stability_test(target: Target) -> Callable[[Coupling], Outcome]:
    """A chain runs away if its linear step is unstable at a curvature that the target keeps far out."""
    L = target.constants["L"].value

    @cache
    def far_curvatures() -> Array:
        if isinstance(target, Gaussian):
            return target.eigenvalues
        if isinstance(target, Product):
            return np.array([target.m])
        offsets = np.outer([0, _FAR, -_FAR], np.random.default_rng(0).standard_normal(target.d)) / np.sqrt(L)
        found = min(_largest_curvature(target, target.mode + offset, 1e-3 / np.sqrt(L)) for offset in offsets)
        return np.array([found] if found > 0 else [])

    @cache
    def unstable(level: Level, h: float, gamma: float, c: float) -> bool:
        def stable(curvatures: Array) -> bool:
            return not len(curvatures) or theory.is_stable(
                level.scheme.name, curvatures, h / level.substeps, gamma, c
            )

        return not stable(np.linspace(L / 256, L, 256)) and not stable(far_curvatures())

    def test(coupling: Coupling) -> Outcome:
        chain, *others = (
            unstable(level, coupling.h, coupling.gamma, coupling.c) for level in coupling.levels
        )
        return Outcome.DIVERGED if chain else Outcome.REFERENCE_DIVERGED if any(others) else Outcome.FINISHED

    return test
