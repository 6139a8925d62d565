import numpy as np
import pytest

from in_memory import InMemory
from models import model
from ubusweep.estimators.batch import Batch, batch_end, part_boundaries
from ubusweep.estimators.features import general
from ubusweep.estimators.features.base import DUAL_WEIGHTS
from ubusweep.estimators.ladder import CHAIN, FINE, Ladder
from ubusweep.measurements.bias_statistics import record_type
from ubusweep.schemes import Scheme
from ubusweep.targets import Product, Python, Ridge

POTENTIAL = 6
C, FLIGHT = 0.1, 0.5  # for L = 10


def gathered(target, scheme, states, capacity=16, dynamics=(0.05, 2, C)):
    """Features that have seen states (v or x, level, draw, seed, chain, coordinate)."""
    draws, seeds, chains, d = states.shape[2:]
    features, first = general.GeneralFeatures(target, Ladder(Scheme(scheme), 4), *dynamics), 0
    features.reset(seeds, draws)
    while first < draws:
        end = batch_end(first, draws, capacity)
        buffer = states[:, :, first:end].reshape(2, -1, end - first, seeds * chains * d).copy()
        batch = Batch(buffer, first, end - first, seeds, chains, range(d))
        features.add(batch, int(first >= part_boundaries(draws)[0]))
        first = end
    return features


def coupled(scheme, gap, *shape):
    rng, levels = np.random.default_rng(0), len(Ladder(Scheme(scheme), 4).levels)
    return rng.normal(size=(2, 1, *shape)) + gap * rng.normal(size=(2, levels, *shape))


def derivatives(x):
    """The second and third of `Product(shift=1)`."""
    slope = np.tanh(x - 1)
    return 1 + 9 * (1 - slope**2), -18 * slope * (1 - slope**2)


