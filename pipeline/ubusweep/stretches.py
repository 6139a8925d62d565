"""A long run of few lanes, cut into stretches of time that fill the vector registers side by side.

Each stretch has the true noise, by a jump ahead, and starts from the mode while the one before it still has
a warm-up to go. The dynamics contract, so by then the two agree in every bit. That is checked at each joint,
and nothing past a joint that fails is used.
"""

import math
from typing import NamedTuple

import numpy as np

from ubusweep.chains import start_chains
from ubusweep.kernels.coupling import Coupling
from ubusweep.kernels.joints import branch, join
from ubusweep.kernels.lanes import padded_length
from ubusweep.kernels.program import period_steps, period_words
from ubusweep.kernels.staggered import Kept, run_staggered
from ubusweep.kernels.stepping import Ensemble
from ubusweep.study.problem import relaxation_time
from ubusweep.targets import Product
from ubusweep.targets.separable import SeparableTarget

_LATENCY = 16  # a step takes as long as if it had this many more lanes
_SETTING_UP = 25_000  # a split, in periods of one lane
_LISTING = 50  # a draw of a plain run, in the same unit
_MAX_LANES = 512
_STAKE = 0.7  # the share of the plain run that all attempts together may be expected to cost


class Split(NamedTuple):
    """Stretches that start `length` periods apart, and run for `warm_up` periods more than that."""

    stretches: int
    length: int
    warm_up: int


def run_ahead(target: SeparableTarget, chains: Ensemble, kept: Kept) -> int:
    """Advance chains for as long as splitting pays, but not to the last draw, and return the steps taken."""
    whole, lanes = period_steps(chains.coupling), chains.lanes
    periods, done, stake = (int(kept.steps[-1]) - 1) // whole, 0, _STAKE
    draws = len(kept.steps)
    plain = _cost(lanes, periods, draws) + _LISTING * draws
    if 2 * kept.states.shape[2] > _MAX_LANES or plain < _SETTING_UP:
        return 0
    warm_up = math.ceil(min(_merging_time(target, chains.coupling) / chains.coupling.h / whole, periods))
    while (left := periods - done) > warm_up:
        best = min(math.sqrt(_LATENCY * lanes * left / warm_up), _MAX_LANES)  # minimises the cost
        count = max(2, padded_length(math.ceil(best)) // lanes)
        warm_up = max(warm_up, left // count // 32)  # a margin that costs next to nothing
        split = Split(count, (left - warm_up) // count, warm_up)
        cost = _SETTING_UP + _cost(count * lanes, split.length + warm_up, draws)
        stake -= cost / (plain * left / periods)
        if stake < 0 or not split.length:
            break
        done += run_split(target, chains, split, done * whole, kept)
        warm_up *= 4
    return done * whole


def _cost(lanes: int, periods: int, draws: int) -> int:
    """A period with draws takes about three times as long as one without."""
    return (periods + 2 * min(draws, periods)) * (padded_length(lanes) + _LATENCY)


@np.errstate(all="ignore")  # extreme parameters may spoil this guess, but not the path
def _merging_time(target: SeparableTarget, coupling: Coupling) -> float:
    """How long two chains with the same noise take to agree: 37 e-folds for 53 bits, and some for luck."""
    curvature = np.float64(target.m)
    if isinstance(target, Product):  # it mixes about as a Gaussian of the same variance does
        x = np.linspace(-6, 6, 241) / math.sqrt(target.m)
        energy = target.terms(target.mode[0] + x)
        density = np.exp(energy.min() - energy)
        curvature = np.fmin(target.L, density.sum() / (density @ x**2))
    time = 46 * relaxation_time(curvature, coupling.gamma, coupling.c) + 60 / coupling.gamma
    return float(time)


def run_split(target: SeparableTarget, chains: Ensemble, split: Split, step: int, kept: Kept) -> int:
    """Advance chains that are at that step up to the first joint that fails, and return the periods taken."""
    coupling, whole = chains.coupling, period_steps(chains.coupling)
    stretches = start_chains(target, coupling, [bytes(16)] * split.stretches, 1, range(chains.lanes))
    own, all_stretches = (chains.state, chains.words), (stretches.state, stretches.words)
    branch(own, all_stretches, chains.lanes, split.stretches, period_words(coupling) * split.length)

    origins = step + whole * split.length * np.arange(split.stretches)
    if not run_staggered(stretches, split.warm_up, origins[:1], kept):
        return 0
    warm = stretches.state.copy(), stretches.words.copy()
    if not run_staggered(stretches, split.length, origins + whole * split.warm_up, kept):
        return 0
    held = join(own, warm, all_stretches, chains.lanes, split.stretches)
    return split.warm_up + held * split.length
