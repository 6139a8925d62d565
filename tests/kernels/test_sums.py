import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

from ubusweep.estimators.batch import Batch
from ubusweep.kernels.sums import add_second_moments, deposit, gap_moments, position_moments

ORIGINS, SCALES, NODES = (-8.0, -9.0), (2.0, 1.0), (19, 33)


@pytest.fixture(params=[(1, 1, 1, 1), (90, 3, 1, 2), (7, 2, 3, 43), (3, 2, 1, 128), (5, 2, 2, 301)], ids=str)
def batch(request):
    """Two levels, and NaN wherever a sum must not look."""
    size, seeds, chains, width = request.param
    buffer = np.full((2, 2, size + 1, seeds * chains * width + 5), np.nan)
    batch = Batch(buffer, 0, size, seeds, chains, range(width))
    batch.states[...] = np.random.default_rng(0).normal(size=batch.states.shape)
    return batch


def deposited(batch):
    weights = np.zeros((batch.seeds, 2, *NODES))
    deposit(batch.buffer, batch.shape, ORIGINS, SCALES, weights)
    return weights


def test_deposited_weights_sum_the_bilinear_interpolant(batch):
    values, (v, x) = np.random.default_rng(1).uniform(size=NODES), batch.states
    interpolant = RegularGridInterpolator((np.linspace(-9, 9, 19), np.linspace(-8, 8, 33)), values)
    np.testing.assert_allclose(
        np.tensordot(deposited(batch), values), np.einsum("ldsck->sl", interpolant((x, v))), rtol=1e-12
    )


def test_a_seeds_weights_do_not_depend_on_its_tile(batch):
    last = batch.states[:, :, :, -1].copy().reshape(2, 2, batch.size, -1)
    assert np.array_equal(deposited(batch._replace(buffer=last, seeds=1))[0], deposited(batch)[-1])


@pytest.mark.parametrize(("value", "corner"), [(1e300, -1), (np.inf, -1), (-np.inf, 0), (np.nan, 0)])
def test_runaways_fall_on_the_grids_edge(value, corner):
    weights = deposited(Batch(np.full((2, 2, 1, 200), value), 0, 1, 1, 1, range(200)))
    np.testing.assert_allclose(weights.sum(axis=(2, 3)), 200)
    assert (weights[..., corner, corner] > 199).all()


def test_moments_are_those_of_numpy(batch):
    def products(v, x):
        return np.array([v * v, v * x, x * x])

    states, groups = batch.states, np.arange(len(batch.coordinates)) % 3
    totals = np.zeros((batch.seeds, 2, 3, 3))
    add_second_moments(batch.buffer, batch.shape, groups, totals)
    np.testing.assert_allclose(totals, np.einsum("pldsck,kg->slgp", products(*states), np.eye(3)[groups]))
    gaps = products(*(states[:, 0] - states[:, 1])).sum(axis=1).reshape(3, -1)
    np.testing.assert_allclose(gap_moments(batch.buffer, batch.shape, 0, 1, 0), gaps)
    centre = np.linspace(1, 2, gaps.shape[1])
    x = states[1, 1].reshape(batch.size, -1) - centre
    np.testing.assert_allclose(position_moments(batch.buffer, batch.shape, 1, centre), np.sum([x, x * x], 1))
