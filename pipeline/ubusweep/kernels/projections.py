"""Gradients of potentials that see x only through its projections on the rows of a table.

Each is two matrix products with an activation between them. The table is taken a block at a time, so that
the second product finds the block and its projections in cache.
"""

import numpy as np

from ubusweep.kernels.activations import log_cosh_slopes, softmax_slopes, squared_error_slopes
from ubusweep.kernels.compiling import inline, kernel
from ubusweep.kernels.lanes import WIDTH
from ubusweep.metrics import Array

_LOG_COSH, _SOFTMAX, _SQUARED_ERROR = range(3)
_SMALL_PRODUCT = 10**6  # multiplications; up to here OpenBLAS uses its operands without copying them
_CACHED_PROJECTIONS = 2**15
_NARROWEST_BLOCK = 32
_COPIED_BLOCK = 256


@inline
def _block_length(rows: int, inputs: int) -> int:
    length = min(_SMALL_PRODUCT // max(rows * inputs, 1), _CACHED_PROJECTIONS // max(rows, 1))
    return length - length % WIDTH if length >= _NARROWEST_BLOCK else _COPIED_BLOCK


@inline
def _pull_back(activation: int, weights: Array, table: Array, outputs: int, wanted: Array) -> Array:
    """activation(weights·tableᵀ)·table, for weights of shape (chains·outputs, inputs)."""
    rows, inputs = weights.shape
    length = min(_block_length(rows, inputs), len(table))
    # OpenBLAS has a fast kernel for wide weights only in this order, and for narrow ones only in the other.
    wide = inputs >= WIDTH and rows * inputs * length <= _SMALL_PRODUCT
    by_column = weights.T.copy().T if wide else np.empty((0, 0)).T
    space, total, part = np.empty(rows * length), np.empty((rows, inputs)), np.empty((rows, inputs))
    for start in range(0, len(table), length):
        block = table[start : start + length]
        z = space[: rows * len(block)].reshape(rows, len(block))
        if wide:
            np.dot(by_column, block.T, z)
        else:
            np.dot(weights, block.T, z)
        if activation == _LOG_COSH:
            log_cosh_slopes(z)
        elif activation == _SOFTMAX:
            softmax_slopes(z, outputs)
        else:
            squared_error_slopes(z, outputs, wanted[start:])
        np.dot(z, block, part if start else total)
        if start:
            _combine(total, 1.0, part, 1.0)
    return total


@inline
def _combine(a: Array, a_factor: float, b: Array, b_factor: float) -> Array:
    """a_factor·a + b_factor·b, written over a."""
    flat_a, flat_b = a.reshape(-1), b.reshape(-1)
    for i in range(len(flat_a)):
        flat_a[i] = a_factor * flat_a[i] + b_factor * flat_b[i]
    return a


@kernel
def ridge_gradient(x: Array, table: Array, prior: float, scale: float) -> Array:
    """Of prior·‖x‖²/2 + scale·Σ log cosh(w·x), over the rows w of the table."""
    return _combine(_pull_back(_LOG_COSH, x, table, 1, np.empty(0)), scale, x, prior)


@kernel
def network_gradient(x: Array, table: Array, wanted: Array, prior: float, scale: float) -> Array:
    """Of prior·‖x‖²/2 + scale·Σᵢ (Σₖ tanh(tableᵢ·xₖ) - wantedᵢ)²/2, where x holds the units xₖ in turn."""
    inputs = table.shape[1]
    total = _pull_back(_SQUARED_ERROR, x.reshape(-1, inputs), table, x.shape[1] // inputs, wanted)
    return _combine(total.reshape(x.shape), scale, x, prior)


@kernel
def multinomial_gradient(x: Array, table: Array, class_sums: Array, prior: float) -> Array:
    """Of prior·‖x‖²/2 + Σᵢ log Σₖ exp(tableᵢ·xₖ) - Σₖ class_sumsₖ·xₖ, where x holds the xₖ in turn.

    Softmax ignores a common shift and sums to one, so the first class needs no products.
    """
    classes, inputs = class_sums.shape
    weights, outputs = x.reshape(len(x), classes, inputs), classes - 1
    contrasts = np.empty((len(x) * outputs, inputs))
    for chain in range(len(x)):
        for k in range(outputs):
            for j in range(inputs):
                contrasts[chain * outputs + k, j] = weights[chain, k + 1, j] - weights[chain, 0, j]
    expected = _pull_back(_SOFTMAX, contrasts, table, outputs, np.empty(0))
    total = np.zeros(weights.shape)
    for chain in range(len(x)):
        for k in range(outputs):
            for j in range(inputs):
                excess = expected[chain * outputs + k, j] - class_sums[k + 1, j]
                total[chain, k + 1, j] = excess
                total[chain, 0, j] -= excess
    return _combine(total.reshape(x.shape), 1.0, x, prior)
