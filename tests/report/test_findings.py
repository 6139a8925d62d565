import math

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import ubusweep
from ubusweep import theory
from ubusweep.analysis.agreement import judge
from ubusweep.quantities import expected_exponent

WORDS = "ubu", "bub", "ububu", "ubbu", "ub", "ubub", "baoab", "obabo", "aboba", "bao", "baoa", "ee"


def exact_orders(scheme, metric):
    def errors(h):
        setting = {"scheme": scheme, "eigenvalues": [1, 3], "h": h, "gamma": 2, "c": 0.25}
        local = theory.exact_local_error(**setting)[metric]
        return {"w2": theory.exact_bias(**setting)[metric], "alpha": local.alpha, "beta": local.beta}

    return {name: math.log2(errors(2e-4)[name] / error) for name, error in errors(1e-4).items() if error}


@pytest.mark.parametrize("metric", "Px")
@pytest.mark.parametrize("scheme", WORDS)
def test_expected_orders_are_those_of_exact_gaussian_errors(scheme, metric):
    for quantity, order in exact_orders(scheme, metric).items():
        expected = expected_exponent(quantity, "h", scheme, metric)
        if (quantity, metric) == ("w2", "x"):  # a lopsided word may still have a symmetric one's positions
            assert order > expected - 0.01
        else:
            assert order == pytest.approx(expected, abs=0.01)


def test_a_coupling_costs_what_the_strong_order_asks():
    def exponents(quantity, scheme):
        return [expected_exponent(quantity, axis, scheme, "P") for axis in ("d", "epsilon")]

    assert exponents("gradients", "ubu") == exponents("gradients_exact", "baoab") == [0.25, -0.5]
    assert exponents("gradients", "baoab") == exponents("gradients_exact", "ee") == [0.5, -1]


@pytest.mark.parametrize(
    ("whole", "end", "expected", "axis", "verdict"),
    [
        ((1.978, 1.989), (1.988, 1.997), 2, "h", "agrees"),
        ((1.7, 1.8), (1.95, 2.02), 2, "h", "agrees"),
        ((1.95, 2.02), (1.5, 2.5), 2, "h", "agrees"),
        ((1.95, 2.02), (1.5, 1.8), 2, "h", "worse"),
        ((1.5, 1.6), (1.5, 2.5), 2, "h", "inconclusive"),
        ((2.9, 3.1), (2.5, 3.5), 2, "h", "better"),
        ((0.7, 0.8), (0.7, 0.8), 0.5, "d", "worse"),
        ((0.2, 0.3), (0.2, 0.3), 0.5, "d", "better"),
        ((-1.1, -0.9), (-1.1, -0.9), -0.5, "epsilon", "worse"),
        ((math.nan,) * 2, (math.nan,) * 2, 2, "h", "undetermined"),
    ],
)
def test_verdicts(whole, end, expected, axis, verdict):
    assert judge(whole, end, expected, axis) == verdict


@given(st.floats(0, 4), st.floats(0.11, 3))
def test_an_interval_wider_than_the_tolerance_never_agrees(centre, reach):
    interval = centre - reach, centre + reach
    assert judge(interval, interval, 2, "h") != "agrees"


def altered(tree, **variables):
    """UBU's results in P, with those variables replaced."""
    part = ubusweep.refit(tree, scheme="ubu", metric="P")
    results = part["results"].to_dataset()
    part["results"] = xr.DataTree(results.assign({name: rule(results) for name, rule in variables.items()}))
    return part


def scaled(tree, factor):
    names = "w2", "w2_se", "w2_lo", "w2_hi", "w2_systematic"
    return altered(tree, **{name: lambda r, name=name: r[name] * factor(r) for name in names})


def test_ubu_agrees_with_the_paper_and_the_end_of_the_grid_is_used(bias):
    rows = ubusweep.agreement(bias, scheme="ubu", metric="P").set_index("axis")
    assert rows.verdict.tolist() == ["agrees", "agrees"]
    assert rows.loc["h", ["first", "last"]].tolist() == [0.125, 0.25]
    exact = bias["results"].w2_exact.sel(scheme="ubu", metric="P", d=64).values
    assert rows.slope_lo["h"] < np.log2(exact[1] / exact[0]) < rows.slope_hi["h"]


def test_unresolved_small_steps_move_the_end_of_the_grid(bias):
    row = ubusweep.agreement(altered(bias, w2=lambda r: r.w2.where(r.h > 0.2))).iloc[1]
    assert (row["first"], row["last"]) == (0.25, 0.5)


def test_a_bias_that_breaks_the_theory_is_said_to(bias):
    text = ubusweep.findings(scaled(bias, lambda r: r.d**0.3 / r.h))
    assert "is worse than the expected 0.5" in text
    assert "is worse than the expected 2" in text
    assert "agrees" not in text


def test_a_bend_at_large_steps_is_explained_and_not_held_against_the_theory(bias):
    text = ubusweep.findings(scaled(bias, lambda r: xr.where(r.h > 0.3, 0.7, 1)), d=64)
    assert "at the smallest h, which agrees with the expected 2" in text
    assert "no exponent in d, because the grid has one d" in text
    assert "Only 1 of the store's 2 values of d" in text


def test_a_zero_bias_gets_no_exponent(bias):
    text = ubusweep.findings(bias, scheme="baoab", metric="x")
    assert "has no exponent in h" in text
    assert "exact value for this Gaussian target is 0" in text


def test_a_broken_bound_and_drifting_constants_are_flagged(bias, local_error):
    text = ubusweep.findings(altered(bias, w2_theorem=lambda r: r.w2_exact / 2, L=lambda r: r.L * r.d))
    assert "Theorem 10's bound fails at 6 of the points" in text
    assert "L changes with d" in text
    assert ubusweep.findings(local_error, metric="P").count("Theorem 11 bounds 4 of the values") == 2
