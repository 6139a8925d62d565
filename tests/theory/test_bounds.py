import math
from dataclasses import astuple

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from theory.strategies import decades
from ubusweep.errors import InputError
from ubusweep.theory import (
    FORMS,
    LocalErrorConstants,
    accumulated_bound,
    bias_bound,
    distance_after,
    exact_bias,
    exact_local_error,
    initial_distance_from_mode,
    largest_bounded_step,
    local_error_constants,
    steps_to_accuracy,
)

CASE = {"d": 16, "m": 1, "L": 10, "L1s": 0, "gamma": 2, "c": 0.1}
SPECTRUM = np.linspace(1, 10, 16)
forms = st.sampled_from(FORMS)


def test_known_values():
    bound = bias_bound(**CASE, h=0.005)
    assert astuple(bound.constants) == pytest.approx((11.44123, 0.1825742, 1.719933), rel=5e-7)
    assert (bound.r, bound.R_h) == pytest.approx((0.04999378, 0.02138561), rel=5e-7)
    assert bound.stationary == pytest.approx(0.00205476, abs=5e-9)
    assert exact_bias("ubu", SPECTRUM, 0.005, 2, 0.1)["P"] == pytest.approx(2.058817e-6, abs=5e-13)
    assert bias_bound(**CASE, h=0.25).R_h == pytest.approx(-1.200538, rel=5e-7)


@given(decades(-2, 0.5), decades(-3, -1), st.sampled_from([1, 2, 3]))
def test_theorem_10_bounds_the_worst_recursion_that_assumption_9_allows(C0, h, order):
    """‖e'‖ ≤ ‖contracted e + α‖ + ‖β‖, with (10) for the cross term, and every inequality an equality."""
    bound = accumulated_bound(LocalErrorConstants(C0, 2, 3), 1, h, order=order, form="squared")
    alpha, beta, errors = 2 * h ** (order + 0.5), 3 * h ** (order + 1), [1.0]
    for _ in range(round(50 / h)):
        error = errors[-1]
        errors.append(math.sqrt(((1 - h) * error) ** 2 + 2 * C0 * h * error * alpha + alpha**2) + beta)
    assert np.all(errors <= bound.after(np.arange(len(errors)), 1))
    assert errors[-1] > bound.stationary / 4


def test_each_term_of_the_constants_has_its_own_powers():
    # With c = 4, L = 9 and L1s = 5, no two terms of C2 are alike. K0 and K2 simplify with the golden ratio.
    golden = (1 + 5**0.5) / 2
    terms = 432 * (1 + 48**0.5) + 72 * (3 + 10.5**0.5) + 72 + 80 * 3**0.5
    expected = 2**0.5 * golden * 75, 7 * 72 / 48**0.5, 7 * golden / 24 * terms
    assert astuple(local_error_constants(49, 9, 5, 4)) == pytest.approx(expected, rel=1e-14)


@given(decades(0, 9), st.floats(0.01, 0.9), forms)
def test_r_h_keeps_its_digits(L, share, form):
    h = share * largest_bounded_step(1, L, 2, 1 / L, form=form).h
    bound = bias_bound(3, 1, L, 1, 2, 1 / L, h, form=form)
    with mp.workdps(80):
        h, C0 = mp.mpf(h), mp.mpf(bound.constants.C0)
        R_h = (1 - mp.sqrt((1 - bound.r * h) ** 2 + {"printed": C0, "squared": C0**2}[form] * h**2)) / h
        n = float(mp.ceil(1 / (h * R_h)))
        expected = float(R_h), float(7 * (1 - h * R_h) ** n + bound.stationary)
    assert (bound.R_h, bound.after(n, 7)) == pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize("L", [10, 1e9])
@pytest.mark.parametrize(("form", "divisor"), [("printed", 11.44), ("squared", 130.9)])
def test_the_largest_bounded_step(L, form, divisor):
    h = largest_bounded_step(1, L, 2, 1 / L, form=form).h
    assert h * L * divisor == pytest.approx(1, rel=1e-3)
    assert bias_bound(1, 1, L, 0, 2, 1 / L, h, form=form).applies
    assert not bias_bound(1, 1, L, 0, 2, 1 / L, h * (1 + 1e-9), form=form).applies


@given(decades(0, 6), st.floats(0.05, 3.9), decades(-3, -0.01), decades(-2, 2), forms)
def test_exact_distances_never_exceed_the_bound(ratio, c_bar, share, m, form):
    L = m * ratio
    eigenvalues, c = np.geomspace(m, L, 5), c_bar / (L + m)
    h = share * largest_bounded_step(m, L, 2, c, form=form).h
    bound = bias_bound(5, m, L, 0, 2, c, h, form=form)
    steps = np.round(np.array([0, 0.01, 0.1, 1, 10, 100]) / (h * bound.r))
    distances = distance_after("ubu", eigenvalues, h, 2, c, steps, (1, -2))["P"]
    assert exact_bias("ubu", eigenvalues, h, 2, c)["P"] <= bound.stationary
    assert np.all(distances <= bound.after(steps, distances[0]) * (1 + 1e-15))


