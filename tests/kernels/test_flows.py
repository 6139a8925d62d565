import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ubusweep.kernels.flows import flow, noise_covariance


def check_against_mpmath(u, gamma, c):
    t = u / gamma
    with mp.workdps(80):
        time, friction = mp.mpf(t), mp.mpf(gamma)
        E = mp.exp(-friction * time)
        F = (1 - E) / friction
        xx = 2 * c / friction * (time - 2 * F + (1 - E**2) / (2 * friction))
        exact = [E, F, -c * F, -c * (time - F) / friction, c * (1 - E**2), c * friction * F**2, xx]
    euler, covariance = flow("e", t, gamma, c), noise_covariance(t, gamma, c)
    ours = [*euler.matrix[:, 0], *euler.kick, *covariance[np.triu_indices(2)]]
    np.testing.assert_allclose(ours, np.array(exact, float), rtol=1e-12, atol=1e-300)


@pytest.mark.parametrize("u", [*np.geomspace(1e-12, 1e3, 31), 0.999999, 1.000001, 1.999999, 2.000001])
def test_coefficients_keep_their_digits(u):
    check_against_mpmath(u, 2.0, 0.1)


@given(st.floats(-12, 3), st.floats(-3, 3), st.floats(-3, 3))
def test_coefficients_for_any_friction(log_u, log_gamma, log_c):
    check_against_mpmath(10**log_u, 10**log_gamma, 10**log_c)


@given(st.floats(1e-6, 5), st.floats(1e-6, 5))
def test_noise_over_adjoining_times_joins(first, second):
    carry = flow("u", second, 2.0, 0.3).matrix
    joined = carry @ noise_covariance(first, 2.0, 0.3) @ carry.T + noise_covariance(second, 2.0, 0.3)
    np.testing.assert_allclose(joined, noise_covariance(first + second, 2.0, 0.3), rtol=1e-12)
