"""Both ways of multiplying by a table, whichever of them this processor uses."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ubusweep.kernels.blas import dgemm_address
from ubusweep.kernels.moves import Moves
from ubusweep.kernels.projections import LOG_COSH, SQUARED_ERROR, Projected, fill_moved, fill_projected
from ubusweep.kernels.thin import transposed_blocks
from ubusweep.targets import Multinomial, Network, Ridge


def both_ways(field):
    return field, field._replace(blocks=transposed_blocks(field.table))


def gradients(field, x, turn=0):
    g = np.empty_like(x)
    fill_projected(field, dgemm_address(), x, g, 1, turn)
    return g


@given(st.integers(1, 35), st.integers(1, 9) | st.integers(250, 400), st.integers(1, 27), st.integers(0, 1))
def test_every_shape_agrees_with_numpy(vectors, inputs, rows, turn):
    rng = np.random.default_rng(0)
    table, x = rng.normal(size=(16 * vectors, inputs)) / inputs**0.5, rng.normal(size=(rows, inputs))
    for field in both_ways(Projected(LOG_COSH, table, 0.5, 2.0)):
        np.testing.assert_allclose(
            gradients(field, x, turn), 0.5 * x + 2 * np.tanh(x @ table.T) @ table, rtol=0, atol=1e-12
        )


@pytest.mark.parametrize("target", [Ridge(d=131), Network(d=300), Multinomial(d=330)], ids=lambda t: t.kind)
def test_every_family_has_the_same_gradients_at_moved_points(target):
    vectors = np.random.default_rng(0).normal(size=(3, 11 * target.d))
    moves, found = Moves(np.array([1, 2, 1]), np.array([0.5, -1, 0])), np.empty((2, *vectors.shape))
    for field, g in zip(both_ways(target._projected), found, strict=True):
        fill_moved(field, dgemm_address(), vectors, moves, g)
    np.testing.assert_allclose(*found, rtol=0, atol=1e-12)


@pytest.mark.parametrize("units", [12, 40, 300])
def test_wide_networks_agree_with_numpy_in_groups_of_few_chains(units):
    rng, moves = np.random.default_rng(0), Moves(np.array([1, 2, 1]), np.array([0.5, -1, 0]))
    table, wanted, vectors = (
        rng.normal(size=(192, 5)),
        rng.normal(size=192),
        rng.normal(size=(3, 23, units, 5)),
    )
    x = vectors[0] + moves.distance[:, None, None, None] * vectors[moves.along]
    outputs = np.tanh(x @ table.T)
    exact = 0.5 * x + 0.01 * ((outputs.sum(axis=2, keepdims=True) - wanted) * (1 - outputs**2)) @ table
    for field in both_ways(Projected(SQUARED_ERROR, table, 0.5, 0.01, units, wanted)):
        fill_moved(field, dgemm_address(), vectors.reshape(3, -1), moves, moved := np.empty((3, x[0].size)))
        for found in moved, gradients(field, x.reshape(3 * 23, -1)):
            np.testing.assert_allclose(found.reshape(x.shape), exact, rtol=0, atol=1e-12)


@pytest.mark.parametrize("d", [7, 270])
def test_a_row_has_the_same_bits_in_any_tile(d):
    field, x = both_ways(Ridge(d=d)._projected)[1], np.random.default_rng(0).normal(size=(7, d))
    alone = np.concatenate([gradients(field, each[None]) for each in x])
    np.testing.assert_array_equal(gradients(field, x), alone)


@pytest.mark.parametrize("d", [5, 70, 270])
def test_a_diverged_chain_changes_no_bit_of_its_neighbours(d):
    field, x = both_ways(Ridge(d=d)._projected)[1], np.random.default_rng(0).normal(size=(7, d))
    before = gradients(field, x)
    x[1::2] = np.nan
    np.testing.assert_array_equal(gradients(field, x)[::2], before[::2])
