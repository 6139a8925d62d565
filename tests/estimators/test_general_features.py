import numpy as np
import pytest

from ubusweep.estimators.batch import Batch
from ubusweep.estimators.features.general import GeneralFeatures
from ubusweep.estimators.ladder import CHAIN, FINE, Ladder
from ubusweep.schemes import Scheme
from ubusweep.targets import Product, Ridge

POTENTIAL = 6


@pytest.mark.parametrize("scheme", ["ubu", "baoab"])
@pytest.mark.parametrize("size", [1, 3, 16])
def test_differences_of_f_come_from_gradients_to_fifth_order(scheme, size):
    """The states stand still, so a sample of Simpson's corrections is as good as all of them."""
    target, ladder, draws = Ridge(d=6), Ladder(Scheme(scheme), 4), 48
    rng = np.random.default_rng(0)
    states = rng.normal(size=(2, 1, 1, 24)) + 0.1 * rng.normal(size=(2, len(ladder.levels), 1, 24))
    features = GeneralFeatures(target, ladder, 0.1, 0.5)
    features.reset(2)
    for first in range(0, draws, size):
        features.add(Batch(np.repeat(states, size, axis=2), first, size, 2, 2, range(6)), 0)

    chain, fine = (states[1, level].reshape(4, 6) for level in (CHAIN, FINE))
    exact = (target.potential(chain) - target.potential(fine)).reshape(2, 2).sum(axis=1)
    trapezoid = ((target.grad(chain) + target.grad(fine)) * (chain - fine) / 2).reshape(2, -1).sum(axis=1)
    found = [features.sums(seed).features[0, CHAIN, 0, POTENTIAL] / draws for seed in range(2)]
    assert np.linalg.norm(found - exact) < 0.02 * np.linalg.norm(trapezoid - exact)


@pytest.mark.parametrize(("d", "chains", "draws"), [(1, 1, 1), (5, 3, 40), (208, 1, 2), (431, 2, 3)])
def test_sums_are_those_of_the_exact_derivatives(d, chains, draws):
    target, ladder, seeds, c = Product(d=d, shift=1), Ladder(Scheme("ubu"), 4), 2, 0.1
    buffer = np.random.default_rng(0).normal(size=(2, 3, draws, seeds * chains * d))
    batch, features = (
        Batch(buffer, 0, draws, seeds, chains, range(d)),
        GeneralFeatures(target, ladder, c, 1e-3),
    )
    features.reset(seeds)
    features.add(batch, 1)

    (v, x), flight = batch.states, 0.5
    slope = np.tanh(x - 1)
    g, second, third = target.grad(x), 1 + 9 * (1 - slope**2), -18 * slope * (1 - slope**2)
    flown = [
        target.grad(x + offset) for offset in (flight * v, -flight * v, features._aside, -features._aside)
    ]
    base = np.array(
        [v, x - target.mode, g, second * v, second * g, third * v**2, *flown[:2], flown[2] + flown[3]]
    )
    for found, exact in (
        (features.totals["products"], np.einsum("alnscd,blnscd->slab", base, base)),
        (features.totals["vectors"], np.einsum("l,alnscd->sad", ladder.sides.mean(axis=0), base)),
        (features.totals["states"][1], np.einsum("alnscd->lsad", base[:2])),
    ):
        np.testing.assert_allclose(found, exact, rtol=1e-4, atol=1e-5 * abs(exact).max())