@pytest.mark.parametrize("scheme", ["ubu", "baoab"])
@pytest.mark.parametrize(("draws", "capacity"), [(1, 1), (7, 3), (48, 1), (48, 16), (301, 50)])
def test_differences_of_f_come_from_gradients_to_fifth_order_in_each_part(scheme, draws, capacity):
    """The states stand still, so a sample of the corrections is as good as all of them."""
    target, states = Ridge(d=6), coupled(scheme, 0.1, 1, 2, 2, 6)
    features = gathered(target, scheme, states.repeat(draws, axis=2), capacity)

    chain, fine = (states[1, level].reshape(4, 6) for level in (CHAIN, FINE))
    exact = (target.potential(chain) - target.potential(fine)).reshape(2, 2).sum(axis=1)
    trapezoid = ((target.grad(chain) + target.grad(fine)) * (chain - fine) / 2).reshape(2, -1).sum(axis=1)
    for part, count in enumerate((draws // 8, draws - draws // 8)):
        found = [features.sums(seed).features[part, CHAIN, 0, POTENTIAL] for seed in range(2)]
        assert np.linalg.norm(found - count * exact) <= 0.02 * count * np.linalg.norm(trapezoid - exact)


@pytest.mark.parametrize(("d", "chains", "draws"), [(1, 1, 2), (5, 3, 70), (208, 1, 9), (431, 2, 3)])
def test_every_feature_follows_close_states_between_the_exact_draws(d, chains, draws):
    target, states = Product(d=d, shift=1), coupled("ubu", 1e-5, draws, 2, chains, d)
    features = gathered(target, "ubu", states)

    (v, x), f, aside = states, target.terms, features._aside
    y, g = x - target.mode, target.grad(x)
    terms = [v * v, v * y, y * y, v * g, g * g, derivatives(x)[0] * v * v]
    terms += [f(x), f(x + FLIGHT * v), f(x - FLIGHT * v), f(x + aside) + f(x - aside)]
    changes = np.array(terms) - np.array(terms)[:, [FINE]]
    found = features.totals["features"].sum(axis=1)[:, :, 0]
    typical = np.sqrt(np.einsum("klnscd,klnscd->k", changes, changes))
    assert (abs(found - np.einsum("klnscd->slk", changes)) < 1e-3 * typical).all()
    np.testing.assert_allclose(
        features.totals["states"].sum(axis=0), np.einsum("alnscd->lasd", states - states[:, [FINE]])
    )


@pytest.mark.parametrize(("scheme", "gap"), [("ubu", 1e-8), ("baoab", 1)])
@pytest.mark.parametrize(("d", "chains", "draws"), [(1, 1, 1), (5, 3, 40), (208, 1, 2), (431, 2, 3)])
def test_sums_are_those_of_the_exact_derivatives(monkeypatch, scheme, gap, d, chains, draws):
    monkeypatch.setattr(general, "_stay_close", lambda *_: gap < 1)
    target, states = Product(d=d, shift=1), coupled(scheme, gap, draws, 2, chains, d)
    features = gathered(target, scheme, states, dynamics=(1e-3, 2, C))  # so that differences are fine

    (v, x), aside = states, features._aside
    g, (second, third) = target.grad(x), derivatives(x)
    flown = [target.grad(x + offset) for offset in (FLIGHT * v, -FLIGHT * v, aside, -aside)]
    base = np.array(
        [v, x - target.mode, g, second * v, second * g, third * v**2, *flown[:2], flown[2] + flown[3]]
    )
    for found, exact in (
        (features.totals["products"], np.einsum("alnscd,blnscd->slab", base, base)),
        (
            [features.sums(seed).vectors for seed in range(2)],
            np.einsum("l,alnscd->sad", features.ladder.sides.mean(axis=0), base),
        ),
    ):
        np.testing.assert_allclose(found, exact, rtol=1e-4, atol=1e-5 * abs(exact).max())


KINKED = model(L=50, mode=0, grad=lambda x: x + np.clip(49 * x, -1, 1))
RARELY_KINKED = model(L=10, mode=0, grad=lambda x: x + 9 * np.maximum(x - 2.5, 0))


@pytest.mark.parametrize("scheme", ["ubu", "bub"])
def test_the_estimate_is_that_of_evaluating_every_draw(monkeypatch, scheme):
    cell = InMemory(model(L=10, grad=lambda x: x + 0.9 * np.tanh(10 * x - 3)), 4, 0.5, scheme)
    sampled = cell.estimate()
    monkeypatch.setattr(general, "_EXACT_EVERY", 1)
    for metric, whole in cell.estimate().items():
        assert 0 < abs(sampled[metric]["w2"] - whole["w2"]) < 0.3 * whole["w2_se"]
        assert sampled[metric]["w2_se"] == pytest.approx(whole["w2_se"], rel=0.05)


def test_a_gaussians_estimate_keeps_the_second_order_in_the_gaps(monkeypatch):
    """From the centres alone, G would be too small, and w2 too large by 1e-4."""
    cell = InMemory(model(mode=0), 1000, 0.5, time=400)
    sampled = cell.estimate()["P"]["w2"]
    monkeypatch.setattr(general, "_EXACT_EVERY", 1)
    assert sampled == pytest.approx(cell.estimate()["P"]["w2"], rel=2e-5)


@pytest.mark.parametrize("draws", [1, 2, 9, 15, 16, 70])
def test_short_runs_have_the_gram_matrix_of_all_their_draws(monkeypatch, draws):
    target, states = Product(d=5, shift=1), coupled("ubu", 1e-8, draws, 1, 2, 5)
    found = gathered(target, "ubu", states).sums(0).gradients
    monkeypatch.setattr(general, "_EXACT_EVERY", 1)
    exact = gathered(target, "ubu", states).sums(0).gradients
    np.testing.assert_allclose(found, exact, rtol=0, atol=1e-5 * abs(exact).max())


@pytest.mark.parametrize(("target", "d", "time"), [(KINKED, 8, 1000), (RARELY_KINKED, 64, 500)])
def test_a_kink_leaves_every_seeds_gram_matrix_positive_beside_the_linear_terms(target, d, time):
    cell = InMemory(target, d, 0.5, "bub", time=time)
    basis = cell.measurement._basis
    records = cell.records(range(64)).view(record_type(basis, d))[:, 0]
    means = np.einsum("kia,sad->skid", basis.mixing, records["vectors"][:, : len(general.VECTORS)])
    linear = np.einsum("skid,ij,sljd->skl", means, DUAL_WEIGHTS[0], means)
    assert np.linalg.eigvalsh(records["grams"][:, 0, :, 0].mean(axis=1) - linear).min() > 0


@pytest.mark.parametrize(
    ("scheme", "h", "gamma", "m", "gradients"),
    [
        ("ubu", 0.5, 2, 1, 8 + 34 / 32),
        ("ubu", 0.05, 2, 1, 8 + 34 / 32),
        ("bub", 0.5, 2, 1, 8 + 47 / 32),
        ("ubu", 1, 2, 1, 34),
        ("ubu", 0.01, 2, 1, 34),
        ("ubu", 0.5, 1, 1, 34),
        ("ubu", 0.5, 2, -1, 34),
        ("ee", 0.5, 2, 1, 47),
    ],
)
def test_draws_come_from_centres_only_where_states_stay_close(scheme, h, gamma, m, gradients):
    rows = []
    target = Python(d=2, factory=model(m=m, mode=0, grad=lambda x: rows.append(len(x)) or 1.0 * x)["factory"])
    target.check()
    rows.clear()
    gathered(target, scheme, coupled(scheme, 0.1, 256, 1, 1, 2), dynamics=(h, gamma, 1))
    assert sum(rows) == 256 * gradients
