import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import sqrtm

from ubusweep.errors import InputError
from ubusweep.theory import bures_distance, gaussian_distance, p_norm

generators = st.integers(0, 2**32).map(np.random.default_rng)


def covariance(rng, d, rank):
    factor = rng.normal(size=(d, rank))
    return factor @ factor.T


@given(generators, st.integers(1, 8))
def test_bures_matches_the_trace_formula_where_that_is_accurate(rng, d):
    A, B = covariance(rng, d, 2 * d), covariance(rng, d, 2 * d)
    expected = np.sqrt(np.trace(A + B - 2 * sqrtm(sqrtm(A) @ B @ sqrtm(A))))
    assert bures_distance(A, B) == pytest.approx(expected, rel=1e-9)


@given(generators, st.integers(1, 8), st.integers(0, 10))
def test_bures_to_itself_and_to_a_close_multiple(rng, d, rank):
    A = covariance(rng, d, rank)
    assert bures_distance(A, A) == 0.0
    assert bures_distance(A, (1 + 1e-8) ** 2 * A) == pytest.approx(1e-8 * np.trace(A) ** 0.5, rel=1e-5, abs=0)


@pytest.mark.parametrize("d", [1, 16, 100])
def test_bures_between_close_identities(d):
    found = bures_distance(np.eye(d), (1 + 1e-9) ** 2 * np.eye(d))
    assert found == pytest.approx(1e-9 * d**0.5, rel=1e-6, abs=0)


@given(generators)
def test_bures_between_lines(rng):
    a, b = rng.normal(size=(2, 5))
    expected = min(np.linalg.norm(a - b), np.linalg.norm(a + b))
    assert bures_distance(np.outer(a, a), np.outer(b, b)) == pytest.approx(expected, rel=1e-12)


def test_bures_tells_small_variances_from_rounding():
    assert bures_distance(np.diag([1, 1e-20]), np.diag([1, 4e-20])) == pytest.approx(1e-10, rel=1e-6, abs=0)
    assert bures_distance([[1, 1e-16], [1e-16, 1e-40]], np.diag([4, 0])) == pytest.approx(1, rel=1e-12)


@given(generators)
def test_the_p_norm_is_the_distance_between_points(rng):
    state, point = rng.normal(size=6), np.zeros((6, 6))
    expected = np.sqrt(state @ np.kron([[1, 1], [1, 2]], np.eye(3)) @ state)
    assert p_norm(state[:3], state[3:]) == pytest.approx(expected)
    assert gaussian_distance(state, point, np.zeros(6), point) == pytest.approx(expected)
    assert gaussian_distance(state, point, np.zeros(6), point, "x") == pytest.approx(
        np.linalg.norm(state[3:])
    )


@pytest.mark.parametrize(
    ("function", "arguments", "cause"),
    [
        (bures_distance, (np.eye(2), np.eye(3)), "same shape"),
        (bures_distance, (np.ones(2), np.eye(2)), "A must be a square"),
        (bures_distance, (np.eye(2), [[1, 2], [2, 1]]), "B must be symmetric and positive"),
        (bures_distance, ([[1, 0.5], [0, 1]], np.eye(2)), "A must be symmetric"),
        (p_norm, ([1, 2], [1]), "same shape"),
        (gaussian_distance, (np.zeros(3), np.eye(3), np.zeros(3), np.eye(3)), "2d"),
        (gaussian_distance, (np.zeros(2), np.eye(2), np.zeros(2), np.eye(2), "v"), "metric"),
    ],
)
def test_bad_input_is_named(function, arguments, cause):
    with pytest.raises(InputError, match=cause):
        function(*arguments)
