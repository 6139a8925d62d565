import itertools
import sys

import numpy as np
import ot
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ubusweep import InputError, classical, theory

DISTANCES = classical.exact_distance, classical.sliced_distance, classical.bures_distance


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape)


@given(st.integers(0, 99), st.integers(2, 40), st.integers(1, 6), st.integers(-9, 9))
def test_exact_transport_is_the_best_assignment_at_any_scale(seed, n, d, power):
    a, b = (normal(seed, 2, n, d) + 1e4) * 10.0**power
    costs = cdist(a, b, "sqeuclidean")
    best = np.sqrt(costs[linear_sum_assignment(costs)].mean())
    assert classical.exact_distance(a, b) == pytest.approx(best, rel=1e-9, abs=0)


def test_sliced_transport_sorts_in_one_dimension_and_sees_a_shift_over_root_d():
    a, b = normal(0, 2, 50, 1)
    sorted_gap = np.sqrt(np.mean((np.sort(a, axis=0) - np.sort(b, axis=0)) ** 2))
    assert classical.sliced_distance(a, b) == pytest.approx(sorted_gap)
    a = normal(1, 5, 9)  # the standard error over 20,000 directions is 0.5%
    assert classical.sliced_distance(a, a + 1, projections=20_000) == pytest.approx(1, rel=0.02)


def test_bures_is_pots_and_holds_for_singular_covariances():
    a, b = normal(0, 60, 5) @ normal(1, 5, 5), normal(2, 40, 5) + 1
    assert classical.bures_distance(a, b) == pytest.approx(
        ot.gaussian.empirical_bures_wasserstein_distance(a, b, reg=0)
    )
    a, b = normal(0, 4, 30), normal(1, 7, 30)
    spread = theory.bures_distance(np.cov(a.T, bias=True), np.cov(b.T, bias=True))
    assert classical.bures_distance(a, b) == pytest.approx(
        np.hypot(spread, np.linalg.norm(a.mean(0) - b.mean(0)))
    )
    assert classical.bures_distance(a, a) < 1e-12


def test_embedding_gives_the_papers_norm():
    v, x = normal(0, 2, 7, 3)
    np.testing.assert_allclose(np.linalg.norm(classical.embed(v, x), axis=1), theory.p_norm(v, x))
    np.testing.assert_equal(classical.embed(v, x, metric="x"), x)


@pytest.mark.parametrize("method", ["exact", "sliced", "bures"])
def test_a_real_difference_stands_above_the_floor(method):
    sample, reference, control = normal(0, 3, 400, 1)
    found = classical.estimate(method, sample + 3, reference, control)
    assert 0 < found.floor < 0.3
    assert abs(found.distance - 3) < 0.3


def test_stored_chains_meet_references_of_other_seeds_only(bias):
    point = {"scheme": "ubu", "h": 0.25}
    row = classical.from_store(bias, "exact", d=16, metric="P", **point).iloc[0]
    states = bias["trajectories/d16"].sel(point)
    fine = states.reference.sel(level="fine").transpose("part", ...).values
    own = np.array([states.v, states.x])
    chain, control, reference = (
        classical.embed(*part.reshape(2, -1, 16)) for part in (own[:, :2], fine[:, :2], fine[:, 2:])
    )
    assert (row.distance, row.floor) == pytest.approx(classical.estimate("exact", chain, reference, control))
    assert row.samples == 80
    assert row.floor > 100 * row.w2 > 0


@pytest.mark.parametrize("against", ["reference", "target"])
def test_every_method_sees_only_its_floor_and_diverged_points_are_left_out(bias, against):
    rows = classical.from_store(bias, against=against, scheme="ubu", d=64, h=[0.5, 8], samples=60)
    assert sorted(zip(rows.h, rows.metric, rows.method, rows.samples, strict=True)) == list(
        itertools.product([0.5], "Px", ["bures", "exact", "sliced"], [60])
    )
    np.testing.assert_allclose(rows.distance, rows.floor, rtol=0.15)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": "exakt"}, "did you mean 'exact'"),
        ({"samples": 10**6}, "at most 5,000"),
        ({"seed": 0.5}, "seed must be a whole number"),
        ({"samples": 1}, "at least 2"),
        ({"against": "truth"}, "against must be"),
    ],
)
def test_bad_options_are_refused(bias, options, message):
    with pytest.raises(InputError, match=message):
        classical.from_store(bias, **options)


def test_bad_sources_are_refused(unfinished_path, convergence, monkeypatch):
    with pytest.raises(InputError, match="only a gaussian"):
        classical.from_store(unfinished_path, against="target")
    with pytest.raises(InputError, match="needs a bias study"):
        classical.from_store(convergence)
    for distance, bad in itertools.product(DISTANCES, [np.ones(3), np.ones((3, 1)), np.full((3, 2), np.nan)]):
        with pytest.raises(InputError):
            distance(np.ones((3, 2)), bad)
    monkeypatch.setitem(sys.modules, "ot", None)
    with pytest.raises(InputError, match="'transport' extra"):
        classical.exact_distance(np.eye(2), np.eye(2))
