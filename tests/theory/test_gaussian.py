import tracemalloc

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.linalg import block_diag, solve_discrete_lyapunov

from theory import mp_reference
from theory.strategies import NAMED, decades, schemes
from ubusweep.errors import InputError
from ubusweep.theory import (
    distance_after,
    exact_bias,
    gaussian_distance,
    is_stable,
    stationary_covariance,
    step_map,
)

SPECTRUM = np.linspace(1, 10, 16)
COLUMNS = [("P", 1), ("P", 0.5), ("P", 0.25), ("P", 0.125), ("P", 0.001), ("x", 1), ("x", 0.25)]
KNOWN_BIAS = {
    "ubu": [0.07507869, 0.02010002, 0.005115772, 0.001284795, 8.235288e-8, 0.07239045, 0.004866335],
    "bub": [0.1316048, 0.03407323, 0.008607621, 0.002157813, 1.382281e-7, 0.0417463, 0.002456567],
    "baoab": [0.08126603, 0.01963084, 0.004869082, 0.001214913, 7.770447e-8, 0, 0],
    "obabo": [0.1799767, 0.04011994, 0.009776136, 0.002428809, 1.551225e-7, 0.1355752, 0.007388588],
    "ee": [0.2145538, 0.1018433, 0.0495704, 0.02442288, 1.923144e-4, 0.1289345, 0.03019326],
}


@pytest.mark.parametrize("scheme", KNOWN_BIAS)
def test_known_biases(scheme):
    found = [exact_bias(scheme, SPECTRUM, h, 2, 0.1)[metric] for metric, h in COLUMNS]
    np.testing.assert_allclose(found, KNOWN_BIAS[scheme], rtol=5e-7)


@settings(max_examples=100)
@given(schemes, decades(-5, 1), decades(-12, 3), decades(0, 9), decades(-1, 1))
def test_bias_matches_mpmath(scheme, h, gamma_h, L, c_L):
    for eigenvalues in ([1, L], [L]):
        arguments = scheme, eigenvalues, h, gamma_h / h, c_L / L
        expected = pytest.approx(mp_reference.bias(*arguments), rel=1e-11, abs=1e-90, nan_ok=True)
        assert exact_bias(*arguments) == expected


@pytest.mark.parametrize("scheme", NAMED)
@pytest.mark.parametrize("gamma_h", [1e-12, 2e-5, 1e3])
def test_bias_at_the_corners_of_the_range(scheme, gamma_h):
    arguments = scheme, [1, 1e9], 1e-5, gamma_h / 1e-5, 1e-9
    expected = pytest.approx(mp_reference.bias(*arguments), rel=1e-11, abs=1e-90, nan_ok=True)
    assert exact_bias(*arguments) == expected


@pytest.mark.parametrize(("scheme", "h"), [("ub" * 8, 15.0), ("bab" * 4 + "o", 7.0), ("ubu", 1.0)])
def test_long_words_and_steps_near_instability(scheme, h):
    eigenvalues = [value for value in np.linspace(0.5, 5.3, 12) if is_stable(scheme, [value], h, 2, 1)]
    expected = mp_reference.bias(scheme, eigenvalues, h, 2, 1)
    assert exact_bias(scheme, eigenvalues, h, 2, 1) == pytest.approx(expected, rel=1e-11)


@given(st.sampled_from(["baoab", "aboba", "baooab"]), decades(-5, 0), decades(-12, 3), decades(0, 9))
def test_a_vanishing_bias_is_exactly_zero(scheme, h, gamma_h, L):
    bias = exact_bias(scheme, np.geomspace(1, L, 50), h, gamma_h / h, 1 / L)
    assert bias["x"] == 0.0
    assert bias["P"] > 0


def test_unstable_steps_give_nan():
    arguments = "baoab", [1, 5], 1, 2, 1
    assert np.isnan(list(exact_bias(*arguments).values())).all()
    assert np.isnan(list(distance_after(*arguments, [1, 2]).values())).all()
    assert np.isnan(stationary_covariance(*arguments)).all(axis=(1, 2)).tolist() == [False, True]


@pytest.mark.parametrize("scheme", NAMED)
def test_stationary_covariance_solves_the_lyapunov_equation(scheme):
    arguments = scheme, SPECTRUM, 0.8, 1.5, 0.1
    expected = [solve_discrete_lyapunov(*pair) for pair in zip(*step_map(*arguments), strict=True)]
    np.testing.assert_allclose(stationary_covariance(*arguments), expected, atol=1e-13)


