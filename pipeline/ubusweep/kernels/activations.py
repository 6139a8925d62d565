"""The nonlinear stage of the matrix-bound gradients.

Each function takes projections z, an array (outputs, examples) whose width is a multiple of `WIDTH`, and
replaces them by the derivatives of a loss. A chain's outputs are consecutive rows.
"""

from typing import Any

import numpy as np

from ubusweep.kernels.compiling import inline
from ubusweep.kernels.elementary import EXP_RANGE, exp, fill_tanh, moderate_exp
from ubusweep.kernels.lanes import WIDTH, clip, fma, load, row, splat, store
from ubusweep.metrics import Array


@inline
def log_cosh_slopes(z: Array) -> None:
    fill_tanh(row(z, 0), row(z, 0), z.size)


@inline
def _lower_logits(z: Array, first: int, last: int, start: int) -> Any:
    """Subtract the largest logit of each example, and give the weight that its first class then has."""
    top = clip(load(row(z, first), start), 0.0, np.inf)
    for k in range(first + 1, last):
        top = clip(load(row(z, k), start), top, np.inf)
    for k in range(first, last):
        store(row(z, k), start, clip(load(row(z, k), start) - top, -EXP_RANGE, 0.0))
    return exp(0.0 - top)


@inline
def softmax_slopes(z: Array, outputs: int, bounds: Any) -> None:
    """The loss is log(1 + Σ exp z): the first class has logit 0 and no row. Each chain has a bound on |z|."""
    for first in range(0, len(z), outputs):
        moderate = bounds[first // outputs] < EXP_RANGE / 2
        for start in range(0, z.shape[1], WIDTH):
            total = splat(1.0) if moderate else _lower_logits(z, first, first + outputs, start)
            for k in range(first, first + outputs):
                weight = moderate_exp(load(row(z, k), start))
                store(row(z, k), start, weight)
                total = total + weight
            share = 1.0 / total
            for k in range(first, first + outputs):
                store(row(z, k), start, load(row(z, k), start) * share)


@inline
def squared_error_slopes(z: Array, outputs: int, wanted: Any) -> None:
    """The loss is (Σ tanh z - wanted)²/2."""
    for first in range(0, len(z), outputs):
        fill_tanh(row(z, first), row(z, first), outputs * z.shape[1])
        for start in range(0, z.shape[1], WIDTH):
            error = 0.0 - load(wanted, start)
            for k in range(first, first + outputs):
                error = error + load(row(z, k), start)
            for k in range(first, first + outputs):
                unit = load(row(z, k), start)
                store(row(z, k), start, fma(unit * -1.0, unit, 1.0) * error)
