"""The results of Paulin and Whalley, and exact answers for Gaussians."""

from ubusweep.theory.bounds import (
    FORMS,
    BiasBound,
    LocalErrorConstants,
    StepLimit,
    StepPlan,
    bias_bound,
    initial_distance_from_mode,
    largest_bounded_step,
    local_error_constants,
    steps_to_accuracy,
)
from ubusweep.theory.contraction import Contraction, contraction_rate, largest_contracting_step
from ubusweep.theory.distances import bures_distance, gaussian_distance, p_norm
from ubusweep.theory.gaussian import distance_after, exact_bias, stationary_covariance
from ubusweep.theory.linear_step import is_stable, step_map
from ubusweep.theory.local_error import LocalError, exact_local_error
from ubusweep.theory.tensors import (
    Bracket,
    FourthMoment,
    fourth_moment,
    lemma7_bound,
    lemma7_expectation,
    lemma8_bound,
    lemma8_example,
    norm_1_2_3,
    norm_12_3,
    norm_12_3_matrix_free,
)

__all__ = [
    "FORMS",
    "BiasBound",
    "Bracket",
    "Contraction",
    "FourthMoment",
    "LocalError",
    "LocalErrorConstants",
    "StepLimit",
    "StepPlan",
    "bias_bound",
    "bures_distance",
    "contraction_rate",
    "distance_after",
    "exact_bias",
    "exact_local_error",
    "fourth_moment",
    "gaussian_distance",
    "initial_distance_from_mode",
    "is_stable",
    "largest_bounded_step",
    "largest_contracting_step",
    "lemma7_bound",
    "lemma7_expectation",
    "lemma8_bound",
    "lemma8_example",
    "local_error_constants",
    "norm_1_2_3",
    "norm_12_3",
    "norm_12_3_matrix_free",
    "p_norm",
    "stationary_covariance",
    "step_map",
    "steps_to_accuracy",
]
