"""The results of Paulin and Whalley, and exact answers for Gaussians."""

from ubusweep.theory.distances import bures_distance, gaussian_distance, p_norm
from ubusweep.theory.gaussian import distance_after, exact_bias, stationary_covariance
from ubusweep.theory.linear_step import is_stable, step_map
from ubusweep.theory.local_error import LocalError, exact_local_error

__all__ = [
    "LocalError",
    "bures_distance",
    "distance_after",
    "exact_bias",
    "exact_local_error",
    "gaussian_distance",
    "is_stable",
    "p_norm",
    "stationary_covariance",
    "step_map",
]
