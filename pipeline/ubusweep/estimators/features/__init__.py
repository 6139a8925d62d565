"""Scalar functions of (v, x), whose shifts between a chain and its references measure the bias."""

from ubusweep.estimators.features.base import Features
from ubusweep.estimators.features.general import GeneralFeatures
from ubusweep.estimators.features.pooled import PooledFeatures
from ubusweep.estimators.features.quadratic import QuadraticFeatures
from ubusweep.estimators.ladder import Ladder
from ubusweep.targets import Gaussian, Product, Target


def features_for(target: Target, ladder: Ladder, h: float, gamma: float, c: float) -> Features:
    """The richest features that the target's structure allows."""
    if isinstance(target, Gaussian):
        return QuadraticFeatures(target, ladder, c)
    if isinstance(target, Product):
        return PooledFeatures(target, ladder, c)
    return GeneralFeatures(target, ladder, h, gamma, c)
