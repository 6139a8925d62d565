import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ubusweep.estimators.scaling import Measured, fit_exponent, local_slopes

H = np.array([0.1, 0.2, 0.4, 0.8])


def measured(value, relative=0.0):
    value = np.atleast_2d(value)
    return Measured(value, relative * value, np.full(value.shape, 8), 0 * value)


@given(st.floats(-3, 3), st.lists(st.floats(0.1, 10), min_size=1, max_size=4))
def test_a_power_law_is_recovered_whatever_the_rows_constants(power, constants):
    data = measured(np.outer(constants, H**power))
    data.value[0, 1] = np.nan
    fit = fit_exponent("h", H, data)
    assert (fit.lo, fit.value, fit.hi) == pytest.approx([power] * 3, abs=1e-9)
    assert local_slopes(H, data)[0][:, -1] == pytest.approx(power, abs=1e-9)


def test_with_exact_values_the_interval_is_that_of_ordinary_regression():
    value = H**2 * (1 - H**2 / 5)
    fit, line = fit_exponent("h", H, measured(value)), stats.linregress(np.log(H), np.log(value))
    assert fit.value == pytest.approx(line.slope)
    assert fit.hi - fit.value == pytest.approx(stats.t.ppf(0.975, 2) * line.stderr)
    assert fit.se == 0


def test_a_poor_point_counts_for_little():
    fit = fit_exponent("h", H, measured(H**2 * [1.5, 1, 1, 1], np.array([0.4, 0.001, 0.001, 0.001])))
    assert fit.value == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize(
    ("axis", "value", "note"),
    [(H[:1], [[1.0], [2.0]], "the grid has one h"), (H[:2], [[1, np.nan], [np.nan, 2]], "no two resolved")],
)
def test_an_undetermined_exponent_is_nan_with_its_reason(axis, value, note):
    fit = fit_exponent("h", axis, measured(np.array(value)))
    assert np.isnan(fit.value)
    assert note in fit.note
