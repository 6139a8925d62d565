"""The kinds of study. Each says which chains run, what is gathered from them, and what that gives."""

from dataclasses import replace

from ubusweep.measurements.base import Measurement
from ubusweep.measurements.bias import Bias
from ubusweep.measurements.convergence import Convergence
from ubusweep.measurements.local_error import LocalError
from ubusweep.study.cells import Point
from ubusweep.study.problem import Problem
from ubusweep.study.resolve import resolve
from ubusweep.study.spec import Study
from ubusweep.targets import Target

KINDS: dict[str, type[Measurement]] = {"bias": Bias, "local_error": LocalError, "convergence": Convergence}


def measurement_at(problem: Problem, point: Point) -> Measurement:
    return KINDS[problem.kind](problem, point)


def pose_problem(study: Study, target: Target) -> Problem:
    """The study at the target's d, checked and complete."""
    problem = resolve(study, target)
    for scheme in study.dynamics.schemes:
        problem.walk(point := Point(scheme, target.d, study.grid.h[0]))  # refuses too many steps
    measurement = measurement_at(problem, point)
    return replace(problem, layout=measurement.layout(target) if problem.refine else {"size": 0})
