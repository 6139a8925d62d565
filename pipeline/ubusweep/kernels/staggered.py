"""Draws from an ensemble whose streams are the same chains at different times.

All follow one program, so a period shows what any of them wants. Its view is 0 for nothing, the number of a
single step, or one more than the last for every step. Any finer choice would take too long to assemble.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ubusweep.kernels.compiling import inline, kernel
from ubusweep.kernels.program import Piece, period_steps
from ubusweep.kernels.stepping import Ensemble
from ubusweep.metrics import Array

PORTION_LANES = 2**18  # lanes times periods in one call: it bounds the buffer, and the wait for Ctrl-C
_VIEWED_LANES = 2**13  # the same, of periods with draws, for these to stay in the cache


class Kept(NamedTuple):
    """Evenly spaced steps, and room for the states after them, as (v or x, draw, lane of one stream)."""

    steps: NDArray[np.int64]
    states: Array


@inline
def _within(steps: Any, start: int, length: int) -> range:
    return range(np.searchsorted(steps, start + 1), np.searchsorted(steps, start + length + 1))


@kernel
def _choose_views(steps: Any, starts: Any, whole: int, periods: int) -> Any:
    """Each period's view, where that view changes, and how many draws come before each period and the end."""
    views, before = np.zeros(periods, np.int64), np.zeros(periods + 1, np.int64)
    for start in starts:
        for draw in _within(steps, start, periods * whole):
            period, inner = divmod(steps[draw] - 1 - start, whole)
            views[period] = whole + 1 if views[period] and views[period] != inner + 1 else inner + 1
    edges = [0]
    for period in range(periods):
        before[period + 1] = before[period] + (whole if views[period] > whole else min(views[period], 1))
        if period + 1 == periods or views[period + 1] != views[period]:
            edges.append(period + 1)
    return views, np.array(edges), before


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


def run_staggered(ensemble: Ensemble, periods: int, starts: NDArray[np.int64], kept: Kept) -> bool:
    """Run on, keeping the draws of the first streams, which are at `starts`. False if any runs away."""
    whole = period_steps(ensemble.coupling)
    inner_steps = {(step - 1) % whole + 1 for step in kept.steps[:-1][:whole].tolist()}
    pieces = {0: Piece(whole)} | {step: Piece(whole, (step,)) for step in inner_steps}
    if len(inner_steps) > 1:
        pieces[whole + 1] = Piece(whole, tuple(range(1, whole + 1)))
    program = ensemble.assemble([(piece, 1) for piece in pieces.values()])
    spans = np.zeros((whole + 2, 3), int)
    spans[list(pieces)] = program.segments

    periods_a_draw = max(1, int(kept.steps[-1]) // (len(kept.steps) * len(starts) * whole))
    portion = min(PORTION_LANES, _VIEWED_LANES * periods_a_draw) // ensemble.pitch
    for begin in range(0, periods, portion):
        now = starts + begin * whole
        views, edges, before = _choose_views(kept.steps, now, whole, min(portion, periods - begin))
        segments = spans[views[edges[:-1]]]
        segments[:, 2] = edges[1:] - edges[:-1]
        ensemble.run(program._replace(segments=segments), draws := ensemble.new_draws(int(before[-1])))
        if not ensemble.bounded():
            return False
        _collect(*kept, now, whole, before, draws)
    return True
