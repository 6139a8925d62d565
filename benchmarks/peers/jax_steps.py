"""Each scheme as a skilled JAX user writes it.

The state is float64 and the noise float32, and flows that meet between two kicks are merged. The time is
the best over JAX's generators and, for small states, over making all the noise before the loop. With
matrix products it is also the best over XLA's ways to fuse them, none of which always wins.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np

from timing import best_time

jax.config.update("jax_enable_x64", True)
GAMMA = 2.0
FUSIONS = [
    {"xla_cpu_experimental_ynn_fusion_type": ",".join(f"LIBRARY_FUSION_TYPE_{kind}" for kind in kinds)}
    for kinds in (["INDIVIDUAL_DOT"], ["DOT"], ["DOT", "ELTWISE", "REDUCE"])
]


def gradient(target):
    """∇f on rows, written out by hand, which JAX runs faster than its own derivative."""
    if target.kind == "gaussian":
        eigenvalues = jnp.asarray(target.eigenvalues)
        return lambda x: eigenvalues * x
    if target.kind == "product":
        return lambda x: target.m * x + (target.L - target.m) * jnp.tanh(x)
    if target.kind == "ridge":
        w = jnp.asarray(target.directions)
        return lambda x: target.m * x + target.amplitude * (jnp.tanh(x @ w.T) @ w)
    if target.kind == "rough":
        w = jnp.asarray(target.frequencies())
        return lambda x: x - target.amplitude * (jnp.sin(x @ w.T + target.phases) @ w)
    return {"network": _network, "multinomial": _multinomial}[target.kind](target)


def _network(target):
    inputs, root = jnp.asarray(target.inputs), math.sqrt(target.width)

    def grad(x):
        units = jnp.tanh(x.reshape(-1, inputs.shape[1]) @ inputs.T).reshape(len(x), target.width, -1)
        slopes = (units.sum(axis=1, keepdims=True) / root - target.labels) * (1 - units**2)
        pulled = slopes.reshape(-1, len(inputs)) @ inputs
        return target.prior * x + target.noise_precision / root * pulled.reshape(x.shape)

    return grad


def _multinomial(target):
    predictors, classes = jnp.asarray(target.predictors), target.dataset.classes
    labels = jax.nn.one_hot(target.dataset.labels, classes).T

    def grad(x):
        logits = (x.reshape(len(x) * classes, -1) @ predictors.T).reshape(len(x), classes, -1)
        errors = (jax.nn.softmax(logits, axis=1) - labels).reshape(len(x) * classes, -1)
        return target.m * x + (errors @ predictors).reshape(x.shape)

    return grad


def free_flow(t, c):
    """E, F and the Cholesky factor of (Zv, Zx)."""
    e = math.exp(-GAMMA * t)
    f = (1 - e) / GAMMA
    cross, xx = c * GAMMA * f * f, 2 * c / GAMMA * (t - 2 * f + (1 - e * e) / (2 * GAMMA))
    return e, f, np.linalg.cholesky([[c * (1 - e * e), cross], [cross, xx]])


def step_function(scheme, grad, h, c):
    """The step from one gradient to the next, and how many normals it takes."""
    e, f, ((vv, _), (xv, xx)) = free_flow(h, c)

    def kick_and_flow(v, x, z):
        v = v - h * c * grad(x)
        return e * v + vv * z[0], x + f * v + xv * z[0] + xx * z[1]

    def euler(v, x, z):
        force = c * grad(x)
        return e * v - f * force + vv * z[0], x + f * v - (h - f) / GAMMA * force + xv * z[0] + xx * z[1]

    def drift_about_o(v, x, z):
        v = v - h * c * grad(x)
        after = e * v + vv * z[0]
        return after, x + h / 2 * (v + after)

    def kicks_about_o(v, x, z):
        half = h * c / 2 * grad(x)
        v = e * (v - half) + vv * z[0] - half
        return v, x + h * v

    one, two = {"baoab": drift_about_o, "obabo": kicks_about_o, "aboba": kicks_about_o}, {"ee": euler}
    return (one[scheme], 1) if scheme in one else (two.get(scheme, kick_and_flow), 2)


def step_seconds(target, scheme, chains, steps, h=0.25):
    """The CPU time of one step of all chains, compilation apart."""
    step, normals = step_function(scheme, gradient(target), h, 1 / target.constants["L"].value)
    start = jnp.zeros((chains, target.d))

    def advance(state, key):
        return step(*state, jax.random.normal(key, (normals, *start.shape), jnp.float32)), None

    def with_noise_made_first(state, key):
        noise = jax.random.normal(key, (steps, normals, *start.shape), jnp.float32)
        return jax.lax.scan(lambda state, z: (step(*state, z), None), state, noise)[0]

    def with_noise_in_the_loop(state, key):
        return jax.lax.scan(advance, state, jax.random.split(key, steps))[0]

    ways = [with_noise_in_the_loop] + [with_noise_made_first] * (start.size <= 1024)
    times = []
    options = [None] + FUSIONS * (target.kind not in ("gaussian", "product"))
    for run in (jax.jit(way, compiler_options=each) for way in ways for each in options):
        for generator in ("threefry2x32", "rbg"):
            key = jax.random.key(0, impl=generator)
            times.append(
                best_time(lambda run=run, key=key: jax.block_until_ready(run((start, start), key)), 2)
            )
    return min(times) / steps
