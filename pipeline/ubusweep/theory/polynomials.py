"""Polynomials whose coefficients keep hundreds of digits, evaluated on arrays of doubles.

On a Gaussian, whatever a step does is polynomial in the Hessian's eigenvalue. Doing the algebra on the
coefficients lets all cancellation happen once, in `decimal`, and not once per eigenvalue in doubles.
"""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from decimal import Context, Decimal, localcontext
from itertools import zip_longest

import numpy as np

from ubusweep.metrics import Array

# What rounding leaves of an exact zero is then below the smallest double, and so becomes 0.0.
DIGITS = 500
# The sum of a polynomial's terms may be this many times smaller than the sum of their magnitudes.
TOLERATED_CANCELLATION = 256.0
CHUNK = 2**15


def extended_precision() -> AbstractContextManager[Context]:
    """The context in which all arithmetic on `Decimal` and `Polynomial` has to be done."""
    return localcontext(Context(prec=DIGITS))


def chunks(size: int, length: int = CHUNK) -> Iterator[slice]:
    """Slices that cover an axis in pieces whose temporaries stay in cache."""
    return (slice(start, start + length) for start in range(0, size, length))


class Polynomial:
    """Σ coefficients[j]·λ^j. It can be an entry of a NumPy array of objects."""

    def __init__(self, coefficients: Iterable[Decimal | int]) -> None:
        self.coefficients = [Decimal(coefficient) for coefficient in coefficients]
        while len(self.coefficients) > 1 and not self.coefficients[-1]:
            self.coefficients.pop()

    def __add__(self, other: Polynomial | Decimal | int) -> Polynomial:
        pairs = zip_longest(self.coefficients, _coefficients(other), fillvalue=0)
        return Polynomial(left + right for left, right in pairs)

    def __mul__(self, other: Polynomial | Decimal | int) -> Polynomial:
        return Polynomial(np.convolve(np.array(self.coefficients), np.array(_coefficients(other))))

    def __sub__(self, other: Polynomial | Decimal | int) -> Polynomial:
        return self + other * -1

    def __rsub__(self, other: Decimal | int) -> Polynomial:
        return self * -1 + other

    __radd__ = __add__
    __rmul__ = __mul__

    def __call__(self, points: Array, centre: float = 0.0) -> Array:
        """The values at a vector of points, to about 1e-13 relative even beside a root.

        Points at which the terms cancel are done again, from an expansion about their median.
        """
        offsets = points - centre
        radius = float(np.abs(offsets).max()) or 1.0
        offsets /= radius
        terms = self._expansion(centre, radius)
        with np.errstate(over="ignore", invalid="ignore"):  # only far beyond any stable step
            values = _horner(terms, offsets)
            cancelled = _horner(np.abs(terms), np.abs(offsets)) > TOLERATED_CANCELLATION * np.abs(values)
        if cancelled.any():
            for side in (cancelled & (offsets < 0), cancelled & (offsets > 0)):
                if side.any():
                    rest = points[side]
                    values[side] = self(rest, float(np.quantile(rest, 0.5, method="lower")))
        return values

    def _expansion(self, centre: float, radius: float) -> Array:
        """The coefficients in (λ - centre)/radius, rounded to doubles."""
        terms = list(self.coefficients)
        with extended_precision():
            shift, scale = Decimal(centre), Decimal(radius)
            if shift:
                for done in range(len(terms) - 1):
                    for power in range(len(terms) - 2, done - 1, -1):
                        terms[power] += shift * terms[power + 1]
            rounded = [float(term * scale**power) for power, term in enumerate(terms)]
        return np.polynomial.polyutils.trimseq(np.array(rounded))


def _coefficients(value: Polynomial | Decimal | int) -> list[Decimal]:
    return value.coefficients if isinstance(value, Polynomial) else [Decimal(value)]


def _horner(terms: Array, points: Array) -> Array:
    """Works in place, which makes it several times as fast as `polyval`."""
    values = np.full_like(points, terms[-1])
    for term in terms[-2::-1]:
        values *= points
        values += term
    return values


EIGENVALUE = Polynomial([0, 1])
