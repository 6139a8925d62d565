import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from theory import mp_reference
from theory.strategies import NAMED, decades, schemes
from ubusweep.chains import start_chains
from ubusweep.errors import InputError
from ubusweep.kernels.coupling import Coupling
from ubusweep.kernels.program import advance
from ubusweep.schemes import Level, parse_scheme
from ubusweep.targets import Gaussian, Product, Ridge
from ubusweep.theory import contraction_rate, largest_contracting_step, p_norm

L = 1e9
FACTORS = [1 / L, 2 / (L + 1), 3 / (L + 1)]


@pytest.mark.parametrize("h", [1, 0.5, 0.25, 1e-9])
def test_known_rates_of_ubu_when_badly_conditioned(h):
    rates = [contraction_rate("ubu", 1, L, h, 2, c).r for c in FACTORS]
    np.testing.assert_allclose(rates, [5e-10, 1e-9, 1.5e-9], rtol=1e-7)


@pytest.mark.parametrize(("c", "last"), list(zip(FACTORS, [1, 0.5, 0.25], strict=True)))
def test_known_steps_at_which_exponential_euler_contracts(c, last):
    for h in (2, 1, 0.5, 0.25):
        assert contraction_rate("ee", 1, L, h, 2, c).contracts == (h <= last)
    assert last <= largest_contracting_step("ee", 1, L, 2, c) < 2 * last


def test_known_rates_of_ubu_and_baoab():
    assert contraction_rate("ubu", 1, 10, 0.005, 2, 0.1).r == pytest.approx(0.04999378, rel=1e-7)
    one_hessian = min(contraction_rate("baoab", value, value, 1, 2, 3 / 11).r for value in (1, 10))
    assert one_hessian == pytest.approx(0.083, abs=5e-4)
    assert contraction_rate("baoab", 1, 10, 1, 2, 3 / 11).r == pytest.approx(-0.092, abs=5e-4)


def test_only_one_hessian_a_step_is_proved():
    proved = {word for word in [*NAMED, "ubbu", "ububu"] if contraction_rate(word, 1, 4, 0.1, 2, 0.25).proved}
    assert proved == {"ubu", "aboba", "ee", "ubbu"}


@given(schemes, decades(-9, 1), decades(-6, 0.5), decades(-3, 3))
def test_the_rate_at_one_curvature_matches_mpmath(scheme, eigenvalue, h, gamma):
    with mp.workdps(80):
        root = mp.cholesky(mp_reference.WEIGHTS["P"]).T
        norm = max(mp.svd_r(root * mp_reference.step(scheme, eigenvalue, h, gamma, 1)[0] * root**-1)[1])
        expected = float(norm**2), float((1 - norm) / h)
    found = contraction_rate(scheme, eigenvalue, eigenvalue, h, gamma, 1)
    assert (found.rho, found.r) == pytest.approx(expected, rel=1e-14, abs=0)


def coupled_step(scheme, v, x, gradient, h, gamma, c, rng):
    """Axis 0 holds the two chains. Their noise is shared and cancels, so its exact law does not matter."""
    word = mp_reference.letters(scheme)
    for letter in word:
        t = h / word.count(letter)
        E = np.exp(-gamma * t)
        F = (1 - E) / gamma
        z_v, z_x = rng.normal(size=(2, *x.shape[1:])) * np.sqrt(c * t)
        force = c * gradient(x) if letter in "be" else 0
        if letter == "a":
            x = x + t * v
        elif letter == "b":
            v = v - t * force
        elif letter == "o":
            v = E * v + z_v
        else:
            v, x = E * v - F * force + z_v, x + F * v - (t - F) / gamma * force + t * z_x
    return v, x


def largest_growth(scheme, gradient, d, h, c):
    """Of the squared distance, over 20 steps of 4,000 pairs."""
    rng = np.random.default_rng(0)
    v, x = rng.normal(size=(2, 1, 4000, d)) + 0.2 * rng.normal(size=(2, 2, 4000, d))
    distances = []
    for _ in range(21):
        distances.append(p_norm(v[0] - v[1], x[0] - x[1]))
        v, x = coupled_step(scheme, v, x, gradient, h, 2, c, rng)
    return np.exp(2 * np.diff(np.log(distances), axis=0).max())


