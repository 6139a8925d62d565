import subprocess
import sys

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given

from theory import mp_reference
from theory.strategies import NAMED, decades, schemes
from ubusweep.errors import InputError
from ubusweep.theory import is_stable, step_map
from ubusweep.theory.polynomials import EIGENVALUE, extended_precision


@given(schemes, decades(-5, 1), decades(-12, 3), decades(-9, 1))
def test_step_map_and_stability_match_mpmath(scheme, h, gamma_h, eigenvalue):
    arguments = h, gamma_h / h, 0.7
    with mp.workdps(mp_reference.DIGITS):
        expected = mp_reference.step(scheme, eigenvalue, *arguments)
        assert is_stable(scheme, [eigenvalue], *arguments) == (mp_reference.spectral_radius(expected[0]) < 1)
    for found, truth in zip(step_map(scheme, [eigenvalue], *arguments), expected, strict=True):
        np.testing.assert_allclose(found[0], np.array(truth.tolist(), float), rtol=1e-12, atol=1e-300)


def test_ubu_is_equations_4_to_6():
    h, gamma, c, eigenvalues = 0.7, 1.3, 0.4, np.array([-1.0, 0.0, 3.0])
    v, x = 0.3, -1.1
    E = np.exp(-gamma * np.array([h, h / 2]))
    F = (1 - E) / gamma
    gradient = eigenvalues * (x + F[1] * v)
    expected = [E[0] * v - h * E[1] * c * gradient, x + F[0] * v - h * F[1] * c * gradient]
    np.testing.assert_allclose(
        (step_map("ubu", eigenvalues, h, gamma, c)[0] @ [v, x]).T, expected, rtol=1e-14
    )


@pytest.mark.parametrize("scheme", NAMED)
def test_stable_where_the_radius_rounds_to_one(scheme):
    assert is_stable(scheme, [1, 1e9], 1e-9, 2, 1e-9)
    assert not is_stable(scheme, [0, 1e9], 1e-9, 2, 1e-9)
    assert not is_stable(scheme, [-1, 1e9], 1e-9, 2, 1e-9)
    assert not is_stable(scheme, [1, 1e9], 1e20, 2, 1e20)


def test_baoab_loses_stability_exactly_where_verlet_does():
    assert is_stable("baoab", [1, np.nextafter(4, 0)], 1, 2, 1)
    assert not is_stable("baoab", [1, 4], 1, 2, 1)


def test_exponential_euler_needs_friction_to_outweigh_the_step():
    # To first order its determinant is 1 - γh + cλh²/2.
    assert is_stable("ee", [1], 1e-9, 0.501e-9, 1)
    assert not is_stable("ee", [1], 1e-9, 0.499e-9, 1)


def test_polynomials_keep_their_digits_beside_roots():
    roots = np.arange(1, 21)
    with extended_precision():
        wilkinson = np.prod([EIGENVALUE - int(root) for root in roots])
    points = np.concatenate([np.linspace(0, 21, 2000), roots + 1e-12, roots, roots])
    np.testing.assert_allclose(wilkinson(points), np.prod(points[:, None] - roots, axis=1), rtol=1e-12)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"gamma": 0}, "gamma"),
        ({"h": -1}, "h must"),
        ({"c": float("nan")}, "c must"),
        ({"h": "1"}, "h must"),
        ({"scheme": "uab"}, "scheme"),
        ({"eigenvalues": []}, "non-empty"),
        ({"eigenvalues": np.eye(2)}, "vector"),
        ({"eigenvalues": [1, np.nan]}, "finite"),
        ({"eigenvalues": ["one"]}, "numbers"),
    ],
)
def test_bad_input_is_named(change, cause):
    with pytest.raises(InputError, match=cause):
        step_map(**{"scheme": "ubu", "eigenvalues": [1], "h": 1, "gamma": 2, "c": 1} | change)


def test_the_theory_is_independent_of_the_kernels():
    code = (
        "import sys; from ubusweep.theory import bias_bound, distance_after, exact_local_error, norm_12_3;"
        "print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numba", "ubusweep.kernels"} & set(loaded.split())
