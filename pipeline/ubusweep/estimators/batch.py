"""Draws, as the statistics take them from a run or from a store."""

from typing import NamedTuple

from ubusweep.metrics import Array


class Batch(NamedTuple):
    """`size` draws from number `first` on, in a buffer (v or x, level, draw, lane).

    Lanes run over (seed, chain, coordinate), and any beyond those are padding.
    """

    buffer: Array
    first: int
    size: int
    seeds: int
    chains: int
    coordinates: range

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return self.size, self.seeds, self.chains, len(self.coordinates)

    @property
    def states(self) -> Array:
        """A view (v or x, level, draw, seed, chain, coordinate)."""
        lanes = self.seeds * self.chains * len(self.coordinates)
        return self.buffer[:, :, : self.size, :lanes].reshape(*self.buffer.shape[:2], *self.shape)

    @property
    def span(self) -> slice:
        return slice(self.coordinates.start, self.coordinates.stop)


def part_boundaries(draws: int) -> tuple[int, int]:
    """The first eighth of a run is compared with the rest, and its first half with the second."""
    return draws // 8, draws // 2


def batch_end(first: int, draws: int, capacity: int) -> int:
    """Where the batch that starts at `first` stops. None lies across a boundary between parts."""
    return min(end for end in (*part_boundaries(draws), draws, first + capacity) if end > first)
