"""The four families whose gradients are matrix products."""

import json
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from oracles.potentials import hessians_and_third_derivatives, potential
from ubusweep.errors import InputError
from ubusweep.targets import Multinomial, Network, Ridge, Rough

FAMILIES = [Ridge, Multinomial, Network, Rough]


def name(target):
    return f"{target.kind}-{target.d}" if hasattr(target, "d") else None


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


@pytest.mark.parametrize(
    ("target", "rows"),
    [
        (Ridge(d=1), 1),
        (Ridge(d=13, m=0.5, L=3, seed=4), 9),
        (Ridge(d=300), 24),
        (Ridge(d=700), 56),
        (Ridge(d=1403), 27),  # a row of the table is taken in two parts
        (Network(d=3, width=1), 1),
        (Network(d=21, width=3, m=-2), 9),
        (Network(d=400), 56),
        (Multinomial(d=10), 1),
        (Multinomial(d=70, m=2, L=50), 9),
        (Multinomial(d=620), 56),
        (Rough(d=1), 1),
        (Rough(d=9), 11),
        (Rough(d=24), 8),  # one full pass
        (Rough(d=32), 24),
        (Rough(d=67), 3),  # a middle pass, and several batches of terms
    ],
    ids=name,
)
def test_gradient_and_potential_match_autodiff(target, rows):
    x = normal(rows, target.d) * np.geomspace(0.3, 1e3, rows)[:, None]  # far enough to overflow exp
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(potential(target))))(x)
    sizes = np.abs(gradients).max(axis=1, keepdims=True)
    np.testing.assert_allclose(target.grad(x) / sizes, gradients / sizes, rtol=0, atol=1e-12)
    np.testing.assert_allclose(target.potential(x), values, rtol=1e-12)


@pytest.mark.parametrize("family", FAMILIES)
@given(rows=st.integers(1, 30), size=st.integers(1, 3), seed=st.integers(0, 2))
def test_gradient_is_the_potentials_slope(family, rows, size, seed):
    target = family(d=20 * size, seed=seed)
    x, step = normal(2, rows, target.d) * [[[1]], [[1e-5]]]
    change = (target.potential(x + step) - target.potential(x - step)) / 2
    np.testing.assert_allclose(np.sum(target.grad(x) * step, axis=1), change, rtol=0, atol=1e-10)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_diverged_row_leaves_the_others_bits(family):
    target, x = family(d=40), normal(11, 40)
    expected = target.grad(x)
    x[2], x[9] = np.nan, np.inf
    found = target.grad(x)
    assert not np.isfinite(found[[2, 9]]).any()
    np.testing.assert_array_equal(np.delete(found, [2, 9], 0), np.delete(expected, [2, 9], 0))


@pytest.mark.parametrize("family", FAMILIES)
def test_threads_share_a_target(family):
    target, batches = family(d=40), normal(64, 16, 40)
    with threadpool_limits(1), ThreadPoolExecutor(4) as pool:
        together = list(pool.map(target.grad, batches))
        np.testing.assert_array_equal(together, [target.grad(x).copy() for x in batches])
    np.testing.assert_array_equal(batches, normal(64, 16, 40))


@pytest.mark.parametrize("family", FAMILIES)
def test_any_layout_is_accepted_but_not_a_wrong_shape(family):
    target, x = family(d=20), np.arange(60).reshape(20, 3).T
    np.testing.assert_array_equal(target.grad(x), target.grad(np.array(x, float, order="C")))
    with pytest.raises(ValueError, match=r"\(n, 20\)"):
        target.grad(normal(3, 40))


@pytest.mark.parametrize(
    "target",
    [
        Ridge(d=1),
        Ridge(d=12, m=0.1, L=30),
        Network(d=1, width=1),
        Network(d=4),
        Network(d=12, width=2, m=-5),
        Multinomial(d=20, L=1000),
    ],
    ids=name,
)
def test_proved_constants_hold(target):
    m, L, L1, L1s = (target.constants[key] for key in ("m", "L", "L1", "L1s"))
    assert {m.basis, L.basis, L1.basis, L1s.basis} == {"proved"}
    points = normal(40, target.d) * np.geomspace(0.01, 10, 40)[:, None]
    for hessian, third in hessians_and_third_derivatives(target, points):
        lowest, highest = np.linalg.eigvalsh(hessian)[[0, -1]]
        assert m.value - 1e-9 <= lowest <= highest <= L.value + 1e-9
        assert np.linalg.norm(third.reshape(-1, target.d), 2) <= min(L1.value, L1s.value)


def test_two_classes_attain_the_multinomial_bound(tmp_path):
    np.savez(tmp_path / "two.npz", X=normal(6, 3), y=[0, 1, 0, 1, 1, 0])
    target = Multinomial(d=8, data=tmp_path / "two.npz", m=2, L=7)
    derivatives = hessians_and_third_derivatives(target, [np.zeros(8), *normal(20, 8) / 2])
    np.testing.assert_allclose(np.linalg.eigvalsh(derivatives[0][0]), [2] * 4 + [7] * 4)
    largest = max(np.linalg.norm(third.reshape(-1, 8), 2) for _, third in derivatives)
    assert target.constants["L1s"].value / 5 < largest < target.constants["L1s"].value


