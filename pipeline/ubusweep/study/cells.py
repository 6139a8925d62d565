"""The identity of a cell, from which its random numbers follow."""

import hashlib
from typing import NamedTuple


def canonical_step(h: float) -> float:
    """h to 12 significant digits, so that 0.1 + 0.2 and 0.3 name the same cell."""
    return float(f"{h:.12g}")


class Point(NamedTuple):
    """A place on the grid. With a seed it is a cell."""

    scheme: str
    d: int
    h: float

    def stream(self, seed: int, purpose: str = "path") -> bytes:
        return hashlib.sha256(f"{purpose} {self.scheme} {self.d} {self.h:.11e} {seed}".encode()).digest()[:16]

    def __str__(self) -> str:
        return f"{self.scheme}, d = {self.d}, h = {self.h:.12g}"


class Tile(NamedTuple):
    """Cells of one point that are run together."""

    point: Point
    seeds: tuple[int, ...]
