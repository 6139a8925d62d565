import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.stats import linregress, t

from oracles.potentials import hessians_and_third_derivatives
from ubusweep.errors import InputError
from ubusweep.targets import Constant, Gaussian, Multinomial, Network, Product, Ridge, Rough
from ubusweep.theory import (
    constant_growth,
    probing,
    sampled_constants,
    target_constants,
    third_derivative_moment,
)
from ubusweep.theory.tensors import norm_1_2_3, norm_12_3


def gradient_only(d, grad, m=1.0, L=1.0):
    stated = {"m": Constant(m, "stated"), "L": Constant(L, "stated")}
    return SimpleNamespace(d=d, grad=grad, mode=np.zeros(d), constants=stated)


def cubic(d, size=0.01):
    """‖x‖²/2 + size·x₁‖x‖²/6, whose third derivative is size times the example for Lemma 8."""

    def grad(x):
        return x + size / 6 * (2 * x[:, :1] * x + np.eye(1, d) * np.sum(x * x, axis=1, keepdims=True))

    return gradient_only(d, grad)


@pytest.mark.parametrize("d", [1, 2, 30, 200, 1500])
def test_a_constant_third_derivative_is_recovered(d):
    found = target_constants(cubic(d))
    assert found["m"] == found["L"] == Constant(1, "stated")
    assert found["L1"] == (pytest.approx(0.01, rel=1e-3), "sampled")
    assert found["L1s"] == (pytest.approx(0.01 * math.sqrt(d + 8) / 3, rel=1e-3), "sampled")
    moment = third_derivative_moment(cubic(d), c=0.5)
    assert abs(moment.value - 0.005**2 * (d + 2) * (d + 8) / 9) < 4 * moment.standard_error < moment.value


@pytest.mark.parametrize(
    ("target", "tolerance"),
    [(Rough(d=9), 0.01), (Network(d=12, m=-3), 0.01), (Multinomial(d=20), 0.01), (Ridge(d=80), 0.05)],
    ids=lambda value: getattr(value, "kind", None),
)
def test_differences_match_autodiff_at_the_same_points(target, tolerance):
    points = probing.typical_points(target, 8, np.random.default_rng(0))
    hessians, thirds = zip(*hessians_and_third_derivatives(target, points), strict=True)
    exact = {
        "m": np.linalg.eigvalsh(hessians).min(),
        "L": np.linalg.eigvalsh(hessians).max(),
        "L1": max(norm_1_2_3(third, starts=16).lower for third in thirds),
        "L1s": max(map(norm_12_3, thirds)),
    }
    found = {name: constant.value for name, constant in sampled_constants(target).items()}
    assert found == pytest.approx(exact, rel=tolerance)


@given(d=st.integers(2, 30), m=st.floats(1e-4, 1e4), condition=st.floats(1, 100))
def test_a_gaussian_has_its_spectrum_and_no_third_derivative(d, m, condition):
    rotation = np.linalg.qr(np.random.default_rng(d).normal(size=(d, d)))[0]
    precision = rotation * np.linspace(m, m * condition, d) @ rotation.T
    found = sampled_constants(gradient_only(d, lambda x: x @ precision, m, m * condition))
    assert [constant.value for constant in found.values()] == pytest.approx([m, m * condition, 0, 0])
    assert found["L1s"].value == 0


def test_a_products_moment_matches_quadrature():
    def mean(function):
        return quad(lambda x: function(x) * math.exp(-x * x / 2) / math.cosh(x - 1) ** 3, -12, 12)[0]

    squared = mean(lambda x: (6 * math.tanh(x - 1) / math.cosh(x - 1) ** 2) ** 2) / mean(lambda x: 1)
    moment = third_derivative_moment(Product(d=100, m=1, L=4, shift=1), c=0.25)
    assert abs(moment.value - 3 * 0.25**2 * 100 * squared) < 4 * moment.standard_error < 0.1 * moment.value


def test_proved_constants_pass_through_and_sampled_ones_widen():
    assert target_constants(Ridge(d=10_000)) == Ridge(d=10_000).constants
    found, sampled = target_constants(Rough(d=16)), sampled_constants(Rough(d=16))
    assert found == {
        **sampled,
        "m": min(sampled["m"], (0.6, "sampled")),
        "L": max(sampled["L"], (1.4, "sampled")),
    }
    assert found["L"].value > 1.4


def test_rough_breaks_assumption_6_and_ridge_keeps_it():
    dimensions = [8, 16, 32, 64]
    rough, ridge = (constant_growth([family(d=d) for d in dimensions]) for family in (Rough, Ridge))
    assert rough["moment"].exponent == pytest.approx(2, abs=0.15)
    assert ridge["moment"].exponent == pytest.approx(1, abs=0.1)
    assert rough["L1"].low < 0 < rough["L1"].high
    assert ridge["L1s"].high < 0.1
    assert rough["L1s"].low > 0

    fit = linregress(np.log(dimensions), np.log(rough["L1s"].values))
    assert (rough["L1s"].low, rough["L1s"].high) == pytest.approx(t.interval(0.95, 2, fit.slope, fit.stderr))


def test_a_zero_has_no_exponent():
    growth = constant_growth([Gaussian(d=d) for d in (4, 16, 64)])
    assert growth["L1s"].values == (0, 0, 0)
    assert math.isnan(growth["L1s"].exponent)


def test_the_number_of_gradients_does_not_grow_with_d():
    def count(d):
        rows = []
        sampled_constants(gradient_only(d, lambda x: rows.append(len(x)) or x + np.sin(x) / 2, 0.5, 1.5))
        return sum(rows)

    assert count(2**13) <= count(100)


def test_bad_input_is_named():
    with pytest.raises(InputError, match="three values of d"):
        constant_growth([Ridge(d=4), Ridge(d=8), Ridge(d=8)])
    with pytest.raises(InputError, match="c must be"):
        third_derivative_moment(Ridge(d=4), 0)
    with pytest.raises(InputError, match="only up to d"):
        sampled_constants(Gaussian(d=10**7))
    with pytest.raises(InputError, match="is L = 1 too small"):
        sampled_constants(gradient_only(3, lambda x: 100 * x))
    with pytest.raises(InputError, match="not finite"):
        sampled_constants(gradient_only(3, np.log))
