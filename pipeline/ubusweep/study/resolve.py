"""Filling in a study's defaults from its target."""

from collections.abc import Sequence

import numpy as np

from ubusweep.errors import InputError
from ubusweep.metrics import Array
from ubusweep.study.problem import Problem, relaxation_time
from ubusweep.study.spec import Study
from ubusweep.targets import Python, Target
from ubusweep.targets.separable import SeparableTarget
from ubusweep.theory.checks import require_positive

RUN_RELAXATIONS = {"bias": 50, "local_error": 50, "convergence": 20}
BURN_IN_RELAXATIONS = 10
# Schemes with an O flow stray further from their references, and need about this many coordinates' worth of
# a default run to be as precise as UBU is with 200.
_STRETCH_BELOW, _MAX_STRETCH = 1600, 8.0
_KEPT_STATES = 100
_KEPT_COORDINATES = 2**20  # by default, over all of a cell's kept states


def _gradient_sizes(target: Target, centre: Array | float, curvatures: Sequence[float]) -> list[float]:
    """At fixed points around a centre, as far out as those curvatures allow, and many if d is small."""
    rows = min(32, max(1, 256 // target.d))
    index = np.arange(1, rows * target.d + 1).reshape(rows, target.d)
    gradients = (
        target.grad(centre + 2 * np.sin(index * (1 + k)) / np.sqrt(each)) for k, each in enumerate(curvatures)
    )
    return [float(np.linalg.norm(g * weight)) for g in gradients for weight in (1, 1 + np.cos(index))]


def probe(target: Target) -> dict[str, list[float]]:
    """Numbers that move when a model's data or helper code do. A built-in target is known by its keys."""
    if not isinstance(target, Python):
        return {}
    m, L = (target.constants[name].value for name in "mL")
    try:
        near_mode = _gradient_sizes(target, target.mode, [16 * L, L, max(m, L / 100)])
        return {"origin": _gradient_sizes(target, 0.0, [4 * L] * 2), "mode": near_mode}
    except Exception as error:
        raise InputError(f"[target] grad failed near the mode for d = {target.d}: {error!r}") from error


def resolve(study: Study, target: Target) -> Problem:
    """The problem at the target's d, as yet with no layout."""
    target.check()
    constants, run, gamma = target.constants, study.run, study.dynamics.gamma
    m, c = constants["m"].value, study.dynamics.c or 1 / constants["L"].value
    scales = {"L": constants["L"].value, "gamma": gamma, "c": c} | ({"m": m} if m > 0 else {})
    for h in study.grid.h[0], study.grid.h[-1]:
        require_positive(**scales, h=h)  # beyond its range, squares and products overflow
    if m <= 0 and (run.time is None or run.burn_in is None):
        raise InputError("[run] time and burn_in are required, since the target is not strongly convex")
    relaxation = relaxation_time(m, gamma, c) if m > 0 else np.inf
    keep = min(_KEPT_STATES, max(1, _KEPT_COORDINATES // (target.d * run.chains)))
    stretch = min(_MAX_STRETCH, max(1.0, _STRETCH_BELOW / (target.d * run.chains)))
    # Draws closer than the fastest relaxation add little: four times that apart, the variance is a fifth
    # higher. A draw of general features takes nine gradients or more, and one of the others none.
    separable, fastest = isinstance(target, SeparableTarget), relaxation_time(constants["L"].value, gamma, c)
    return Problem(
        kind=study.measure.kind,
        d=target.d,
        constants={name: (float(value), basis) for name, (value, basis) in constants.items()},
        convex=bool(target.convex),
        separable=separable,
        probe=probe(target),
        gamma=gamma,
        c=c,
        time=run.time or RUN_RELAXATIONS[study.measure.kind] * relaxation,
        stretch=stretch if run.time is None and study.measure.kind == "bias" else 1.0,
        burn_in=BURN_IN_RELAXATIONS * relaxation if run.burn_in is None else run.burn_in,
        spacing=(fastest / 2, 8, 1.5 * fastest) if separable else (fastest, 32, 4 * fastest),
        chains=run.chains,
        refine=run.refine,
        keep=(keep if study.measure.kind == "bias" else 0) if run.keep is None else run.keep,
        start=study.measure.start,
        layout={},
    )
