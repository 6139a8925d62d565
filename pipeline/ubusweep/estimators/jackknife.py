"""Errors from the spread over seeds."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from ubusweep.metrics import Array

RESOLVED_CONFIDENCE = 0.99  # at 95%, a grid of zeros would show a few false values
MIN_SEEDS = 3
TOO_FEW_SEEDS = f"an error bar needs at least {MIN_SEEDS} seeds"


class Estimate(NamedTuple):
    value: float
    se: float
    seeds: int

    def margin(self, confidence: float = 0.95) -> float:
        """The half-width of a two-sided interval, by Student's t."""
        return float(stdtrit(self.seeds - 1, (1 + confidence) / 2) * self.se)

    def times(self, factor: float) -> Estimate:
        return Estimate(self.value * factor, self.se * factor, self.seeds)

    def root(self) -> Estimate:
        """The square root of something that cannot be negative."""
        value = math.sqrt(max(self.value, 0))
        return Estimate(value, self.se / (2 * value) if value else math.nan, self.seeds)


def jackknife(whole: float, left_out: Array) -> Estimate:
    """A statistic of all seeds, corrected for bias by its values with each seed left out."""
    seeds = len(left_out)
    value = whole + (seeds - 1) * (whole - left_out.mean())
    return Estimate(float(value), math.sqrt((seeds - 1) * left_out.var()), seeds)


def leave_out_means(values: Array) -> Array:
    """The mean over the first axis, followed by the means with each entry left out."""
    total = values.sum(axis=0)
    return np.concatenate([[total / len(values)], (total - values) / (len(values) - 1)])


def function_of_means(function: Callable[[Array], Array], values: Array) -> Estimate:
    """A function of the mean over seeds, which takes a stack of means. Too few seeds give no error."""
    if len(values) < MIN_SEEDS:
        return Estimate(float(function(values.mean(axis=0, keepdims=True))[0]), math.nan, len(values))
    results = function(leave_out_means(values))
    return jackknife(results[0], results[1:])._replace(value=float(results[0]))
