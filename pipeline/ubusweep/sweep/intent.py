"""Checking a study, alone and against the store that is there, before anything is written."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from ubusweep.errors import InputError
from ubusweep.measurements import pose_problem
from ubusweep.store.cells import State, cell_states, wanted_cells
from ubusweep.store.extending import check_problem, check_study, extended
from ubusweep.store.root import PathLike, Store
from ubusweep.study.cells import Point
from ubusweep.study.problem import Problem
from ubusweep.study.resolve import resolve
from ubusweep.study.spec import Study
from ubusweep.sweep.footprint import peak_memory, require_buildable
from ubusweep.threads import one_blas_thread

Problems = dict[int, Problem]


class Intent(NamedTuple):
    """A study that has passed every check: its store as it will be, and the memory for each d."""

    store: Store
    memory: dict[int, int]

    def remaining(self) -> Any:
        """The study's cells that are not complete."""
        return wanted_cells(self.store) & (cell_states(self.store) < State.DONE)


def pose_all(study: Study, dimensions: list[int]) -> Problems:
    """This builds the targets, one at a time."""
    for d in reversed(dimensions):
        require_buildable(study.build_target(d))
    with one_blas_thread():
        problems = {d: pose_problem(study, study.build_target(d)) for d in dimensions}
        smallest = problems[min(dimensions)]
        if smallest.probe and not smallest.has_gradient_of(resolve(study, study.build_target(smallest.d))):
            raise InputError("[target] the factory builds another model each time: seed its random numbers")
    return problems


def intend(
    study: Study,
    path: PathLike,
    existing: Store | None,
    pose: Callable[[Study, list[int]], Problems] = pose_all,
) -> Intent:
    description, witnesses = study.describe(), []
    if existing is not None:
        check_study(existing, description)
        if not existing.problems.keys() & study.grid.d:  # a changed model shows only at a d that both have
            witnesses = [min(existing.problems)]
    problems = pose(study, [*witnesses, *study.grid.d])
    if existing and witnesses:
        check_problem(existing, problems.pop(witnesses[0]))
    memory = {
        d: max(
            peak_memory(problem, study.build_target(d), Point(scheme, d, study.grid.h[0]))
            for scheme in study.dynamics.schemes
        )
        for d, problem in problems.items()
    }
    return Intent(extended(existing, Path(path).expanduser().resolve(), description, problems), memory)
