"""The stepping loop. It is written once, and compiled for each kind of force."""

from typing import Any

import numpy as np

from ubusweep.kernels.compiling import inline, kernel
from ubusweep.kernels.forces import SUCCESS, Diagonal, External, LogCosh, Products, force, refresh, source
from ubusweep.kernels.lanes import WIDTH, convert, fma, load, row, store
from ubusweep.kernels.noise import derive_streams, fill_normals
from ubusweep.kernels.program import GRADIENT, NEXT_DRAW, NOISE, RECORD, STAGE

_SIDE_KEY = 0x13198A2E03707344  # digits of π


@inline
def _add_noise(v: Any, x: Any, normals: Any, lane: int, weights: Any) -> Any:
    z = convert(load(normals, lane), np.float64)
    return fma(z, weights[0], v), fma(z, weights[1], x)


@inline
def _stage(program: Any, index: int, field: Any, rows: Any, normals: Any, lanes: Any, terms: int) -> None:
    """`rows` points to v, x and ∇f, and to where v and x go. A stage has at least one term of noise."""
    (v_in, x_in, g_in, v_out, x_out), (start, stop) = rows, lanes
    first, coefficients = row(program.instructions, index)[3], row(program.coefficients, index)
    decay, drift, kick_v, kick_x = coefficients[0], coefficients[1], coefficients[2], coefficients[3]
    normal_rows, weights = row(program.term_rows, first), row(program.term_weights, first)
    first_normals, first_weights = row(normals, normal_rows[0]), (weights[0], weights[1])
    for lane in range(start, stop, WIDTH):
        v, x = load(v_in, lane), load(x_in, lane)
        g = force(field, x, g_in, lane)
        v, x = _add_noise(v * decay, fma(v, drift, x), first_normals, lane - start, first_weights)
        for term in range(1, terms):
            pair = weights[2 * term], weights[2 * term + 1]
            v, x = _add_noise(v, x, row(normals, normal_rows[term]), lane - start, pair)
        store(v_out, lane, fma(g, kick_v, v))
        store(x_out, lane, fma(g, kick_x, x))


@inline
def _run(program: Any, arrays: Any, field: Any, lanes: int, first_draw: int) -> int:
    """The state has v, x and ∇f of each level as rows, and the draws are (2, level, draw, lane)."""
    state, words, normals, draws = arrays
    levels, pitch, block, capacity = len(state) // 3, state.shape[1], normals.shape[1], draws.shape[2]
    records = draws.reshape(2 * levels * capacity, pitch)
    for start in range(0, lanes, block):
        stop, draw = min(start + block, lanes), first_draw
        for segment in range(len(program.segments)):
            for _ in range(program.segments[segment, 2]):
                for index in range(program.segments[segment, 0], program.segments[segment, 1]):
                    instruction = row(program.instructions, index)
                    code, a, b = instruction[0], instruction[1], instruction[2]
                    if code == STAGE or code == RECORD:  # noqa: SIM109 - Numba searches a tuple in a loop
                        v, x = row(state, a), row(state, levels + a)
                        g = source(field, row(state, 2 * levels + a))
                        rows, terms = (v, x, g, v, x), instruction[4] - instruction[3]
                        if code == RECORD:
                            slot = b * capacity + draw
                            rows = v, x, g, row(records, slot), row(records, levels * capacity + slot)
                        if terms == 1:  # as a constant, the usual counts need no inner loop
                            _stage(program, index, field, rows, normals, (start, stop), 1)
                        elif terms == 2:
                            _stage(program, index, field, rows, normals, (start, stop), 2)
                        else:
                            _stage(program, index, field, rows, normals, (start, stop), terms)
                    elif code == NOISE:
                        fill_normals(
                            row(words, 4 * a), pitch, row(normals, b), row(normals, b + 1), start, stop
                        )
                    elif code == GRADIENT:
                        if refresh(field, a, row(state, levels), row(state, 2 * levels), pitch) != SUCCESS:
                            return 0
                    elif code == NEXT_DRAW:
                        draw += 1
                    else:
                        derive_streams(row(words, 0), row(words, 4), pitch, _SIDE_KEY, start, stop)
    return SUCCESS


# One function for each, since processes that race to cache two signatures of one function can swap them.
@kernel
def _run_diagonal(program: Any, arrays: Any, field: Any, lanes: int, first_draw: int) -> int:
    return _run(program, arrays, field, lanes, first_draw)


@kernel
def _run_log_cosh(program: Any, arrays: Any, field: Any, lanes: int, first_draw: int) -> int:
    return _run(program, arrays, field, lanes, first_draw)


@kernel
def _run_products(program: Any, arrays: Any, field: Any, lanes: int, first_draw: int) -> int:
    return _run(program, arrays, field, lanes, first_draw)


@kernel
def _run_external(program: Any, arrays: Any, field: Any, lanes: int, first_draw: int) -> int:
    return _run(program, arrays, field, lanes, first_draw)


LOOPS = {Diagonal: _run_diagonal, LogCosh: _run_log_cosh, Products: _run_products, External: _run_external}
