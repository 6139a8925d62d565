"""One stage's pass over a range of lanes, which is (origin of the normals, start, stop).

A level's `rows` point to v, x and ∇f, and to where v and x go.
"""

from typing import Any

import numpy as np

from ubusweep.kernels.compiling import uncounted_inline
from ubusweep.kernels.forces import force, unit
from ubusweep.kernels.lanes import (
    REGISTER,
    WIDTH,
    convert,
    fma,
    load,
    load_register,
    prefetch,
    registers,
    row,
    shifted,
    splat,
    store,
)
from ubusweep.kernels.noise import SHARING

STRIP = SHARING
"""How many lanes of a large state are worked on at once, and how far ahead they are fetched."""


@uncounted_inline
def _add_noise(state: Any, normals: Any, weights: Any) -> Any:
    z = convert(normals, np.float64)
    return fma(z, weights[0], state[0]), fma(z, weights[1], state[1])


@uncounted_inline
def term(program: Any, normals: Any, number: int) -> Any:
    """A row of normals, and its weights as values that can stay in registers."""
    weights = shifted(row(program.term_weights, 0), 2 * number)
    return row(normals, row(program.term_rows, 0)[number]), (weights[0], weights[1])


@uncounted_inline
def _add_terms(noise: Any, program: Any, numbers: Any, normals: Any, place: int) -> Any:
    for number in range(numbers[0], numbers[1]):
        z, weights = term(program, normals, number)
        noise = _add_noise(noise, load(z, place), weights)
    return noise


@uncounted_inline
def coefficients(program: Any, index: int, field: Any) -> Any:
    """A stage's (decay, drift) and its kick."""
    matrix = row(program.coefficients, index)
    return (matrix[0], matrix[1]), (matrix[2] * unit(field), matrix[3] * unit(field))


@uncounted_inline
def _flow(field: Any, rows: Any, lane: int, stage: Any, v_noise: Any) -> Any:
    """A register of v and x after the flows and that noise, and the gradient that is to kick them."""
    v, x, (decay, drift) = load_register(rows[0], lane), load_register(rows[1], lane), stage[0]
    return (fma(v, decay, v_noise), fma(v, drift, x)), force(field, x, rows[2], lane)


@uncounted_inline
def _kick(rows: Any, lane: int, stage: Any, state: Any, g: Any) -> None:
    store(rows[3], lane, fma(g, stage[1][0], state[0]))
    store(rows[4], lane, fma(g, stage[1][1], state[1]))


@uncounted_inline
def move_by_normals(field: Any, rows: Any, lane: int, stage: Any, normals: Any, weights: Any) -> None:
    """`normals` and `weights` are tuples, with an entry for each term of noise."""
    for part in range(WIDTH // REGISTER):
        state, g = _flow(field, rows, lane + part * REGISTER, stage, -0.0)  # adding +0.0 is not free
        for number in range(len(normals)):
            state = _add_noise(state, registers(normals[number])[part], weights[number])
        _kick(rows, lane + part * REGISTER, stage, state, g)


@uncounted_inline
def _move_by_noise(field: Any, rows: Any, lane: int, stage: Any, noise: Any) -> None:
    v_noise, x_noise = registers(noise[0]), registers(noise[1])
    for part in range(WIDTH // REGISTER):
        (v, x), g = _flow(field, rows, lane + part * REGISTER, stage, v_noise[part])
        _kick(rows, lane + part * REGISTER, stage, (v, x + x_noise[part]), g)


@uncounted_inline
def fetch_rows(rows: Any, lane: int) -> None:
    prefetch(rows[0], lane)
    prefetch(rows[1], lane)
    prefetch(rows[2][0], lane)


@uncounted_inline
def _fetch_terms(program: Any, numbers: Any, normals: Any, place: int) -> None:
    for number in range(numbers[0], numbers[1]):
        prefetch(term(program, normals, number)[0], place)


@uncounted_inline
def sum_increment(program: Any, index: int, noise_rows: Any, lanes: Any) -> None:
    (origin, start, stop), (normals, increments) = lanes, noise_rows
    instruction = row(program.instructions, index)
    result, numbers = row(increments, instruction[1]), (instruction[3], instruction[3] + instruction[4])
    for vector in range(start // WIDTH, stop // WIDTH):
        place = vector * WIDTH - origin
        store(result, place, _add_terms((splat(0.0), splat(0.0)), program, numbers, normals, place)[0])


@uncounted_inline
def short_stage(
    program: Any, index: int, field: Any, rows: Any, normals: Any, lanes: Any, two_terms: bool, fetch: bool
) -> None:
    """With one term of noise or two, whose weights all stay in registers."""
    (origin, start, stop), first = lanes, row(program.instructions, index)[3]
    one, other = term(program, normals, first), term(program, normals, first + two_terms)
    stage = coefficients(program, index, field)
    for vector in range(start // WIDTH, stop // WIDTH):
        lane, place = vector * WIDTH, vector * WIDTH - origin
        if fetch:
            fetch_rows(rows, lane + STRIP)
            prefetch(one[0], place + STRIP)
            if two_terms:
                prefetch(other[0], place + STRIP)
        if two_terms:
            both = load(one[0], place), load(other[0], place)
            move_by_normals(field, rows, lane, stage, both, (one[1], other[1]))
        else:
            move_by_normals(field, rows, lane, stage, (load(one[0], place),), (one[1],))


@uncounted_inline
def long_stage(
    program: Any, index: int, field: Any, both: Any, noise_rows: Any, lanes: Any, mirrored: bool, fetch: bool
) -> None:
    """With any number of terms, on the rows of a level and perhaps of its mirror, which reuses their sum."""
    (origin, start, stop), instruction = lanes, row(program.instructions, index)
    (normals, increments), first, middle = noise_rows, instruction[3], instruction[3] + instruction[4]
    last, stage = middle + instruction[5], coefficients(program, index, field)
    for vector in range(start // WIDTH, stop // WIDTH):
        lane, place = vector * WIDTH, vector * WIDTH - origin
        if fetch:
            fetch_rows(both[0], lane + STRIP)
            if mirrored:
                fetch_rows(both[1], lane + STRIP)
            _fetch_terms(program, (first, middle), normals, place + STRIP)
            _fetch_terms(program, (middle, last), increments, place + STRIP)
        noise = _add_terms((splat(0.0), splat(0.0)), program, (first, middle), normals, place)
        if mirrored:
            _move_by_noise(field, both[0], lane, stage, noise)
            noise = noise[0] * -1.0, noise[1] * -1.0
        noise = _add_terms(noise, program, (middle, last), increments, place)
        _move_by_noise(field, both[1], lane, stage, noise)
