"""The tensor norms of Definitions 3 and 5, Lemmas 7 and 8, and the moment that breaks (7).

A is a real d×d×d array, such as the derivative H'(x) of a Hessian, and A[u, w] is the vector with entries
Σ A_ijk·u_i·w_j. It need not be symmetric unless that is stated.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator, eigsh

from ubusweep.errors import InputError
from ubusweep.metrics import Array
from ubusweep.theory.checks import finite_array, require_between, require_count, require_positive

BLOCK_ENTRIES = 2**18
MAX_SWEEPS = 500
# Up to this d the upper bound also uses a d²×d² matrix, whose norm costs d⁶.
MAX_PAIRED_D = 20
# Each end of a bracket moves out by this share, to cover its own rounding.
ROUNDING = 1e-12


@dataclass(frozen=True)
class Bracket:
    lower: float
    upper: float


@dataclass(frozen=True)
class FourthMoment:
    exact: float
    """E‖v‖⁴ = c²(d² + 2d)."""
    claimed: float
    """3c²d, the bound that (7) puts on it. It is too small for every d > 1."""


def norm_12_3(A: ArrayLike) -> float:
    """‖A‖_{1,2}{3} of Definition 5, exactly: the spectral norm of the d²×d unfolding.

    Its supremum over x for A = H'(x) is L1s of Assumption 6.
    """
    tensor = _tensor(A)
    return float(np.linalg.norm(tensor.reshape(-1, len(tensor)), 2))


def norm_12_3_matrix_free(
    bilinear: Callable[[Array, Array], Array], d: int, *, tolerance: float = 1e-8, seed: int = 0
) -> float:
    """‖A‖_{1,2}{3} of Definition 5 for a symmetric A that is too large to store.

    `bilinear(U, W)` maps two arrays of shape (n, d) to the one whose rows are A[u, w]. Lanczos iteration on
    y → Σ_i A[e_i, A[e_i, y]] approaches the norm from below, to the relative `tolerance`, which should not be
    below the error of `bilinear`. An iteration takes 2d rows, and memory is linear in d.
    """
    require_count(d=d)
    require_between(0, 1, tolerance=tolerance)
    rows = max(1, BLOCK_ENTRIES // d)

    def checked(first: Array, second: Array) -> Array:
        result = finite_array("the result of bilinear", bilinear(first, second))
        if result.shape != first.shape:
            raise InputError(f"bilinear must return shape {first.shape}, not {result.shape}")
        return result

    def gram(y: Array) -> Array:
        total = np.zeros(d)
        for start in range(0, d, rows):
            basis = np.eye(min(rows, d - start), d, start)
            total += checked(basis, checked(basis, np.tile(y.ravel(), (len(basis), 1)))).sum(axis=0)
        return total

    guess = unit_rows(np.random.default_rng(seed).normal(size=d))
    image = gram(guess)
    scale = float(np.abs(image).max())
    if d == 1 or scale == 0:
        return math.sqrt(scale)
    # ARPACK's tolerance is absolute for small eigenvalues, hence the scaling.
    operator = LinearOperator((d, d), matvec=lambda y: gram(y) / scale, dtype=np.float64)
    (largest,) = eigsh(operator, k=1, v0=guess, tol=tolerance, return_eigenvectors=False)
    return math.sqrt(abs(largest) * scale)


def norm_1_2_3(A: ArrayLike, *, starts: int = 32, seed: int = 0) -> Bracket:
    """Bounds on ‖A‖_{1}{2}{3} of Definition 3, whose exact value is NP-hard to find.

    Its supremum over x for A = H'(x) is L1 of Assumption 2, by (2). The lower bound is attained by unit
    vectors, found by ascent from `starts` random points. The upper bound is the least of several spectral
    norms that relax the supremum. Both always hold, and they may be far apart.
    """
    tensor = _tensor(A)
    require_count(starts=starts)
    scale = float(np.abs(tensor).max())
    if scale == 0:
        return Bracket(0.0, 0.0)
    tensor = tensor / scale
    lower = _ascend(tensor, np.random.default_rng(seed).normal(size=(2, starts, len(tensor))))
    upper = min(_relaxed_norm(np.moveaxis(tensor, axis, 2)) for axis in range(3))
    return Bracket(scale * lower * (1 - ROUNDING), scale * upper * (1 + ROUNDING))


def _ascend(tensor: Array, guesses: Array) -> float:
    """Maximise over each of the three vectors in turn, which never lowers the value."""
    d = len(tensor)
    # The slice of largest norm gives a start that is already as good as Lemma 8 promises.
    left, _, right = np.linalg.svd(tensor[np.argmax(np.linalg.norm(tensor, 2, axis=(1, 2)))])
    y, z = unit_rows(np.vstack([guesses[0], left[:, 0]])), unit_rows(np.vstack([guesses[1], right[0]]))
    values = np.zeros(len(y))
    for _ in range(MAX_SWEEPS):
        x = unit_rows(np.einsum("nij,nj->ni", (z @ tensor.reshape(-1, d).T).reshape(-1, d, d), y))
        slices = (x @ tensor.reshape(d, -1)).reshape(-1, d, d)
        y = unit_rows(np.einsum("njk,nk->nj", slices, z))
        image = np.einsum("njk,nj->nk", slices, y)
        previous, values, z = values, np.linalg.norm(image, axis=1), unit_rows(image)
        if np.all(values - previous <= 1e-13 * values):
            break
    return float(values.max())


def _relaxed_norm(tensor: Array) -> float:
    """‖A[x, y]‖² = (x⊗x)ᵀ(Σ_k A_k⊗A_k)(y⊗y) for the slices A_k, so that matrix bounds it too."""
    d, unfolded = len(tensor), norm_12_3(tensor)
    if d > MAX_PAIRED_D:
        return unfolded
    paired = np.einsum("ijk,lmk->iljm", tensor, tensor, optimize=True).reshape(d * d, d * d)
    return min(unfolded, math.sqrt(np.linalg.norm(paired, 2)))


def lemma7_expectation(A: ArrayLike) -> float:
    """E g(p) = E‖A[p, p]‖² for p ~ N(0, I), exactly, as in the proof of Lemma 7. For N(0, cI), times c²."""
    tensor = _tensor(A)
    return float(np.sum(tensor.trace() ** 2) + np.sum((tensor + tensor.swapaxes(0, 1)) ** 2) / 2)


def lemma7_bound(A: ArrayLike) -> float:
    """3d·‖A‖²_{1,2}{3}, the bound of Lemma 7 on `lemma7_expectation`. Equal diagonal entries attain it."""
    tensor = _tensor(A)
    return 3 * len(tensor) * norm_12_3(tensor) ** 2


def lemma8_bound(L1: float, d: int) -> float:
    """√d·L1, the bound of Lemma 8 on ‖A‖_{1,2}{3} where ‖A‖_{1}{2}{3} ≤ L1, and so on L1s."""
    require_between(0, math.inf, L1=L1)
    require_count(d=d)
    return math.sqrt(d) * L1


def lemma8_example(d: int) -> Array:
    """The symmetrised e₁ ⊗ I, which needs the √d of Lemma 8. It is the third derivative of x₁‖x‖²/6.

    Its {1}{2}{3} norm is 1 and its {1,2}{3} norm is √(d + 8)/3. It also breaks the conclusion of (7):
    E‖A[p, p]‖² = (d + 2)(d + 8)/9, which is above 3d from d = 17.
    """
    require_count(d=d)
    tensor = np.zeros((d, d, d))
    for axis in range(3):
        np.moveaxis(tensor, axis, 0)[0] += np.eye(d) / 3
    return tensor


def fourth_moment(d: int, c: float) -> FourthMoment:
    """E‖v‖⁴ for v ~ N(0, cI) in d dimensions, beside what the mistaken inequality (7) takes it to be."""
    require_count(d=d)
    require_positive(c=c)
    return FourthMoment(exact=c * c * d * (d + 2), claimed=3 * c * c * d)


def _tensor(A: ArrayLike) -> Array:
    tensor = finite_array("A", A)
    if tensor.ndim != 3 or len(set(tensor.shape)) != 1 or tensor.size == 0:
        raise InputError(f"A must have shape (d, d, d), not {tensor.shape}")
    return tensor


def unit_rows(vectors: Array) -> Array:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)
