"""The paper's norm (8), and the Wasserstein-2 distance of Definition 4 between Gaussians.

The trace formula for the Bures distance subtracts nearly equal numbers when two covariances are close. So
every form here uses min ‖F - GU‖ over orthogonal U, where FFᵀ and GGᵀ are the covariances: a sum of squares.
"""

import numpy as np
from numpy.typing import ArrayLike

from ubusweep.errors import InputError
from ubusweep.metrics import WEIGHTS, Array
from ubusweep.theory.checks import finite_array, require_metric

# Asymmetry and negative eigenvalues up to this share of a covariance's largest entry count as rounding.
ROUNDING = 1e-10


def squared_norm(v: Array, x: Array, metric: str) -> Array:
    """Each coordinate's share of ‖(v, x)‖² in a metric."""
    (vv, vx), (_, xx) = WEIGHTS[metric]
    return (vv * v + 2 * vx * x) * v + xx * x * x


def p_norm(v: ArrayLike, x: ArrayLike) -> Array:
    """‖(v, x)‖_P = √(‖v‖² + 2⟨v, x⟩ + 2‖x‖²) over the last axis: Definition 4 with the P of equation (8)."""
    v, x = np.atleast_1d(finite_array("v", v), finite_array("x", x))
    if v.shape != x.shape:
        raise InputError(f"v and x must have the same shape, not {v.shape} and {x.shape}")
    return np.sqrt(squared_norm(v, x, "P").sum(axis=-1))


def bures_distance(A: ArrayLike, B: ArrayLike) -> float:
    """The Euclidean Wasserstein-2 distance between N(0, A) and N(0, B), for positive semidefinite A and B."""
    first, second = _factor("A", A), _factor("B", B)
    if first.shape != second.shape:
        raise InputError(f"A and B must have the same shape, not {first.shape} and {second.shape}")
    return distance_of_factors(first, second)


def gaussian_distance(
    mean1: ArrayLike, covariance1: ArrayLike, mean2: ArrayLike, covariance2: ArrayLike, metric: str = "P"
) -> float:
    """W_P of Definition 4 between two Gaussians on R^2d, with P from (8), or W2 of their positions for `x`.

    A state is the d velocities followed by the d positions. The covariances may be singular.
    """
    require_metric(metric)
    means = finite_array("mean1", mean1), finite_array("mean2", mean2)
    factors = _factor("covariance1", covariance1), _factor("covariance2", covariance2)
    size = len(factors[0])
    if size % 2 or len(factors[1]) != size or any(mean.shape != (size,) for mean in means):
        raise InputError("the means must have shape (2d,) and the covariances (2d, 2d), for one d")
    weigh = np.kron(_factor("P", WEIGHTS[metric]).T, np.eye(size // 2))
    spread = distance_of_factors(weigh @ factors[0], weigh @ factors[1])
    return float(np.hypot(np.linalg.norm(weigh @ (means[0] - means[1])), spread))


def _factor(name: str, covariance: ArrayLike) -> Array:
    """A square F with FFᵀ equal to the covariance."""
    matrix = finite_array(name, covariance)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.size == 0:
        raise InputError(f"{name} must be a square matrix, not of shape {matrix.shape}")
    slack = ROUNDING * np.abs(matrix).max()
    if np.abs(matrix - matrix.T).max() > slack or np.linalg.eigvalsh(matrix)[0] < -slack:
        raise InputError(f"{name} must be symmetric and positive semidefinite")
    # Scaled to correlations, small variances stand apart from rounding, whose root (1e-8) must be cut.
    scale = np.sqrt(np.maximum(matrix.diagonal(), 0))
    divisor = np.where(scale > 0, scale, 1)
    values, vectors = np.linalg.eigh(matrix / divisor / divisor[:, None])
    if values[0] < -ROUNDING:  # a variance that is itself rounding has no meaningful correlations
        scale, (values, vectors) = np.ones_like(scale), np.linalg.eigh(matrix)
    values[values < len(values) * np.finfo(float).eps * values[-1]] = 0
    return scale[:, None] * vectors * np.sqrt(values)


def distance_of_factors(first: Array, second: Array) -> float:
    """The Bures distance between FFᵀ and GGᵀ, for F and G of one shape."""
    if np.array_equal(first, second):
        return 0.0
    left, _, right = np.linalg.svd(second.T @ first)
    return float(np.linalg.norm(first - second @ left @ right))


def squared_bures_from_excess(
    excess: tuple[Array, Array, Array], sd_v: float, sd_x: Array
) -> dict[str, Array]:
    """The squared distance in each metric from N(0, S²) to N(0, S(I + G)S), where S = diag(sd_v, sd_x).

    `excess` holds the entries (vv, vx, xx) of G. The relative accuracy does not fall as G goes to zero.
    """
    g_vv, g_vx, g_xx = excess
    g_vv, g_xx = np.maximum(g_vv, -1), np.maximum(g_xx, -1)
    # I + G = RRᵀ with R = [[1 + y_v, y], [0, 1 + y_x]]. The clips act only on singular covariances.
    r_x = np.sqrt(1 + g_xx)
    y_x = g_xx / (1 + r_x)
    limit = np.sqrt(1 + g_vv)
    y = np.clip(g_vx / np.maximum(r_x, 1e-100), -limit, limit)
    rest = np.maximum(g_vv - y * y, -1)
    r_v = np.sqrt(1 + rest)
    y_v = rest / (1 + r_v)

    # The rotation U that maximises trace(SPS·RU). Its angle vanishes with G, and so does RU - I.
    (p_vv, p_vx), (_, p_xx) = WEIGHTS["P"]
    k_vv, k_vx, k_xx = p_vv * sd_v * sd_v, p_vx * sd_v * sd_x, p_xx * sd_x * sd_x
    angle = np.arctan2(k_vv * y + k_vx * (y_x - y_v), k_vv * r_v + k_vx * y + k_xx * r_x)
    sin, versine = np.sin(angle), 2 * np.sin(angle / 2) ** 2
    first = squared_norm(sd_v * (y_v - r_v * versine + y * sin), sd_x * r_x * sin, "P")
    second = squared_norm(sd_v * (y - y * versine - r_v * sin), sd_x * (y_x - r_x * versine), "P")
    return {"P": first + second, "x": (sd_x * y_x) ** 2}
