"""The stepping loop. It is written once, and compiled for each kind of force."""

from functools import partial
from typing import Any

import numpy as np

from ubusweep.kernels.compiling import FEW_REGISTERS, uncounted_inline, uncounted_kernel
from ubusweep.kernels.forces import (
    Compiled,
    Diagonal,
    Interpreted,
    LogCosh,
    Products,
    SignSums,
    refresh,
    source,
)
from ubusweep.kernels.lanes import (
    WIDTH,
    load,
    reinterpret,
    row,
    shifted,
    store,
)
from ubusweep.kernels.noise import (
    SHARING,
    derive_streams,
    load_state,
    minus_log,
    next_normals,
    on_circle,
    store_state,
)
from ubusweep.kernels.passes import (
    STRIP,
    coefficients,
    fetch_rows,
    long_stage,
    move_by_normals,
    short_stage,
    sum_increment,
    term,
)
from ubusweep.kernels.program import (
    GRADIENT,
    INCREMENT,
    NEXT_DRAW,
    PASSING_NOISE,
    RECORD,
    SHARED,
    SIDE_STREAM,
    STAGE,
)

_NEAR_LANES = 2**12  # so few that fetching them ahead only takes time
_CACHED_LANES = 2**20
_SIDE_KEY = 0x13198A2E03707344  # digits of π


@uncounted_inline
def _in_place(field: Any, state: Any, level: int) -> Any:
    levels = len(state) // 3
    v, x = row(state, level), row(state, levels + level)
    return v, x, source(field, level, row(state, 2 * levels + level)), v, x


