"""Whether a study belongs in a store, and the store that holds both."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from ubusweep.errors import InputError
from ubusweep.store.provenance import versions
from ubusweep.store.root import Store
from ubusweep.study.problem import Problem
from ubusweep.study.spec import MAX_CELLS

# Keys that choose which cells exist, or only shape the reduction, and so may change from run to run.
_FREE = {"schemes", "precision", "max_seeds", "epsilon"}


def _refuse(store: Store, what: str, stored: Any, given: Any) -> NoReturn:
    stored, given = ("the default" if value is None else f"{value!r:.40}" for value in (stored, given))
    raise InputError(f"{store.path} holds another study: {what} is {stored} there and {given} here")


def check_study(store: Store, study: Mapping[str, Any]) -> None:
    for table in ("measure", "target", "dynamics", "run"):
        stored, given = store.study[table], study[table]
        for key in {**stored, **given}:
            if key not in _FREE and stored.get(key) != given.get(key):
                what = f"the content of the target's file ({key})" if "sha256" in key else key
                _refuse(store, f"[{table}] {what}", stored.get(key), given.get(key))


def check_problem(store: Store, problem: Problem) -> None:
    """The same file can build another target, if its data or the modules that it imports have changed."""
    stored = store.problems[problem.d]
    for name in ("m", "L"):
        there, here = getattr(stored, name), getattr(problem, name)
        if not np.isclose(there, here, rtol=1e-6, atol=0):
            _refuse(store, f"the target's {name} at d = {problem.d}", there, here)
    if not stored.has_gradient_of(problem):
        raise InputError(
            f"{store.path} holds another study: the gradient at a test point differs for d = {problem.d}"
        )


def with_values(store: Store, **axes: Iterable[Any]) -> Store:
    """The store with those values appended to its axes."""
    merged = {
        name: list(dict.fromkeys([*values, *axes.get(name, ())])) for name, values in store.axes.items()
    }
    return replace(store, axes=merged, reduced=store.reduced and merged == store.axes)


def extended(
    store: Store | None, path: Path, study: dict[str, Any], problems: Mapping[int, Problem]
) -> Store:
    """The store as it will be with the study in it. Nothing is written."""
    if store is None:
        provenance = {"created": datetime.now(UTC).isoformat(timespec="seconds"), "versions": versions()}
        store = Store(path, study, {"scheme": [], "d": [], "h": [], "seed": []}, {}, False, provenance)
    check_study(store, study)
    for d in problems.keys() & store.problems.keys():
        check_problem(store, problems[d])
    grid, reduced = study["grid"], store.reduced and store.study == study
    store = replace(store, study=study, problems={**problems, **store.problems}, reduced=reduced)
    store = with_values(
        store, scheme=study["dynamics"]["schemes"], d=grid["d"], h=grid["h"], seed=grid["seeds"]
    )
    if (cells := math.prod(store.shape)) > MAX_CELLS:
        raise InputError(
            f"with this study the axes of {path} would span {cells:,} cells, past the limit of {MAX_CELLS:,}"
        )
    return store
