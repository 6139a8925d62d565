"""A JAX log-density of one position, as blackjax takes it, turned into a batched gradient and potential."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ubusweep.errors import InputError
from ubusweep.metrics import Array


def differentiate(
    logdensity: Callable[[Any], Any],
) -> tuple[Callable[[Array], Array], Callable[[Array], Array]]:
    try:
        import jax
    except ImportError:
        raise InputError(
            "[target] a model with logdensity needs JAX: install ubusweep's 'jax' extra"
        ) from None

    def potential(x: Any) -> Any:
        return -logdensity(x)

    def batched(function: Callable[[Any], Any]) -> Callable[[Array], Array]:
        compiled = jax.jit(jax.vmap(function))

        def call(x: Array) -> Array:
            with jax.enable_x64(True):  # JAX's default float32 would bury the bias at small h
                return np.asarray(compiled(x))

        return call

    return batched(jax.grad(potential)), batched(potential)