def test_ridge_is_bounded_by_L_and_level_in_d():
    targets = [Ridge(d=d, seed=seed) for d in (4, 16, 64, 256) for seed in range(12)]
    for target in targets:
        assert target.directions.shape == (2 * target.d, target.d)
        np.testing.assert_allclose(np.linalg.norm(target.directions, axis=1), 1)
        assert 1 + target.amplitude * np.linalg.norm(target.directions, 2) ** 2 <= 10
    amplitudes = np.array([target.amplitude for target in targets]) * (1 + 2**0.5) ** 2 / 9
    assert np.median(amplitudes) == pytest.approx(1)
    assert 0.85 < amplitudes.min() < 0.999  # some tables exceed the limit, and are scaled by their own norm


def test_rough_has_fair_signs_and_its_nominal_spectrum():
    target = Rough(d=65)
    signs = target.frequencies()
    assert signs.shape == (65**2, 65)
    np.testing.assert_allclose(signs.T @ signs / 65**2, np.eye(65), atol=5 / 65)
    hessian = jax.jit(jax.hessian(potential(target)))
    edges = np.mean([np.linalg.eigvalsh(hessian(x))[[0, -1]] for x in normal(16, 65)], axis=0)
    np.testing.assert_allclose(edges, [target.constants[key].value for key in "mL"], atol=0.04)


def test_convexity_is_claimed_only_where_proved():
    assert all(family(d=20).convex for family in (Ridge, Multinomial, Network))
    assert not any(target.convex for target in (Rough(d=20), Network(d=20, m=0), Network(d=20, m=-5)))
    hessians = hessians_and_third_derivatives(Network(d=8, m=-5), normal(20, 8))
    assert min(np.linalg.eigvalsh(hessian)[0] for hessian, _ in hessians) < 0


@pytest.mark.parametrize(
    "target", [Ridge(d=9), Multinomial(d=80), Network(d=32), Network(d=64, m=-5), Rough(d=17)], ids=name
)
def test_mode_is_a_minimum(target):
    assert np.abs(jax.jit(jax.grad(potential(target)))(target.mode)).max() < 1e-10
    assert np.linalg.eigvalsh(jax.jit(jax.hessian(potential(target)))(target.mode))[0] > 0


def test_multinomial_mode_is_scikit_learns_fit():
    target = Multinomial(d=60, m=0.5)
    model = LogisticRegression(alpha=0.5, fit_intercept=False, solver="newton-cg", tol=1e-12)
    model.fit(target.predictors, target.dataset.labels)
    np.testing.assert_allclose(target.mode, model.coef_.ravel(), atol=1e-7)


def test_predictors_are_nested_and_end_by_spanning_the_data():
    small, full = Multinomial(d=50), Multinomial(d=620)
    np.testing.assert_allclose(small.predictors, full.predictors[:, :5], atol=1e-12)
    np.testing.assert_allclose(full.predictors.T @ full.predictors, 18 * np.eye(62), atol=1e-12)
    pixels = full.dataset.features
    np.testing.assert_allclose(full.predictors @ (full.predictors.T @ pixels) / 18, pixels, atol=1e-9)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_keys_alone_fix_a_target(family):
    first, x = family(d=120, seed=3), normal(8, 120)
    with threadpool_limits(2):
        mode = first.mode
    with threadpool_limits(1):
        again = family(**first.model_dump())
        np.testing.assert_array_equal(again.mode, mode)
        np.testing.assert_array_equal(again.grad(x), first.grad(x))
    other = family(d=120, seed=4)
    assert first == again != other
    assert len({first, again, other}) == 2
    assert not np.allclose(other.grad(x), first.grad(x))
    assert json.loads(json.dumps(first.identity())) == family(d=40, seed=3).identity() != other.identity()


@pytest.mark.parametrize("family", [Ridge, Network, Multinomial])
def test_a_copy_with_other_keys_keeps_no_stale_arrays(family):
    target, x = family(d=40, seed=3), normal(2, 40)
    target.grad(x)
    copy = target.model_copy(update={"m": 2, "L": 30})
    np.testing.assert_array_equal(copy.grad(x), family(d=40, seed=3, m=2, L=30).grad(x))


@pytest.mark.parametrize("target", [Ridge(d=37), Network(d=36), Multinomial(d=90), Rough(d=37)], ids=name)
def test_bytes_held_is_known_before_the_arrays_exist(target):
    def held():
        values = [*vars(target).values(), *vars(getattr(target, "dataset", name)).values()]
        return sum(value.nbytes for value in values if isinstance(value, np.ndarray))

    before, claimed = held(), target.bytes_held
    assert before == held()
    target.grad(target.mode[None])
    assert before < held() == claimed


@pytest.mark.parametrize(
    ("family", "keys", "message"),
    [
        (Ridge, {"d": 20_000}, "d = 20000 is too large for ridge"),
        (Rough, {"d": 10**8}, "d = 100000000 is too large for rough"),
        (Network, {"d": 10**6}, "d = 1000000 is too large for network"),
        (Network, {"d": 10}, "d = 10 must be a multiple of the network's width, 4"),
        (Network, {"d": 8, "m": 11}, "m = 11 must not exceed L = 10"),
        (Network, {"d": 8, "m": -6}, "m = -6 leaves no Gaussian prior.*-5.359"),
        (Multinomial, {"d": 64}, "d = 64 is impossible.*multiple of 10 up to 620"),
        (Multinomial, {"d": 630}, "d = 630 is impossible"),
        (Rough, {"d": 8, "sead": 1}, "did you mean 'seed'"),
    ],
)
def test_impossible_keys_are_named(family, keys, message):
    with pytest.raises(InputError, match=message):
        family(**keys)
