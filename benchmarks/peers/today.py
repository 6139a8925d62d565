"""What users run today: UBU as the paper writes it, in NumPy, and diffrax's ALIGN."""

import diffrax
import jax
import jax.numpy as jnp
import numpy as np

from peers.jax_steps import GAMMA, free_flow, gradient
from timing import best_time


def numpy_step_seconds(target, chains, steps, h=0.25):
    c, random = 1 / target.L, np.random.default_rng(0)
    e, f, factor = free_flow(h / 2, c)

    def half(v, x):
        zv, zx = np.tensordot(factor, random.standard_normal((2, *x.shape)), 1)
        return e * v + zv, x + f * v + zx

    def run():
        v = x = np.zeros((chains, target.d))
        for _ in range(steps):
            v, x = half(v, x)
            v, x = half(v - h * c * target.grad(x), x)

    return best_time(run, 1) / steps


def align_step_seconds(target, chains, steps, h=0.25):
    """With the Brownian path that keeps no history, which is diffrax's fastest."""
    start, grad, c = jnp.zeros((chains, target.d)), gradient(target), 1 / target.L

    @jax.jit
    def run(key):
        path = diffrax.UnsafeBrownianPath(start.shape, key, diffrax.SpaceTimeLevyArea)
        terms = diffrax.MultiTerm(
            diffrax.UnderdampedLangevinDriftTerm(GAMMA, c, lambda x, _: grad(x)),
            diffrax.UnderdampedLangevinDiffusionTerm(GAMMA, c, path),
        )
        options = {"adjoint": diffrax.ForwardMode(), "max_steps": steps + 1}
        return diffrax.diffeqsolve(terms, diffrax.ALIGN(), 0, steps * h, h, (start, start), **options).ys

    return best_time(lambda: jax.block_until_ready(run(jax.random.key(0))), 1) / steps
