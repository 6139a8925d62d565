"""The coupled estimate of UBU's bias in the P norm, written plainly in JAX, with all seeds in one array.

Features are each coordinate's quadratics for a Gaussian, and pooled monomials of degree 4 for a product.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from peers.jax_steps import free_flow, gradient

DUAL = np.linalg.inv([[1, 1], [1, 2]])


def _statistics(states, pooled):
    """Each group's shifts (seed, group, k) and Gram matrix (seed, group, k, k), at one draw."""
    powers = [(i, j) for i in range(3) for j in range(5) if (1 <= i + j <= 4 if pooled else i + j == 2)]

    def grouped(terms):
        stacked = jnp.stack(terms, axis=-1)
        return stacked[:, None] if pooled else stacked[:, :, None]

    def gram(v, x):
        in_v = grouped([i * v ** max(i - 1, 0) * x**j for i, j in powers])
        in_x = grouped([j * v**i * x ** max(j - 1, 0) for i, j in powers])
        both = jnp.stack([in_v, in_x])
        return jnp.einsum("asgnk,ab,bsgnl->sgkl", both, DUAL, both)

    chain, half, fine = (grouped([v**i * x**j for i, j in powers]).sum(axis=2) for v, x in states)
    return chain - (4 * fine - half) / 3, (gram(*states[0]) + gram(*states[2])) / 2


def _simulate(target, seeds, stride, burn_in, draws, h, flows, key):
    grad, c = gradient(target), 1 / target.L

    def step(states, key):
        z = jax.random.normal(key, (2, 8, seeds, target.d), jnp.float32)
        zv, zx = flows[0][2][0, 0] * z[0], flows[0][2][1, 0] * z[0] + flows[0][2][1, 1] * z[1]
        moved = []
        for (v, x), (e, f, _), substeps in zip(states[::-1], flows, (4, 2, 1), strict=True):
            for first in range(0, 2 * substeps, 2):
                v, x = e * v + zv[first], x + f * v + zx[first]
                v = v - h / substeps * c * grad(x)
                v, x = e * v + zv[first + 1], x + f * v + zx[first + 1]
            moved.append((v, x))
            zv, zx = e * zv[::2] + zv[1::2], zx[::2] + f * zv[::2] + zx[1::2]
        return moved[::-1], None

    def draw(carry, key):
        states = jax.lax.scan(step, carry[0], jax.random.split(key, stride))[0]
        return (states, jax.tree.map(jnp.add, carry[1], statistics(states))), None

    statistics = partial(_statistics, pooled=target.kind == "product")
    first, second = jax.random.split(key)
    states = jax.lax.scan(step, [(jnp.zeros((seeds, target.d)),) * 2] * 3, jax.random.split(first, burn_in))[
        0
    ]
    totals = jax.tree.map(jnp.zeros_like, statistics(states))
    return jax.lax.scan(draw, (states, totals), jax.random.split(second, draws))[0][1]


def estimate(target, h, relaxation, seeds=8):
    """The bias and its standard error, after 10 and 50 relaxation times with a draw every tenth of one."""
    stride = max(1, int(relaxation / 10 / h))
    draws = round(50 * relaxation / h / stride)
    flows = [free_flow(h / parts, 1 / target.L) for parts in (8, 4, 2)]
    run = jax.jit(partial(_simulate, target, seeds, stride, round(10 * relaxation / h), draws, h, flows))
    shifts, grams = (np.asarray(total) / draws for total in run(jax.random.key(0, impl="rbg")))

    def square(used):
        products = np.einsum(
            "sgk,gkl,tgl->st", shifts[used], np.linalg.inv(grams[used].mean(0)), shifts[used]
        )
        return (products.sum() - products.trace()) / (used.sum() * (used.sum() - 1))

    left_out = np.array([square(used) for used in ~np.eye(seeds, dtype=bool)])
    w2 = np.sqrt(seeds * square(np.ones(seeds, bool)) - (seeds - 1) * left_out.mean())
    return w2, np.sqrt((seeds - 1) * left_out.var()) / (2 * w2)
