"""Gradients at points along a few directions, for which matrix-bound targets share their projections."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ubusweep.kernels.moves import Moves
from ubusweep.targets import Multinomial, Network, Product, Ridge

TARGETS = [Product(d=3), Ridge(d=5), Ridge(d=203), Network(d=51, width=3), Multinomial(d=170)]


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: f"{target.kind}-{target.d}")
@given(
    chains=st.integers(1, 19),
    # The longest take softmax past the range of exp.
    moves=st.lists(st.tuples(st.integers(0, 2), st.sampled_from([0, 1e-3, -1, 3e3])), min_size=1, max_size=7),
)
def test_they_are_the_gradients_at_those_points(target, chains, moves):
    vectors = np.random.default_rng(0).normal(size=(3, chains, target.d))
    along, distance = zip(*moves, strict=True)
    found = np.full((len(moves), chains, target.d), np.nan)
    target.grad_around(vectors, Moves(np.array(along), np.array(distance, float)), found)
    for slopes, (direction, length) in zip(found, moves, strict=True):
        expected = target.grad(vectors[0] + length * vectors[direction])
        np.testing.assert_allclose(slopes, expected, rtol=0, atol=1e-11 * abs(expected).max())
