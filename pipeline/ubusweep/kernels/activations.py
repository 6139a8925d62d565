"""The nonlinear stage of the matrix-bound gradients.

Each function takes projections z, an array (outputs, examples) whose width is a multiple of `WIDTH`, and
replaces them by the derivatives of a loss. A chain's outputs are consecutive rows.
"""

import numpy as np

from ubusweep.kernels.compiling import inline
from ubusweep.kernels.elementary import exp, tanh
from ubusweep.kernels.lanes import WIDTH, clip, fma, load, row, store
from ubusweep.metrics import Array


@inline
def log_cosh_slopes(z: Array) -> None:
    values = row(z, 0)
    for start in range(0, z.size, WIDTH):
        store(values, start, tanh(load(values, start)))


@inline
def softmax_slopes(z: Array, outputs: int) -> None:
    """The loss is log(1 + Σ exp z): the first class has logit 0 and no row."""
    for first in range(0, len(z), outputs):
        for start in range(0, z.shape[1], WIDTH):
            top = clip(load(row(z, first), start), 0.0, np.inf)
            for k in range(first + 1, first + outputs):
                top = clip(load(row(z, k), start), top, np.inf)
            total = exp(0.0 - top)
            for k in range(first, first + outputs):
                weight = exp(load(row(z, k), start) - top)
                store(row(z, k), start, weight)
                total = total + weight
            share = 1.0 / total
            for k in range(first, first + outputs):
                store(row(z, k), start, load(row(z, k), start) * share)


@inline
def squared_error_slopes(z: Array, outputs: int, wanted: Array) -> None:
    """The loss is (Σ tanh z - wanted)²/2."""
    for first in range(0, len(z), outputs):
        for start in range(0, z.shape[1], WIDTH):
            error = 0.0 - load(row(wanted, 0), start)
            for k in range(first, first + outputs):
                unit = tanh(load(row(z, k), start))
                store(row(z, k), start, fma(0.0 - unit, unit, 1.0))
                error = error + unit
            for k in range(first, first + outputs):
                store(row(z, k), start, load(row(z, k), start) * error)