@given(decades(-2, 4), decades(-4, 0), decades(-2, 0.6), decades(-4, 0.3))
def test_exact_local_errors_never_exceed_the_bounds(L, share, c_L, h):
    constants = local_error_constants(1, L, 0, c_L / L)
    for eigenvalue in (share * L, L):
        error = exact_local_error(eigenvalue, h, 2, c_L / L)["P"]
        assert error.alpha <= constants.C1 * h**2.5
        assert error.beta <= constants.C2 * h**3


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"gamma": 1.5}, "γ = 2"),
        ({"scheme": "baoab"}, "not baoab"),
        ({"m": 0}, "m > 0"),
        ({"m": -1}, "m > 0"),
        ({"L1s": math.nan}, "Assumption 6"),
        ({"L1s": math.inf}, "Assumption 6"),
        ({"c": 0.5}, "Theorem 10 needs"),
    ],
)
def test_a_failed_hypothesis_is_named(change, cause):
    arguments = CASE | {"form": "squared", "proved": True} | change
    bound, plan = bias_bound(**arguments, h=1e-4), steps_to_accuracy(**arguments, epsilon=0.1)
    assert cause in bound.failure
    assert cause in plan.failure
    assert np.isnan([bound.stationary, bound.after(3, 1), plan.h]).all()
    assert (bound.applies, bound.certified, plan.certified, plan.steps) == (False, False, False, None)


def test_steps_that_are_too_long_are_named():
    assert "h ≤ 2" in bias_bound(**CASE, h=2.5).failure
    assert "R_h > 0" in bias_bound(**CASE, h=0.25).failure
    assert "contraction (9)" in bias_bound(**CASE | {"c": 0.39}, h=1.9).failure
    assert "γ = 2" in largest_bounded_step(1, 10, 3, 0.1).failure


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("proved", [False, True])
def test_only_the_squared_form_with_proved_constants_certifies(form, proved):
    expected = (form, proved) == ("squared", True)
    assert bias_bound(**CASE, h=1e-4, form=form, proved=proved).certified == expected
    assert steps_to_accuracy(**CASE, epsilon=0.1, form=form, proved=proved).certified == expected


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("epsilon", [1, 1e-3, 1e-8])
def test_the_plan_reaches_epsilon_and_no_other_step_does_so_sooner(form, epsilon):
    plan, start = (
        steps_to_accuracy(**CASE, epsilon=epsilon, form=form),
        initial_distance_from_mode(16, 1, 0.1),
    )
    assert bias_bound(**CASE, h=plan.h, form=form).after(plan.steps, start) <= epsilon
    assert distance_after("ubu", SPECTRUM, plan.h, 2, 0.1, plan.steps)["P"] <= epsilon
    for h in plan.h * np.geomspace(0.5, 2, 41):
        assert not bias_bound(**CASE, h=h, form=form).after(plan.steps - 1, start) <= epsilon


def test_the_count_has_the_exponents_of_the_paper():
    def count(d, epsilon):
        plan = steps_to_accuracy(**CASE | {"d": d}, epsilon=epsilon, initial_distance=1e6 * epsilon)
        return math.log(plan.steps, 100)

    assert count(1600, 1e-10) - count(16, 1e-10) == pytest.approx(0.25, abs=1e-3)
    assert count(16, 1e-8) - count(16, 1e-10) == pytest.approx(-0.5, abs=1e-3)


def test_a_start_within_epsilon_needs_no_steps():
    assert steps_to_accuracy(**CASE, epsilon=0.1, initial_distance=0).steps == 0


def test_the_initial_distance_is_attained_by_an_isotropic_gaussian():
    exact = distance_after("ubu", [3] * 5, 0.1, 2, 0.2, 0)["P"]
    assert initial_distance_from_mode(5, 3, 0.2) == pytest.approx(exact)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"d": 0}, "d must"),
        ({"d": 2.5}, "d must"),
        ({"L1s": -1}, "L1s"),
        ({"m": 11}, "exceed"),
        ({"form": "square"}, "form"),
        ({"epsilon": 0}, "epsilon"),
        ({"initial_distance": -1}, "initial_distance"),
    ],
)
def test_bad_input_is_named(change, cause):
    with pytest.raises(InputError, match=cause):
        steps_to_accuracy(**CASE | {"epsilon": 0.1} | change)
