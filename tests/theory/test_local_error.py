from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given, settings

from theory import mp_reference
from theory.strategies import NAMED, decades, schemes
from ubusweep.errors import InputError
from ubusweep.theory import exact_local_error


def as_array(errors):
    return np.array([astuple(errors[metric]) for metric in ("P", "x")])


def assert_matches_quadrature(scheme, *arguments):
    expected = mp_reference.local_error(scheme, *arguments)
    found = as_array(exact_local_error(*arguments, scheme))
    np.testing.assert_allclose(found, [expected["P"], expected["x"]], rtol=1e-12)


@pytest.mark.parametrize("scheme", NAMED)
def test_named_schemes_match_quadrature(scheme):
    assert_matches_quadrature(scheme, 4.0, 0.5, 2.0, 0.25)


@settings(max_examples=12)
@given(schemes, decades(-9, 0.5), decades(-5, 0), decades(-12, 0.5))
def test_any_word_matches_quadrature(scheme, eigenvalue, h, gamma_h):
    assert_matches_quadrature(scheme, eigenvalue, h, gamma_h / h, 0.7)


def test_ubu_has_the_orders_of_equation_11():
    coarse, fine = (as_array(exact_local_error([1, 10], h, 2, 0.1))[0] for h in (2e-5, 1e-5))
    np.testing.assert_allclose(np.log2(coarse / fine), [2.5, 3], atol=1e-3)


@pytest.mark.parametrize(("h", "gamma", "count"), [(1e-5, 2, 20), (1, 2, 40), (12, 0.01, 70)])
def test_interpolation_over_a_spectrum_matches_the_plain_sum(h, gamma, count):
    eigenvalues = np.geomspace(1e-9, 1, count)
    squares = sum(as_array(exact_local_error(value, h, gamma, 1)) ** 2 for value in eigenvalues)
    found = as_array(exact_local_error(np.repeat(eigenvalues, 900), h, gamma, 1))
    np.testing.assert_allclose(found, 30 * np.sqrt(squares), rtol=1e-11)


def test_a_step_of_many_periods_is_refused():
    with pytest.raises(InputError, match="limit of 100"):
        exact_local_error([1, 1e6], 1, 2, 1)