@pytest.mark.parametrize("scheme", NAMED)
@pytest.mark.parametrize("h", [0.2, 1.0])
def test_coupled_chains_come_close_to_the_bound_and_never_pass_it(scheme, h):
    def gradient(x):  # the curvature swings between 1 and 10, and stays at each for a while
        return x + 9 * (np.floor(x / 2) + np.minimum(x % 2, 1))

    rho = contraction_rate(scheme, 1, 10, h, 2, 3 / 11).rho
    assert rho - 0.02 * abs(1 - rho) <= largest_growth(scheme, gradient, 1, h, 3 / 11) <= rho * (1 + 1e-7)


@pytest.mark.parametrize("scheme", ["ubu", "aboba", "ee"])
def test_proved_rates_hold_where_hessians_do_not_commute(scheme):
    directions = np.random.default_rng(1).normal(size=(5, 2))
    directions *= 3 / np.linalg.norm(directions, 2)

    def gradient(x):
        return x + np.tanh(x @ directions.T) @ directions

    assert largest_growth(scheme, gradient, 2, 0.5, 0.1) <= contraction_rate(scheme, 1, 10, 0.5, 2, 0.1).rho


def growth_in_the_stepping_loop(scheme, target, h, c):
    """Of the squared distance, over 5 steps of 2,000 pairs."""
    coupling = Coupling((Level(parse_scheme(scheme)),) * 2, h, 2.0, c)
    pairs = start_chains(target, coupling, [bytes(range(16))], 2000, range(target.d))
    pairs.place(*np.random.default_rng(0).normal(size=(2, 2, 1, 2000, target.d)))
    distances = []
    for _ in range(6):
        distances.append(p_norm(*np.diff(pairs.current(), axis=1)[:, 0, 0]))
        pairs.run(pairs.assemble(advance(coupling, 1)), pairs.new_draws(0))
    return np.exp(2 * np.diff(np.log(distances), axis=0).max())


@pytest.mark.parametrize("scheme", NAMED)
@pytest.mark.parametrize("h", [0.2, 1.5])
def test_the_stepping_loop_attains_the_rate_on_gaussians_and_keeps_to_it_elsewhere(scheme, h):
    for curvature in (1, 10):
        growth = growth_in_the_stepping_loop(scheme, Gaussian(d=1, m=curvature, L=curvature), h, 0.2)
        assert growth == pytest.approx(
            contraction_rate(scheme, curvature, curvature, h, 2, 0.2).rho, rel=1e-4
        )
    rho = contraction_rate(scheme, 1, 10, h, 2, 0.2).rho
    for target in (Product(d=1, sharpness=3), Ridge(d=2)):
        assert growth_in_the_stepping_loop(scheme, target, h, 0.2) <= rho * (1 + 1e-6)


@given(st.sampled_from(NAMED), decades(0, 9), st.floats(0.1, 3.9))
def test_the_largest_contracting_step_is_where_contraction_ends(scheme, L, c_bar):
    c = c_bar / (L + 1)
    largest = largest_contracting_step(scheme, 1, L, 2, c)
    shares = [1e-6, 0.3, 0.7, 1, 1 + 1e-9]
    contracts = [contraction_rate(scheme, 1, L, largest * share, 2, c).contracts for share in shares]
    assert contracts == [True, True, True, True, False]


@pytest.mark.parametrize(("m", "gamma", "c"), [(0, 2, 0.1), (-1, 2, 0.1), (1, 2, 0.41), (1, 0.5, 0.1)])
def test_no_step_contracts_where_the_dynamics_do_not(m, gamma, c):
    assert largest_contracting_step("ubu", m, 10, gamma, c) == 0.0


def test_curvatures_in_the_wrong_order_are_refused():
    with pytest.raises(InputError, match="must not exceed L"):
        contraction_rate("ubu", 2, 1, 0.1, 2, 1)
