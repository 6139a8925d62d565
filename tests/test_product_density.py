"""The grid oracle for product targets, against tabulated values, closed forms and a finer grid."""

import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg

from oracles.product_density import product_bias

SPLITTINGS = ["ubu", "bub", "baoab", "obabo", "aboba"]
STEPS = [1, 0.5, 0.25, 0.125]
TABLE = {  # m = 1, L = 4, sharpness = 1, shift = 1; computed separately, and good to 0.2%
    ("ubu", "P"): [0.0352020, 0.00946538, 0.00241139, 0.000605753],
    ("ubu", "x"): [0.0325709, 0.00874798, 0.00221879, 0.000556562],
    ("baoab", "P"): [0.0445189, 0.0107050, 0.00265186, 0.000661479],
    ("baoab", "x"): [0.00143036, 0.000180703, 3.74997e-5, 8.95556e-6],
}


def gaussian_bias(scheme, h, curvature, gamma, c):
    """The exact bias for f = curvature·x²/2, from matrix exponentials and a Lyapunov equation."""
    # The state is (v, x, x at the start of the flow), so that `e` is linear too.
    friction, drift, kick, frozen_kick = np.zeros((4, 3, 3))
    friction[0, 0], drift[1, 0], kick[0, 1], frozen_kick[0, 2] = -gamma, 1, -c * curvature, -c * curvature
    generators = {"a": drift, "b": kick, "o": friction, "u": friction + drift}
    generators["e"] = generators["u"] + frozen_kick
    word = "e" if scheme == "ee" else scheme
    step, noise = np.eye(2), np.zeros((2, 2))
    for letter in word:
        generator = generators[letter]
        diffusion = np.diag([-2 * c * generator[0, 0], 0, 0])
        van_loan = np.block([[-generator, diffusion], [np.zeros((3, 3)), generator.T]])
        blocks = linalg.expm(van_loan * h / word.count(letter))
        flow = blocks[3:, 3:].T[:2]
        linear = flow @ [[1, 0], [0, 1], [0, 1]]
        step, noise = linear @ step, linear @ noise @ linear.T + flow @ blocks[:3, 3:5]
    biased, exact = linalg.solve_discrete_lyapunov(step, noise), np.diag([c, 1 / curvature])
    root = linalg.sqrtm(np.array([[1.0, 1.0], [1.0, 2.0]]))
    first, second = root @ np.linalg.cholesky(biased), root @ np.linalg.cholesky(exact)
    rotation, _ = linalg.orthogonal_procrustes(first, second)
    return {
        "P": np.linalg.norm(first @ rotation - second),
        "x": abs(math.sqrt(biased[1, 1]) - math.sqrt(exact[1, 1])),
    }


@pytest.mark.parametrize(("scheme", "metric"), TABLE)
def test_matches_the_table(scheme, metric):
    biases = [product_bias(scheme, h, 1, 4, 1, 1)[metric] for h in STEPS]
    assert biases == pytest.approx(TABLE[scheme, metric], rel=2e-3)


@pytest.mark.parametrize(("scheme", "h"), [*product(SPLITTINGS, STEPS), *product(["ee"], STEPS[1:])])
def test_matches_the_closed_form_when_the_target_is_gaussian(scheme, h):
    exact = gaussian_bias(scheme, h, curvature=4, gamma=2, c=1 / 4)
    assert product_bias(scheme, h, 4, 4, 1, 1) == pytest.approx(exact, rel=3e-4, abs=1e-10)


@given(
    scheme=st.sampled_from(SPLITTINGS),
    h=st.floats(0.1, 0.5),
    curvature=st.floats(0.5, 10),
    gamma=st.floats(1, 4),
    stiffness=st.floats(0.2, 1),
)
def test_matches_the_closed_form_for_other_dynamics(scheme, h, curvature, gamma, stiffness):
    c = stiffness / curvature
    bias = product_bias(scheme, h, curvature, curvature, 1, 0, gamma, c)
    assert bias == pytest.approx(gaussian_bias(scheme, h, curvature, gamma, c), rel=3e-4, abs=1e-10)


@pytest.mark.parametrize(
    ("scheme", "h", "L", "sharpness", "shift"),
    [("ubu", 1, 10, 5, 0), ("baoab", 0.125, 4, 5, 1), ("ubu", 1, 10, 2, 0.5), ("ee", 0.5, 4, 3, 0.5)],
)
def test_a_finer_grid_changes_nothing(scheme, h, L, sharpness, shift):
    case = (scheme, h, 1, L, sharpness, shift)
    assert product_bias(*case) == pytest.approx(product_bias(*case, refinement=1.3), rel=3e-5)


def test_an_unstable_step_is_refused():
    with pytest.raises(ArithmeticError, match="does not fit the grid"):
        product_bias("obabo", 2.1, 1, 1, 1, 0)
