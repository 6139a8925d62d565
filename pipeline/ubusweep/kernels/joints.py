"""Passing chains to an ensemble of their stretches in time, and back. Each side is its (state, words)."""

from typing import Any

import numpy as np

from ubusweep.kernels.compiling import inline, kernel
from ubusweep.kernels.jumps import space_streams


@inline
def _copy_lanes(source: Any, start: int, result: Any, lanes: int) -> None:
    for lane in range(lanes):
        for part in range(2):
            result[0][part, 0, lane] = source[0][part, 0, start + lane]
        for word in range(4):
            result[1][word, lane] = source[1][word, start + lane]


@kernel
def branch(chains: Any, stretches: Any, lanes: int, count: int, gap: int) -> None:
    """Put the chains in the first stretch, and the streams of each other `gap` words ahead of the last."""
    _copy_lanes(chains, 0, stretches, lanes)
    words = np.empty((count, 4, chains[1].shape[1]), np.uint32)
    for word, lane in np.ndindex(words.shape[1:]):
        words[0, word, lane] = chains[1][word, lane]
    space_streams(words, gap)
    for stretch, word, lane in np.ndindex(count, 4, lanes):
        stretches[1][word, stretch * lanes + lane] = words[stretch, word, lane]


@inline
def _agree(ended: Any, lane: int, warm: Any, next_lane: int) -> bool:
    bits, warm_bits, same = ended[0].view(np.int64), warm[0].view(np.int64), True
    for part in range(2):
        same &= bits[part, 0, lane] == warm_bits[part, 0, next_lane]
    for word in range(4):
        same &= ended[1][word, lane] == warm[1][word, next_lane]
    return same


@kernel
def join(chains: Any, warm: Any, ended: Any, lanes: int, count: int) -> int:
    """Move the chains on through each stretch that began, once `warm`, where the last `ended`. Count them."""
    lane = 0
    while lane < (count - 1) * lanes and _agree(ended, lane, warm, lane + lanes):
        lane += 1
    _copy_lanes(ended, lane - lane % lanes, chains, lanes)
    return lane // lanes + 1
