"""Filling in a study's defaults from its target."""

import numpy as np

from ubusweep.errors import InputError
from ubusweep.study.problem import Problem, relaxation_time
from ubusweep.study.spec import Study
from ubusweep.targets import Target
from ubusweep.targets.separable import SeparableTarget

RUN_RELAXATIONS = {"bias": 50, "local_error": 50, "convergence": 20}
BURN_IN_RELAXATIONS = 10
# Schemes with an O flow stray further from their references, and need about this many coordinates' worth of
# a default run to be as precise as UBU is with 200.
_STRETCH_BELOW, _MAX_STRETCH = 1600, 8.0
_KEPT_STATES = 100
_KEPT_COORDINATES = 2**20  # by default, over all of a cell's kept states


def probe(target: Target) -> list[float]:
    """Sizes of the gradient at fixed points. They move when the model's data or helper code do."""
    if isinstance(target, SeparableTarget):
        return []
    index = np.arange(1, target.d + 1)
    x = np.sin(np.outer([1.0, 2.0, 3.0], index)) / np.sqrt(target.constants["L"].value)
    g = target.grad(x)
    return [float(value) for weight in (1, 1 + np.cos(index)) for value in np.linalg.norm(g * weight, axis=1)]


def resolve(study: Study, target: Target) -> Problem:
    """The problem at the target's d, as yet with no layout."""
    target.check()
    constants, run, gamma = target.constants, study.run, study.dynamics.gamma
    m, c = constants["m"].value, study.dynamics.c or 1 / constants["L"].value
    if m <= 0 and (run.time is None or run.burn_in is None):
        raise InputError("[run] time and burn_in are required, since the target is not strongly convex")
    relaxation = relaxation_time(m, gamma, c) if m > 0 else np.inf
    keep = min(_KEPT_STATES, max(1, _KEPT_COORDINATES // (target.d * run.chains)))
    stretch = min(_MAX_STRETCH, max(1.0, _STRETCH_BELOW / (target.d * run.chains)))
    # Draws closer than the fastest relaxation add little: four times that apart, the variance is a fifth
    # higher. General features cost as much as four steps a draw, and the others about one.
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
