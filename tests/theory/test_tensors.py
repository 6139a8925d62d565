from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ubusweep.errors import InputError
from ubusweep.theory import (
    fourth_moment,
    lemma7_bound,
    lemma7_expectation,
    lemma8_bound,
    lemma8_example,
    norm_1_2_3,
    norm_12_3,
    norm_12_3_matrix_free,
)


@st.composite
def tensors(draw, smallest=1, largest=6):
    """Dense or sparse, centred or not, and of any scale."""
    rng, d = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.integers(smallest, largest))
    entries = rng.normal(draw(st.sampled_from([0, 1])), size=(d, d, d))
    kept = rng.random((d, d, d)) < draw(st.sampled_from([1, 0.3]))
    return entries * kept * 10.0 ** draw(st.integers(-12, 12))


def diagonal(entries):
    return np.einsum("ij,jk->ijk", np.diag(entries), np.eye(len(entries)))


def gaussian_mean(function, d):
    """Three Gauss-Hermite nodes a coordinate are exact for quartics."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(3)
    grid = np.array(list(product(range(3), repeat=d)))
    return np.average(function(nodes[grid]), weights=weights[grid].prod(axis=1))


@given(tensors())
def test_norm_12_3_is_the_formula_in_the_proof_of_lemma_7(A):
    expected = np.linalg.eigvalsh(sum(part.T @ part for part in A))[-1] ** 0.5
    assert norm_12_3(A) == pytest.approx(expected, rel=1e-12, abs=0)


@given(tensors(largest=25))
def test_the_matrix_free_norm_matches_the_dense_one(A):
    A = sum(A.transpose(order) for order in permutations(range(3)))
    found = norm_12_3_matrix_free(lambda U, W: np.einsum("ijk,ni,nj->nk", A, U, W), len(A))
    assert found == pytest.approx(norm_12_3(A), rel=1e-8, abs=0)


def test_the_matrix_free_norm_over_several_blocks():
    def example(U, W):
        result = U[:, :1] * W + W[:, :1] * U
        result[:, 0] += np.sum(U * W, axis=1)
        return result / 3

    assert norm_12_3_matrix_free(example, 700) == pytest.approx(708**0.5 / 3, rel=1e-8)
    assert norm_12_3_matrix_free(lambda U, W: 0 * U, 700) == 0


@given(tensors(2, 2))
def test_the_bracket_holds_the_norm_found_on_a_grid(A):
    angles = np.linspace(0, np.pi, 4001)
    slices = np.tensordot(np.stack([np.cos(angles), np.sin(angles)], axis=1), A, 1)
    on_grid = np.linalg.norm(slices, 2, axis=(1, 2)).max()  # short by at most 1 - cos(π/8000) < 1e-7
    bracket = norm_1_2_3(A)
    assert on_grid <= bracket.upper
    assert bracket.lower == pytest.approx(on_grid, rel=1e-7, abs=0)


@pytest.mark.parametrize("d", [3, 24])
def test_the_bracket_closes_on_a_rotated_diagonal_tensor(d):
    rotations = np.linalg.qr(np.random.default_rng(0).normal(size=(3, d, d))).Q
    A = np.einsum("a,ia,ja,ka->ijk", np.linspace(-2, 1, d), *rotations)
    bracket = norm_1_2_3(A)
    assert 2 - 1e-9 < bracket.lower <= 2 <= bracket.upper < 2 + 1e-9
    assert norm_12_3(A) == pytest.approx(2)


@given(tensors())
def test_lemma_7(A):
    expected = gaussian_mean(lambda p: np.sum(np.einsum("ijk,ni,nj->nk", A, p, p) ** 2, axis=1), len(A))
    assert lemma7_expectation(A) == pytest.approx(expected, rel=1e-12, abs=0)
    assert expected <= lemma7_bound(A) * (1 + 1e-12)


def test_lemma_7_is_attained():
    A = diagonal([2.0, -2.0, 2.0, 2.0])
    assert lemma7_expectation(A) == pytest.approx(lemma7_bound(A))


@given(tensors(largest=9))
def test_lemma_8_holds_even_for_the_lower_end_of_the_bracket(A):
    bracket = norm_1_2_3(A, starts=1)
    assert bracket.lower <= bracket.upper <= norm_12_3(A) * (1 + 1e-11)
    assert norm_12_3(A) <= lemma8_bound(bracket.lower, len(A)) * (1 + 1e-11)


def test_lemma_8_is_attained_without_symmetry():
    A = np.einsum("ij,k->ijk", np.eye(9), np.eye(9)[0])
    assert norm_12_3(A) == pytest.approx(lemma8_bound(norm_1_2_3(A).upper, 9))


@pytest.mark.parametrize("d", [1, 4, 17, 40])
def test_the_symmetric_example_needs_root_d_and_breaks_7(d):
    A = lemma8_example(d)
    bracket = norm_1_2_3(A)
    assert all(np.array_equal(A, A.transpose(order)) for order in permutations(range(3)))
    assert 1 - 1e-9 < bracket.lower <= 1 <= bracket.upper
    assert norm_12_3(A) == pytest.approx((d + 8) ** 0.5 / 3)
    assert lemma7_expectation(A) == pytest.approx((d + 2) * (d + 8) / 9)
    assert (lemma7_expectation(A) > fourth_moment(d, 1).claimed) == (d >= 17)


def test_the_upper_bound_can_separate_the_two_norms():
    A = lemma8_example(17)
    assert norm_1_2_3(A).upper < 0.8 * norm_12_3(A)


@pytest.mark.parametrize("d", [1, 2, 5])
def test_the_fourth_moment(d):
    moment = fourth_moment(d, 0.5)
    assert moment.exact == pytest.approx(gaussian_mean(lambda p: np.sum(0.5 * p**2, axis=1) ** 2, d))
    assert (moment.exact > moment.claimed) == (d > 1)


def test_bad_input_is_named():
    with pytest.raises(InputError, match=r"shape \(d, d, d\)"):
        norm_12_3(np.ones((2, 2, 3)))
    with pytest.raises(InputError, match="finite"):
        norm_1_2_3(np.full((2, 2, 2), np.nan))
    with pytest.raises(InputError, match="must return shape"):
        norm_12_3_matrix_free(lambda U, W: U[0], 3)
