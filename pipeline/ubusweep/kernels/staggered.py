"""Draws from an ensemble whose streams are the same chains at different times.

All follow one program, so a period shows what any of them wants. Its view is 0 for nothing, the number of a
single step, or one more than the last for every step. Any finer choice would take too long to assemble.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ubusweep.kernels.compiling import inline, kernel
from ubusweep.kernels.coupling import Coupling
from ubusweep.kernels.program import Piece, Program, assemble, period_steps
from ubusweep.kernels.stepping import Ensemble
from ubusweep.metrics import Array

PORTION_LANES = 2**18  # lanes times periods that may draw in one call: it bounds the buffer
_VIEWED_LANES = 2**13  # the same, of periods with draws, for these to stay in the cache


class Kept(NamedTuple):
    """Evenly spaced steps, and room for the states after them, as (v or x, draw, lane of one stream)."""

    steps: NDArray[np.int64]
    states: Array


@inline
def _within(steps: Any, start: int, length: int) -> range:
    return range(np.searchsorted(steps, start + 1), np.searchsorted(steps, start + length + 1))


@kernel
def _choose_views(steps: Any, starts: Any, by_view: Any, periods: int) -> Any:
    """The segments that give each period its view, and how many draws come before each period and the end."""
    whole = len(by_view) - 2
    views, before = np.zeros(periods, np.int64), np.zeros(periods + 1, np.int64)
    for start in starts:
        for draw in _within(steps, start, periods * whole):
            period, inner = divmod(steps[draw] - 1 - start, whole)
            views[period] = whole + 1 if views[period] and views[period] != inner + 1 else inner + 1
    segments, used = np.zeros((periods, 3), np.int64), 0
    for period in range(periods):
        before[period + 1] = before[period] + (whole if views[period] > whole else min(views[period], 1))
        segments[used, 0], segments[used, 1] = by_view[views[period], 0], by_view[views[period], 1]
        segments[used, 2] += 1
        used += period + 1 == periods or views[period + 1] != views[period]
    return segments[:used], before


@kernel
def _collect(steps: Any, states: Any, starts: Any, whole: int, before: Any, draws: Any) -> None:
    lanes = states.shape[2]
    for stream, start in enumerate(starts):
        for draw in _within(steps, start, (len(before) - 1) * whole):
            period, inner = divmod(steps[draw] - 1 - start, whole)
            slot = min(before[period] + inner, before[period + 1] - 1)
            for lane in range(lanes):
                states[0, draw, lane] = draws[0, 0, slot, stream * lanes + lane]
                states[1, draw, lane] = draws[1, 0, slot, stream * lanes + lane]


@lru_cache(maxsize=64)
def _by_view(coupling: Coupling, inner_steps: frozenset[int], batch: int) -> Program:
    """A program whose segment number n has view n, among the views that draws after those steps need."""
    whole = period_steps(coupling)
    draws = [(step,) * (step in inner_steps) for step in range(whole + 1)]
    draws.append(tuple(range(1, whole + 1)) if len(inner_steps) > 1 else ())
    return assemble(coupling, [(Piece(whole, each), 1) for each in draws], batch=batch)


def run_staggered(ensemble: Ensemble, periods: int, starts: NDArray[np.int64], kept: Kept) -> bool:
    """Run on, keeping the draws of the first streams, which are at `starts`. False if any runs away."""
    whole = period_steps(ensemble.coupling)
    inner_steps = frozenset((step - 1) % whole + 1 for step in kept.steps[:-1][:whole].tolist())
    program = _by_view(ensemble.coupling, inner_steps, ensemble.batch)
    periods_a_draw = max(1, int(kept.steps[-1]) // (len(kept.steps) * len(starts) * whole))
    portion = min(PORTION_LANES, _VIEWED_LANES * periods_a_draw) // ensemble.pitch
    for begin in range(0, periods, portion):
        now = starts + begin * whole
        segments, before = _choose_views(kept.steps, now, program.segments, min(portion, periods - begin))
        ensemble.run(program._replace(segments=segments), draws := ensemble.new_draws(int(before[-1])))
        if not ensemble.bounded():
            return False
        _collect(*kept, now, whole, before, draws)
    return True
