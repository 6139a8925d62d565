"""Plain sampling, through the same stepping loop as a study."""

import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import lru_cache
from typing import Annotated, Literal

import numpy as np
import psutil
import xarray as xr
from pydantic import Field

from ubusweep.chains import start_chains
from ubusweep.errors import InputError, WorkError
from ubusweep.kernels.coupling import Coupling
from ubusweep.kernels.program import Piece, Program, in_portions, observe
from ubusweep.kernels.staggered import PORTION_LANES, Kept
from ubusweep.kernels.stepping import Ensemble
from ubusweep.records import Count, Positive, Record, Whole
from ubusweep.schemes import Level, Scheme, parse_scheme
from ubusweep.stretches import run_ahead
from ubusweep.study.cells import Point, canonical_step
from ubusweep.study.problem import MAX_STEPS
from ubusweep.targets import Target
from ubusweep.targets.separable import SeparableTarget
from ubusweep.targets.tabulated import ProjectedTarget
from ubusweep.theory.checks import require_positive
from ubusweep.threads import one_blas_thread

_SLAB_LANES = 2**14
_SHARED_NOISE_FROM = 512  # d; a generator for each coordinate would crowd the state out of the caches
_PORTION_SECONDS = 0.5  # the wait for Ctrl-C
_JOINED_PERIODS = 16
_UNBUFFERED = 8  # times as many periods in a separable portion as may draw; that takes about 0.1 s
_SURELY_FITS = 2**20  # bytes; asking the system takes as long as a short run


class _Request(Record):
    h: Positive
    steps: Annotated[Count, Field(le=MAX_STEPS)]
    chains: Count
    seed: Whole
    keep: Count | Literal["all"]
    gamma: Positive
    c: Positive | None


def sample(
    target: Target,
    h: float,
    steps: int,
    chains: int = 1,
    seed: int = 0,
    keep: int | Literal["all"] = 1,
    scheme: str = "ubu",
    gamma: float = 2.0,
    c: float | None = None,
) -> xr.Dataset:
    """Run chains from rest at the target's mode, and keep evenly spaced states up to the final one.

    Gives `x` and `v` over (chain, draw, coord). The path depends on neither `keep` nor `steps`, and a chain
    on none of the others. `c` defaults to 1/L.
    """
    request = _Request(h=h, steps=steps, chains=chains, seed=seed, keep=keep, gamma=gamma, c=c)
    if not isinstance(target, Target):
        raise InputError("target must be one of ubusweep.targets; wrap your own model in targets.Python")
    steps, chains, d = request.steps, request.chains, target.d
    count = steps if request.keep == "all" else min(request.keep, steps)
    target.check()
    L = target.constants["L"].value
    coupling = _coupling(parse_scheme(scheme), request.h, request.gamma, L, request.c or 1 / L)
    (level,), c = coupling.levels, coupling.c
    point = Point(level.scheme.name, d, coupling.h)

    size = 16 * chains * count * d
    if size > _SURELY_FITS and size > psutil.virtual_memory().available:
        raise InputError(f"{count:,} states of {chains:,} chains do not fit in memory: lower keep")
    states = np.empty((2, count, chains * d))
    drawn = np.arange(steps - steps // count * (count - 1), steps + 1, steps // count)
    # Finding the libraries to limit takes longer than a short run that uses none.
    with one_blas_thread() if isinstance(target, ProjectedTarget) else nullcontext():
        _fill(Kept(drawn, states), target, coupling, point.stream(request.seed))

    attrs = {"scheme": point.scheme, "h": point.h, "gamma": request.gamma, "c": c, "seed": request.seed}
    dataset = _blank(chains, count, d).copy()
    v, x = states.reshape(2, count, chains, d).swapaxes(1, 2)
    for name, values in {"x": x, "v": v, "step": drawn, "time": drawn * point.h}.items():
        dataset.variables[name].data = values
    dataset.attrs = attrs | {"gradient_evaluations": steps * level.gradients_per_step}
    return dataset


@lru_cache(maxsize=64)
def _coupling(scheme: Scheme, h: float, gamma: float, L: float, c: float) -> Coupling:
    """The same object for repeated calls, which then find their programs without comparing it."""
    require_positive(h=h, gamma=gamma, L=L, c=c)
    return Coupling((Level(scheme),), canonical_step(h), gamma, c)


def _fill(kept: Kept, target: Target, coupling: Coupling, stream: bytes) -> None:
    """The chains are run as one, on that many copies of the target."""
    (drawn, states), scheme, lanes = kept, coupling.levels[0].scheme.name, kept.states.shape[2]
    pieces: list[tuple[Piece, int]] = []
    separable = isinstance(target, SeparableTarget)
    width = _SLAB_LANES if separable else lanes
    for start in range(0, lanes, width):
        coordinates = range(start, min(start + width, lanes))
        ensemble = start_chains(
            target, coupling, [stream], 1, coordinates, shared=target.d >= _SHARED_NOISE_FROM
        )
        taken = run_ahead(target, ensemble, kept) if isinstance(target, SeparableTarget) else 0
        done = int(drawn.searchsorted(taken, "right"))
        pieces = pieces or observe(coupling, drawn[done:] - taken)  # only a lone slab runs ahead
        for program, made in _programs(ensemble, pieces, separable):
            try:
                ensemble.run(program, draws := ensemble.new_draws(made))
            finally:  # a gradient may also refuse a chain that has run away
                if not ensemble.bounded():
                    raise WorkError(f"the chains diverged: {scheme} is unstable at h = {coupling.h:g}")
            states[:, done : done + made, start : coordinates.stop] = draws[:, 0, :, : ensemble.lanes]
            done += made


def _timed_lengths(most: int) -> Iterator[int]:
    """The periods of each portion, judged from the time until the next is asked for."""
    periods = 1
    while True:
        start = time.perf_counter()
        yield periods
        seconds = (time.perf_counter() - start) / periods
        periods = most if most * seconds < _PORTION_SECONDS else max(1, int(_PORTION_SECONDS / seconds))


def _programs(
    ensemble: Ensemble, pieces: Sequence[tuple[Piece, int]], separable: bool
) -> Iterator[tuple[Program, int]]:
    """The run in portions, each with its number of draws. The path does not depend on where they end."""
    buffered = max(1, PORTION_LANES // ensemble.pitch)
    most = _UNBUFFERED * buffered if separable else max(buffered, _JOINED_PERIODS)
    lengths = itertools.repeat(most) if separable else _timed_lengths(most)
    for portion in in_portions(pieces, lengths, buffered):
        program, draws = ensemble.assemble(portion), sum(len(piece.draws) * n for piece, n in portion)
        yield program if separable or buffered > _JOINED_PERIODS else program.unrolled(), draws


@lru_cache(maxsize=64)
def _blank(chains: int, count: int, d: int) -> xr.Dataset:
    """Filling a copy takes a third of the time of building a dataset. This one holds no memory."""
    states = ("chain", "draw", "coord"), np.broadcast_to(0.0, (chains, count, d))
    draws = "draw", np.broadcast_to(0.0, count)
    return xr.Dataset({"x": states, "v": states}, {"step": draws, "time": draws})
