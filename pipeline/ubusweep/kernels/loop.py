"""The stepping loop. It is written once, and compiled for each kind of force."""

from functools import partial
from typing import Any

import numpy as np

from ubusweep.kernels.compiling import uncounted_inline, uncounted_kernel
from ubusweep.kernels.forces import Compiled, Diagonal, Interpreted, LogCosh, Products, force, refresh, source
from ubusweep.kernels.lanes import WIDTH, convert, fma, load, prefetch, row, store
from ubusweep.kernels.noise import SHARING, derive_streams, load_state, next_normals, store_state
from ubusweep.kernels.program import GRADIENT, NEXT_DRAW, NOISE, RECORD, SIDE_STREAM, STAGE

_STRIP = SHARING  # lanes
_SIDE_KEY = 0x13198A2E03707344  # digits of π


@uncounted_inline
def _add_noise(v: Any, x: Any, normals: Any, lane: int, weights: Any) -> Any:
    z = convert(load(normals, lane), np.float64)
    return fma(z, weights[0], v), fma(z, weights[1], x)


@uncounted_inline
def _stage(program: Any, index: int, field: Any, rows: Any, normals: Any, lanes: Any, terms: int) -> None:
    """`rows` points to v, x and ∇f, and to where v and x go. A stage has at least one term of noise."""
    (v_in, x_in, g_in, v_out, x_out), (origin, start, stop) = rows, lanes
    first, coefficients = row(program.instructions, index)[3], row(program.coefficients, index)
    decay, drift, kick_v, kick_x = coefficients[0], coefficients[1], coefficients[2], coefficients[3]
    normal_rows, weights = row(program.term_rows, first), row(program.term_weights, first)
    first_normals, first_weights = row(normals, normal_rows[0]), (weights[0], weights[1])
    for vector in range(start // WIDTH, stop // WIDTH):
        lane = vector * WIDTH
        v, x = load(v_in, lane), load(x_in, lane)
        g = force(field, x, g_in, lane)
        v, x = _add_noise(v * decay, fma(v, drift, x), first_normals, lane - origin, first_weights)
        for term in range(1, terms):
            pair = weights[2 * term], weights[2 * term + 1]
            v, x = _add_noise(v, x, row(normals, normal_rows[term]), lane - origin, pair)
        store(v_out, lane, fma(g, kick_v, v))
        store(x_out, lane, fma(g, kick_x, x))


@uncounted_inline
def _in_place(field: Any, state: Any, level: int) -> Any:
    levels = len(state) // 3
    v, x = row(state, level), row(state, levels + level)
    return v, x, source(field, row(state, 2 * levels + level)), v, x


@uncounted_inline
def _fetch_next_strip(rows: Any, lane: int) -> None:
    prefetch(rows[0], lane + _STRIP)
    prefetch(rows[1], lane + _STRIP)
    prefetch(rows[2][0], lane + _STRIP)


@uncounted_inline
def _own_noise(streams: Any, pitch: int, normals: Any, lanes: Any, upcoming: Any, in_strips: bool) -> None:
    origin, start, stop = lanes
    for vector in range(start // WIDTH, stop // WIDTH):
        lane = vector * WIDTH
        if in_strips:
            _fetch_next_strip(upcoming, lane)
        pair, state = next_normals(load_state(streams, pitch, lane))
        store_state(streams, pitch, lane, state)
        store(normals[0], lane - origin, pair[0])
        store(normals[1], lane - origin, pair[1])


@uncounted_inline
def _shared_noise(streams: Any, pitch: int, normals: Any, lanes: Any, upcoming: Any, in_strips: bool) -> None:
    """The streams of a last group take every turn, so that they do not depend on how many lanes follow."""
    origin, start, stop = lanes
    for group in range(start // SHARING, -(-stop // SHARING)):
        state = load_state(streams, pitch, group * WIDTH)
        for lane in range(group * SHARING, (group + 1) * SHARING, 2 * WIDTH):
            if in_strips:
                _fetch_next_strip(upcoming, lane)
                _fetch_next_strip(upcoming, lane + WIDTH)
            pair, state = next_normals(state)
            if lane < stop:
                store(normals, lane - origin, pair[0])
                store(normals, lane - origin + WIDTH, pair[1])
        store_state(streams, pitch, group * WIDTH, state)


@uncounted_inline
def _work_on_lanes(
    program: Any, index: int, arrays: Any, field: Any, lanes: Any, draw: int, in_strips: bool
) -> None:
    """An instruction that treats each lane apart, on lanes (origin of the normals, start, stop)."""
    (state, words, normals, records, capacity), (_, start, stop) = arrays, lanes
    levels, pitch, instruction = len(state) // 3, words.shape[1], row(program.instructions, index)
    code, a, b = instruction[0], instruction[1], instruction[2]
    terms = instruction[4] - instruction[3]
    if code == STAGE and terms == 1:  # as a constant, the usual counts need no inner loop
        _stage(program, index, field, _in_place(field, state, a), normals, lanes, 1)
    elif code == NOISE:
        upcoming = _in_place(field, state, 0)
        if program.shared:
            _shared_noise(row(words, 4 * a), pitch, row(normals, b), lanes, upcoming, in_strips)
        else:
            pair = row(normals, b), row(normals, b + 1)
            _own_noise(row(words, 4 * a), pitch, pair, lanes, upcoming, in_strips)
    elif code == SIDE_STREAM:
        if program.shared:
            start, stop = start // SHARING * WIDTH, -(-stop // SHARING) * WIDTH
        derive_streams(row(words, 0), row(words, 4), pitch, _SIDE_KEY, start, stop)
    else:
        rows = _in_place(field, state, a)
        if code == RECORD:
            slot = b * capacity + draw
            rows = rows[0], rows[1], rows[2], row(records, slot), row(records, levels * capacity + slot)
        if terms == 2:
            _stage(program, index, field, rows, normals, lanes, 2)
        else:
            _stage(program, index, field, rows, normals, lanes, terms)


@uncounted_inline
def _run(program: Any, arrays: Any, field: Any, lanes: int, first_draw: int, strip: int) -> None:
    """The state has v, x and ∇f of each level as rows, and the draws are (2, level, draw, lane).

    A block of lanes runs the whole program. With a `strip` there is one block, and between gradients it goes
    a strip at a time: making noise then hides the wait for memory, and fleeting normals stay in the cache.
    """
    state, words, normals, draws = arrays
    levels, pitch, block, capacity = len(state) // 3, state.shape[1], normals.shape[1], draws.shape[2]
    rows = state, words, normals, draws.reshape(2 * levels * capacity, pitch), capacity
    for origin in range(0, lanes, block):
        end, draw = min(origin + block, lanes), first_draw
        for segment in range(len(program.segments)):
            for _ in range(program.segments[segment, 2]):
                index, last = program.segments[segment, 0], program.segments[segment, 1]
                while index < last:
                    instruction, after = row(program.instructions, index), index + 1
                    if instruction[0] == GRADIENT:
                        x, g = row(state, levels), row(state, 2 * levels)
                        refresh(field, instruction[1], x, g, pitch, instruction[2])
                    elif instruction[0] == NEXT_DRAW:
                        draw += 1
                    elif not strip:
                        _work_on_lanes(program, index, rows, field, (origin, origin, end), draw, False)
                    else:
                        while after < last and row(program.instructions, after)[0] < GRADIENT:
                            after += 1
                        for start in range(0, end, strip):
                            part = start if program.fleeting else 0, start, min(start + strip, end)
                            for each in range(index, after):
                                _work_on_lanes(program, each, rows, field, part, draw, True)
                    index = after


# One function for each, since processes that race to cache two signatures of one function can swap them.
@uncounted_kernel
def _run_diagonal(program: Any, arrays: Any, field: Any, lanes: int, first_draw: int) -> None:
    _run(program, arrays, field, lanes, first_draw, 0)


@uncounted_kernel
def _run_log_cosh(program: Any, arrays: Any, field: Any, lanes: int, first_draw: int) -> None:
    _run(program, arrays, field, lanes, first_draw, 0)


@uncounted_kernel
def _run_products(program: Any, arrays: Any, field: Any, lanes: int, first_draw: int) -> None:
    _run(program, arrays, field, lanes, first_draw, _STRIP)


@uncounted_kernel
def _run_compiled(program: Any, arrays: Any, field: Any, lanes: int, first_draw: int) -> None:
    _run(program, arrays, field, lanes, first_draw, _STRIP)


# It keeps the GIL, which other threads get during the gradient: taking it back cost a twentieth of a step.
@partial(uncounted_kernel, nogil=False)
def _run_interpreted(program: Any, arrays: Any, field: Any, lanes: int, first_draw: int) -> None:
    _run(program, arrays, field, lanes, first_draw, _STRIP)


LOOPS = {
    Diagonal: _run_diagonal,
    LogCosh: _run_log_cosh,
    Products: _run_products,
    Compiled: _run_compiled,
    Interpreted: _run_interpreted,
}
