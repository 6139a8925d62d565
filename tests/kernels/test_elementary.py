import mpmath
import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ubusweep.kernels.elementary import exp, fill_tanh, principal_angle, principal_sin, tanh
from ubusweep.kernels.lanes import WIDTH, load, row, store

EPS = np.finfo(float).eps


@numba.njit
def on_numbers(y):
    out = np.empty((3, len(y)))
    for i in range(len(y)):
        out[0, i], out[1, i], out[2, i] = exp(y[i]), tanh(y[i]), principal_sin(principal_angle(y[i]))
    return out


@numba.njit
def on_lanes(y):
    out = np.empty((3, len(y)))
    for start in range(0, len(y), WIDTH):
        lanes = load(row(y, 0), start)
        store(row(out, 0), start, exp(lanes))
        store(row(out, 1), start, tanh(lanes))
        store(row(out, 2), start, principal_sin(principal_angle(lanes)))
    return out


def spread(largest):
    rng = np.random.default_rng(0)
    sizes = np.concatenate([np.geomspace(1e-300, 1, 160), np.geomspace(1e-3, largest, 640)])
    return np.concatenate([sizes, -sizes, rng.uniform(-8, 8, 1600)])


def exact(function, values):
    with mpmath.workdps(40):
        return np.array([float(function(value)) for value in values])


@pytest.mark.parametrize(("index", "function"), [(0, mpmath.exp), (1, mpmath.tanh)])
def test_exp_and_tanh_are_within_a_few_roundings(index, function):
    y = spread(708)
    np.testing.assert_allclose(on_lanes(y)[index], exact(function, y), rtol=4 * EPS, atol=0)


@numba.njit
def filled(x, count, sharpness, shift):
    out = x.copy()
    fill_tanh(row(out, 0), row(out, 0), count, sharpness, shift)
    return out


@pytest.mark.parametrize(("sharpness", "shift"), [(1.0, 0.0), (1e-9, 0.0), (3.0, 1.0), (50.0, -1e4)])
def test_a_filled_tanh_errs_by_roundings_of_its_value_and_of_its_shift(sharpness, shift):
    x = shift + spread(708)[::2] * max(1, 1 / sharpness)
    wanted = exact(lambda value: mpmath.tanh(sharpness * (mpmath.mpf(value) - shift)), x)
    allowed = EPS * (4 * abs(wanted) + sharpness * abs(shift) * (1 - wanted**2))
    assert (abs(filled(x, len(x), sharpness, shift) - wanted) <= allowed).all()


@pytest.mark.parametrize("count", [0, WIDTH, 2 * WIDTH, 3 * WIDTH, 7 * WIDTH])
def test_a_filled_tanh_has_the_plain_ones_bits_and_stops_at_its_count(count):
    x = np.random.default_rng(0).normal(size=8 * WIDTH)
    np.testing.assert_array_equal(filled(x, count, 1.0, 0.0), [*on_numbers(x)[1][:count], *x[count:]])


def test_sin_is_within_a_few_roundings_even_near_its_zeros():
    quarter_turns = np.arange(-800, 800) / 2
    y = np.concatenate([spread(1e15), quarter_turns, quarter_turns + 1e-13])
    np.testing.assert_allclose(on_lanes(y)[2], exact(mpmath.sinpi, y), rtol=4 * EPS, atol=0)


@given(st.lists(st.floats(-1e6, 1e6), min_size=WIDTH, max_size=WIDTH))
def test_lanes_and_numbers_agree(values):
    np.testing.assert_array_equal(on_lanes(np.array(values)), on_numbers(np.array(values)))


def test_extremes_saturate_and_nan_stays_nan():
    exps, tanhs, sines = on_numbers(np.array([-np.inf, np.inf, np.nan]))
    np.testing.assert_allclose(exps, np.exp([-708, 708, np.nan]), rtol=4 * EPS)
    np.testing.assert_array_equal(tanhs, [-1, 1, np.nan])
    assert np.isnan(sines).all()
