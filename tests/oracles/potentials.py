"""The matrix-bound potentials at one point, written in JAX from their definitions, for autodiff."""

import jax
import jax.numpy as jnp

jax.config.update("jax_enable_x64", True)


def ridge(target, x):
    z = target.directions @ x
    return target.m * x @ x / 2 + target.amplitude * jnp.sum(jnp.logaddexp(z, -z))


def rough(target, x):
    amplitude = 0.2 * (2 / (target.d * len(target.phases))) ** 0.5
    return x @ x / 2 + amplitude * jnp.sum(jnp.cos(target.frequencies() @ x + target.phases))


def network(target, x):
    outputs = sum(jnp.tanh(target.inputs @ unit) for unit in jnp.split(x, target.width)) / target.width**0.5
    return target.prior * x @ x / 2 + target.noise_precision * jnp.sum((outputs - target.labels) ** 2) / 2


def multinomial(target, x):
    logs = jax.nn.log_softmax(target.predictors @ x.reshape(target.dataset.classes, -1).T)
    return target.m * x @ x / 2 - jnp.take_along_axis(logs, target.dataset.labels[:, None], axis=1).sum()


def potential(target):
    function = {f.__name__: f for f in (ridge, rough, network, multinomial)}[target.kind]
    return lambda x: function(target, x)


def hessians_and_third_derivatives(target, points):
    hessian = jax.hessian(potential(target))
    both = jax.jit(lambda x: (hessian(x), jax.jacfwd(hessian)(x)))
    return [jax.device_get(both(x)) for x in points]