@uncounted_inline
def _fetch_with_noise(rows: Any, lane: int, count: int, in_pass: int) -> None:
    """For `count` lanes. Memory serves best at an even pace, and with all rows at once.

    One pass of noise fetches the next strip. Three fetch a quarter of their own each, and the processor
    goes on from there.
    """
    if not FEW_REGISTERS:
        for each in range(lane, lane + count, WIDTH):
            fetch_rows(rows, each + STRIP)
    elif lane % (4 * WIDTH) == 0:
        fetch_rows(rows, lane - lane % STRIP + (in_pass * STRIP + lane % STRIP) // 4)


@uncounted_inline
def _finish_normals(pair: Any, lanes: Any, stride: int, upcoming: Any, fetch: bool) -> None:
    """The rest of `next_normals`, in place."""
    origin, start, stop = lanes
    for place in range(start - origin, stop - origin, stride):
        if fetch:
            _fetch_with_noise(upcoming, origin + place, stride, 1)
        store(pair[0], place, minus_log(load(pair[0], place)))
    for place in range(start - origin, stop - origin, stride):
        if fetch:
            _fetch_with_noise(upcoming, origin + place, stride, 2)
        one, other = on_circle(load(pair[0], place), reinterpret(load(pair[1], place), np.uint32))
        store(pair[0], place, one)
        store(pair[1], place, other)


@uncounted_inline
def _own_noise(streams: Any, pitch: int, pairs: Any, lanes: Any, upcoming: Any, fetch: bool) -> None:
    """`pairs` is (row for first members, row for second members, number of pairs, length of a row).

    Several pairs are finished as one long row, so the lanes must then be all that the rows hold.
    """
    (firsts, seconds, count, block), (origin, start, stop) = pairs, lanes
    for made in range(count):
        for vector in range(start // WIDTH, stop // WIDTH):
            lane = vector * WIDTH
            if fetch:
                _fetch_with_noise(upcoming, lane, WIDTH, 0)
            pair, state = next_normals(load_state(streams, pitch, lane), FEW_REGISTERS)
            store_state(streams, pitch, lane, state)
            store(firsts, made * block + lane - origin, pair[0])
            store(seconds, made * block + lane - origin, pair[1])
    if FEW_REGISTERS:
        _finish_normals(
            (firsts, seconds), (origin, start, stop + (count - 1) * block), WIDTH, upcoming, fetch
        )


@uncounted_inline
def _shared_noise(streams: Any, pitch: int, normals: Any, lanes: Any, upcoming: Any, fetch: bool) -> None:
    """The streams of a last group take every turn, so that they do not depend on how many lanes follow."""
    origin, start, stop = lanes
    for group in range(start // SHARING, -(-stop // SHARING)):
        state = load_state(streams, pitch, group * WIDTH)
        for lane in range(group * SHARING, (group + 1) * SHARING, 2 * WIDTH):
            if fetch:
                _fetch_with_noise(upcoming, lane, 2 * WIDTH, 0)
            pair, state = next_normals(state, FEW_REGISTERS)
            if lane < stop:
                store(normals, lane - origin, pair[0])
                store(normals, lane - origin + WIDTH, pair[1])
        store_state(streams, pitch, group * WIDTH, state)
    if FEW_REGISTERS:
        _finish_normals((normals, shifted(normals, WIDTH)), lanes, 2 * WIDTH, upcoming, fetch)


@uncounted_inline
def _plain_step(program: Any, index: int, arrays: Any, field: Any, stop: int) -> None:
    """What `_shared_noise` and `short_stage` do in turn, at the even pace that main memory serves best."""
    streams, pitch = row(arrays[1], 0), arrays[1].shape[1]
    rows = _in_place(field, arrays[0], row(program.instructions, index + 1)[1])
    stage = coefficients(program, index + 1, field)
    weights = term(program, arrays[2], row(program.instructions, index + 1)[3])[1]
    for group in range(-(-stop // SHARING)):
        generators = load_state(streams, pitch, group * WIDTH)
        for first in range(group * SHARING, (group + 1) * SHARING, 2 * WIDTH):
            pair, generators = next_normals(generators)
            for half in range(2):
                lane = first + half * WIDTH
                if lane < stop:
                    fetch_rows(rows, lane + STRIP)
                    move_by_normals(field, rows, lane, stage, (pair[half],), (weights,))
        store_state(streams, pitch, group * WIDTH, generators)


@uncounted_inline
def _work_on_lanes(
    program: Any, index: int, arrays: Any, field: Any, lanes: Any, draw: int, in_strips: bool
) -> None:
    """An instruction that treats each lane apart, on lanes (origin of the normals, start, stop)."""
    (state, words, normals, increments, records, capacity), (_, start, stop) = arrays, lanes
    levels, pitch, instruction = len(state) // 3, words.shape[1], row(program.instructions, index)
    code, a, b, count = instruction[0], instruction[1], instruction[2], instruction[4]
    # A stage's own fetching pays only for several levels that have left the cache.
    fetch = in_strips and levels > 1 and 2 * levels * state.shape[1] > _CACHED_LANES
    mirrored = code == STAGE and b > 0  # any other stage that has normals has no increments
    if code == STAGE and count == 1 and not mirrored:
        short_stage(program, index, field, _in_place(field, state, a), normals, lanes, False, fetch)
    elif code <= PASSING_NOISE:
        upcoming, far = _in_place(field, state, 0), in_strips and state.shape[1] > _NEAR_LANES
        if program.batch == SHARED:
            _shared_noise(row(words, 4 * a), pitch, row(normals, b), lanes, upcoming, far)
        elif count > 1:
            pairs = row(normals, b), row(normals, b + count), count, normals.shape[1]
            _own_noise(row(words, 4 * a), pitch, pairs, lanes, upcoming, False)
        else:  # as a constant, one pair is a few percent quicker
            pairs = row(normals, b), row(normals, b + 1), 1, normals.shape[1]
            # In three passes, fetching gains nothing for a study's several levels.
            _own_noise(row(words, 4 * a), pitch, pairs, lanes, upcoming, far and not FEW_REGISTERS)
    elif code == INCREMENT:
        sum_increment(program, index, (normals, increments), lanes)
    elif code == SIDE_STREAM:
        if program.batch == SHARED:
            start, stop = start // SHARING * WIDTH, -(-stop // SHARING) * WIDTH
        derive_streams(row(words, 0), row(words, 4), pitch, _SIDE_KEY, start, stop)
    else:
        rows = _in_place(field, state, a)
        if code == RECORD:
            slot = b * capacity + draw
            rows = rows[0], rows[1], rows[2], row(records, slot), row(records, levels * capacity + slot)
        if count == 2 and not mirrored:
            short_stage(program, index, field, rows, normals, lanes, True, fetch)
        else:
            both = rows, _in_place(field, state, b) if mirrored else rows
            long_stage(program, index, field, both, (normals, increments), lanes, mirrored, fetch)


@uncounted_inline
def _work_in_strips(
    program: Any, index: int, after: int, arrays: Any, field: Any, lanes: int, draw: int
) -> None:
    """Making noise then hides the wait for memory, and fleeting normals stay in the cache."""
    plain = after - index == 2 and row(program.instructions, index)[0] == PASSING_NOISE
    if plain and lanes > _CACHED_LANES and not FEW_REGISTERS:
        _plain_step(program, index, arrays, field, lanes)
        return
    strip = STRIP if lanes > _NEAR_LANES else 2 * STRIP
    for start in range(0, lanes, strip):
        part = start if program.fleeting else 0, start, min(start + strip, lanes)
        for each in range(index, after):
            _work_on_lanes(program, each, arrays, field, part, draw, True)


@uncounted_inline
def _run(program: Any, arrays: Any, field: Any, lanes: int, first_draw: int, in_strips: bool) -> None:
    """The state has v, x and ∇f of each level as rows, and the draws are (2, level, draw, lane).

    A block of lanes runs the whole program. Strips need all lanes to be in one block.
    """
    state, words, normals, increments, draws = arrays
    levels, pitch, block, capacity = len(state) // 3, state.shape[1], normals.shape[1], draws.shape[2]
    rows = state, words, normals, increments, draws.reshape(2 * levels * capacity, pitch), capacity
    x, g = row(state, levels), row(state, 2 * levels)
    for origin in range(0, lanes, block):
        end, draw = min(origin + block, lanes), first_draw
        if not in_strips:  # so that v and x alone carry a separable run on
            refresh(field, levels, x, g, pitch, 0, (origin, end))
        for segment in range(len(program.segments)):
            for _ in range(program.segments[segment, 2]):
                index, last = program.segments[segment, 0], program.segments[segment, 1]
                while index < last:
                    instruction, after = row(program.instructions, index), index + 1
                    if instruction[0] == GRADIENT:
                        refresh(field, instruction[1], x, g, pitch, instruction[2], (origin, end))
                    elif instruction[0] == NEXT_DRAW:
                        draw += 1
                    elif not in_strips:
                        _work_on_lanes(program, index, rows, field, (origin, origin, end), draw, False)
                    else:
                        while after < last and row(program.instructions, after)[0] < GRADIENT:
                            after += 1
                        _work_in_strips(program, index, after, rows, field, end, draw)
                    index = after


# One function for each, since processes that race to cache two signatures of one function can swap them.
@uncounted_kernel
def _run_diagonal(program: Any, arrays: Any, field: Any, lanes: int, first_draw: int) -> None:
    _run(program, arrays, field, lanes, first_draw, False)


@uncounted_kernel
def _run_log_cosh(program: Any, arrays: Any, field: Any, lanes: int, first_draw: int) -> None:
    _run(program, arrays, field, lanes, first_draw, False)


@uncounted_kernel
def _run_products(program: Any, arrays: Any, field: Any, lanes: int, first_draw: int) -> None:
    _run(program, arrays, field, lanes, first_draw, True)


@uncounted_kernel
def _run_sign_sums(program: Any, arrays: Any, field: Any, lanes: int, first_draw: int) -> None:
    _run(program, arrays, field, lanes, first_draw, True)


@uncounted_kernel
def _run_compiled(program: Any, arrays: Any, field: Any, lanes: int, first_draw: int) -> None:
    _run(program, arrays, field, lanes, first_draw, True)


# It keeps the GIL, which other threads get during the gradient: taking it back cost a twentieth of a step.
@partial(uncounted_kernel, nogil=False)
def _run_interpreted(program: Any, arrays: Any, field: Any, lanes: int, first_draw: int) -> None:
    _run(program, arrays, field, lanes, first_draw, True)


LOOPS = {
    Diagonal: _run_diagonal,
    LogCosh: _run_log_cosh,
    Products: _run_products,
    SignSums: _run_sign_sums,
    Compiled: _run_compiled,
    Interpreted: _run_interpreted,
}
