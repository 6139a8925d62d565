"""Users' models."""

from types import SimpleNamespace

import numpy as np


def dense_gaussian(d):
    rotation = np.linalg.qr(np.random.default_rng(d).standard_normal((d, d)))[0]
    precision = rotation * np.linspace(1, 10, d) @ rotation.T
    return SimpleNamespace(m=1, L=10, grad=lambda x: (x - 3) @ precision)


def shifted_product(d):
    return SimpleNamespace(m=1, L=4, grad=lambda x: x + 3 * np.tanh(x - 1))


def python_target(factory):
    return {"kind": "python", "factory": factory}


def model(**attributes):
    """A standard Gaussian in any d, but for those attributes."""
    return python_target(
        lambda d: SimpleNamespace(**{"m": 1, "L": 1, "grad": lambda x: 1.0 * x} | attributes)
    )