def test_a_large_spectrum_adds_up_in_constant_memory():
    eigenvalues = np.repeat(SPECTRUM, 250**2 * 2)
    tracemalloc.start()
    bias = exact_bias("ubu", eigenvalues, 0.25, 2, 0.1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert bias["P"] == pytest.approx(250 * 2**0.5 * KNOWN_BIAS["ubu"][2], rel=5e-7)
    assert peak < eigenvalues.nbytes / 2


def test_known_distances_after_n_steps():
    found = distance_after("ubu", SPECTRUM, 0.25, 2, 0.1, [0, 10, 100, 400])["P"]
    np.testing.assert_allclose(found, [3.235916, 1.051967, 0.0577751, 0.005117696], rtol=5e-7)


@pytest.mark.parametrize(
    ("scheme", "h", "gamma"), [*((scheme, 0.5, 2) for scheme in NAMED), ("baoab", 1.9, 0.1), ("ubu", 2, 2)]
)
def test_distance_after_follows_the_recursion(scheme, h, gamma):
    eigenvalues, start = np.array([0.3, 0.9, 1.0]), (np.array([1.0, -2.0, 0.5]), np.array([3.0, 0.0, -1.0]))
    order = [0, 2, 4, 1, 3, 5]
    M, Q = (
        block_diag(*blocks)[np.ix_(order, order)] for blocks in step_map(scheme, eigenvalues, h, gamma, 1)
    )
    target = np.zeros(6), np.diag([1, 1, 1, *1 / eigenvalues])
    found = distance_after(scheme, eigenvalues, h, gamma, 1, range(12), start)
    mean, covariance = np.concatenate(start), np.zeros((6, 6))
    for n in range(12):
        for metric, distances in found.items():
            assert distances[n] == pytest.approx(
                gaussian_distance(mean, covariance, *target, metric), rel=1e-7
            )
        mean, covariance = M @ mean, M @ covariance @ M.T + Q


@settings(max_examples=60)
@given(schemes, decades(-5, 0), decades(-2, 2), decades(0, 9), decades(-1, 2), st.sampled_from([0.0, 1.5]))
def test_distance_after_matches_mpmath_from_the_start_to_the_bias(scheme, h, gamma, L, relaxations, x0):
    arguments = scheme, [1, L], h, gamma, 1 / L
    assume(is_stable(*arguments))
    n = int(float(round(relaxations * max(gamma * L, 2 / gamma) / h)))
    expected = mp_reference.distance(*arguments, n, (-x0 / 3, x0))
    singular = (
        n == 1 and scheme.count("o") == 1
    )  # one normal so far: the stated limit is the root of rounding
    tolerance = 1e-7 if singular else 1e-9
    assert distance_after(*arguments, n, (-x0 / 3, x0)) == pytest.approx(expected, rel=tolerance, abs=1e-90)


@pytest.mark.parametrize("scheme", NAMED)
@pytest.mark.parametrize("n", [0, 1, 2, 1000])
def test_the_first_tiny_steps_at_critical_damping(scheme, n):
    arguments = scheme, [1], 1e-5, 2, 1
    assert distance_after(*arguments, n) == pytest.approx(
        mp_reference.distance(*arguments, n, (0, 0)), rel=1e-7
    )


def test_distance_after_reaches_a_tiny_bias():
    arguments = "ubu", [1, 1e9], 1e-5, 2, 1e-9
    assert distance_after(*arguments, 1e18, (1, 1)) == pytest.approx(exact_bias(*arguments), rel=1e-13, abs=0)


def test_distance_after_does_not_depend_on_chunks():
    x0, steps = np.arange(16.0), np.array([[0, 3], [50, 7]])
    few = distance_after("bub", SPECTRUM, 0.5, 2, 0.1, steps, (1, x0))
    many = distance_after("bub", np.repeat(SPECTRUM, 2500), 0.5, 2, 0.1, steps, (1, np.repeat(x0, 2500)))
    np.testing.assert_allclose(many["P"], 50 * few["P"], rtol=1e-12)
    assert many["x"].shape == (2, 2)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"eigenvalues": [0, 1]}, "eigenvalues"),
        ({"steps": [-1]}, "steps"),
        ({"steps": [0.5]}, "steps"),
        ({"start": 1.0}, "start"),
        ({"start": (0, [1, 2, 3])}, "start"),
    ],
)
def test_bad_input_is_named(change, cause):
    with pytest.raises(InputError, match=cause):
        distance_after("ubu", h=1, gamma=2, c=0.5, **{"eigenvalues": [1, 2], "steps": [1]} | change)
