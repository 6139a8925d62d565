import copy
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernels.streams import next_normals
from ubusweep import theory
from ubusweep.chains import start_chains
from ubusweep.estimators.ladder import Ladder
from ubusweep.kernels.coupling import Coupling
from ubusweep.kernels.program import BURST, PAIR, SHARED, advance, assemble, observe, period_steps
from ubusweep.kernels.stages import plan_period
from ubusweep.kernels.stepping import Ensemble
from ubusweep.schemes import UBU, Level, Scheme
from ubusweep.targets import Gaussian, Multinomial, Network, Product, Ridge, Rough

GAMMA, C = 1.7, 0.3
SCHEMES = ["ubu", "bub", "baoab", "obabo", "aboba", "ee", "ub", "bu", "bubub", "abo", "oabaoab"]
words = st.one_of(
    st.text("ub", min_size=2, max_size=6).filter(lambda word: len(set(word)) == 2),
    st.text("abo", min_size=3, max_size=6).filter(lambda word: len(set(word)) == 3),
)


def E(t):
    return np.exp(-GAMMA * t)


def F(t):
    return (1 - E(t)) / GAMMA


class Path:
    """A Brownian path, given by the integrals of E and F against it over each of some pieces."""

    def __init__(self, edges, normals):
        self.edges, self.pieces = edges, []
        for t, pair in zip(np.diff(edges), normals.reshape(len(edges) - 1, 2, -1), strict=True):
            nodes, weights = np.polynomial.legendre.leggauss(20)
            kernels = np.array([E(t * (nodes + 1) / 2), F(t * (nodes + 1) / 2)])
            self.pieces.append(np.linalg.cholesky(GAMMA * C * t * kernels * weights @ kernels.T) @ pair)

    def integrals(self, start, end):
        """√(2γc) ∫ E(end - s) dW and √(2γc) ∫ F(end - s) dW."""
        with_e = with_f = 0
        for right, (zv, zx) in zip(self.edges[1:], self.pieces, strict=True):
            if start + 1e-9 < right < end + 1e-9:
                with_e, with_f = with_e + E(end - right) * zv, with_f + F(end - right) * zv + zx
        return with_e, with_f

    def reflected(self, h):
        """The path 2·(its chord over each h) - itself, in the sense of conditional means."""
        image, lengths = copy.copy(self), np.diff(self.edges)
        steps = ((self.edges[:-1] + lengths / 2) // h).astype(int)
        increments = np.array([zv + GAMMA * zx for zv, zx in self.pieces])
        slopes = np.array([increments[steps == step].sum(axis=0) / h for step in steps])
        chords = np.array([F(lengths), (lengths - F(lengths)) / GAMMA]).T[..., None] * slopes[:, None]
        image.pieces = 2 * chords - self.pieces
        return image


def paper_step(v, x, t, h, grad, path):
    """Equations (4) to (6) of Paulin and Whalley."""
    y = x + F(h / 2) * v + path.integrals(t, t + h / 2)[1]
    with_e, with_f = path.integrals(t, t + h)
    return E(h) * v - h * E(h / 2) * C * grad(y) + with_e, x + F(h) * v - h * F(h / 2) * C * grad(y) + with_f


def textbook_step(word, v, x, t, h, grad, path):
    if word == "ubu":
        return paper_step(v, x, t, h, grad, path)
    word = "e" if word == "ee" else word
    for index, letter in enumerate(word):
        dt = h / word.count(letter)
        start = t + word[:index].count(letter) * dt
        zv, zx = path.integrals(start, start + dt)
        if letter == "a":
            x = x + dt * v
        elif letter == "b":
            v = v - dt * C * grad(x)
        elif letter == "o":
            v = E(dt) * v + np.sqrt((1 - E(dt) ** 2) / (2 * GAMMA * dt)) * (zv + GAMMA * zx)
        else:
            force = C * grad(x) * (letter == "e")
            v, x = E(dt) * v - F(dt) * force + zv, x + F(dt) * v - (dt - F(dt)) / GAMMA * force + zx
    return v, x


def check_path_by_path(levels, target, steps, h=0.4, shared=False):
    coupling, random = Coupling(levels, h, GAMMA, C), np.random.default_rng(0)
    ensemble = start_chains(target, coupling, [bytes(16)], 1, range(target.d), shared)
    start = random.standard_normal((2, target.d))
    ensemble.place(*start)
    # Any path that agrees with the normals drawn must give the same chains; the rest of it is free.
    basis = plan_period(coupling, steps).basis
    free = random.standard_normal((basis.shape[1], target.d))
    normals = free + basis.T @ (next_normals(ensemble, len(basis)) - basis @ free)
    edges = [0, *((step + float(end)) * h for step in range(steps) for _, end in coupling.intervals)]
    path = Path(np.array(edges), normals)
    draws = ensemble.new_draws(1)
    ensemble.run(ensemble.assemble(advance(coupling, steps, draw=True)), draws)
    for index, level in enumerate(levels):
        state, dt, own = start, h / level.substeps, path.reflected(h) if level.reflected else path
        for step in range(steps * level.substeps):
            state = textbook_step(
                level.scheme.name, *state, step * dt, dt, lambda x: target.grad(x[None])[0], own
            )
        np.testing.assert_allclose(draws[:, index, 0, : target.d], state, rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    "target", [Gaussian(d=150), Product(d=5, shift=1, sharpness=2), Ridge(d=7)], ids=repr
)
@pytest.mark.parametrize("steps", [1, 5, 16])
def test_ubu_and_its_references_follow_the_papers_equations(target, steps):
    check_path_by_path(Ladder(UBU, 4).levels, target, steps)
    check_path_by_path((Level(UBU),), target, steps)


@pytest.mark.parametrize("target", [Product(d=1301, shift=1), Ridge(d=530)], ids=repr)
@pytest.mark.parametrize(
    "levels", [(Level(UBU),), (Level(Scheme("obabo")),), *(Ladder(UBU, n).levels for n in (2, 4))]
)
def test_lanes_that_share_generators_follow_them_too(target, levels):
    check_path_by_path(levels, target, 7, shared=True)


@pytest.mark.parametrize("scheme", SCHEMES[:6])
def test_a_lone_chain_that_shares_generators_stores_no_noise_between_gradients(scheme):
    coupling = Coupling((Level(Scheme(scheme)),), 0.25, GAMMA, C)
    assert assemble(coupling, observe(coupling, np.array([41])), batch=SHARED).fleeting
    assert not assemble(coupling, observe(coupling, np.array([41]))).fleeting


@pytest.mark.parametrize("target", [Product(d=1), Gaussian(d=40), Product(d=75), Ridge(d=19)], ids=repr)
@given(st.sampled_from(SCHEMES), st.sampled_from([0, 2]), st.sets(st.integers(1, 40), max_size=3))
@settings(max_examples=10)
def test_noise_made_in_bursts_leaves_the_same_draws_and_streams(target, scheme, refine, steps):
    coupling, ends = Coupling(Ladder(Scheme(scheme), refine).levels, 0.3, GAMMA, C), []
    pieces = advance(coupling, 5) + (observe(coupling, np.array(sorted(steps))) if steps else [])
    for batch in (PAIR, BURST):
        ensemble = start_chains(target, coupling, [bytes(16)], 1, range(target.d))
        assert ensemble.batch == BURST
        ensemble.batch = batch
        ensemble.run(ensemble.assemble(pieces), draws := ensemble.new_draws(len(steps)))
        ends.append([draws, ensemble.current(), ensemble.words])
    np.testing.assert_equal(*ends)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_scheme_shares_the_path_of_its_references(scheme):
    for refine in (2, 6):
        check_path_by_path(Ladder(Scheme(scheme), refine).levels, Product(d=3, shift=1), 4)


@pytest.mark.parametrize(("target", "shared"), [(Gaussian(d=300), False), (Ridge(d=1100), True)], ids=repr)
@pytest.mark.parametrize("scheme", ["baoab", "obabo"])
@pytest.mark.parametrize("h", [1e-3, 0.4])
def test_reflected_chains_follow_the_reflected_path(target, shared, scheme, h):
    check_path_by_path(Ladder(Scheme(scheme), 4).levels, target, 5, h, shared)


@given(words)
def test_any_word_follows_its_flows(word):
    check_path_by_path((Level(Scheme(word)), Level(UBU, 2)), Product(d=2, shift=1), 3)
    check_path_by_path(Ladder(Scheme(word), 2).levels, Product(d=2, shift=1), 3)


@pytest.mark.parametrize("scheme", [*SCHEMES, "aoboa", "aooba"])
def test_every_level_has_its_exact_stationary_law_within_a_period_and_at_its_end(scheme):
    coupling, d = Coupling(Ladder(Scheme(scheme), 4).levels, 1.0, GAMMA, C), 100_000
    ensemble = start_chains(Gaussian(d=d, m=4, L=4), coupling, [bytes(16)], 1, range(d))
    pieces = advance(coupling, 37) + observe(coupling, np.array([3, period_steps(coupling)]))
    ensemble.run(ensemble.assemble(pieces), draws := ensemble.new_draws(2))
    for (index, level), draw in itertools.product(enumerate(coupling.levels), range(2)):
        exact = theory.stationary_covariance(level.scheme.name, [4], 1 / level.substeps, GAMMA, C)[0]
        white = np.linalg.solve(np.linalg.cholesky(exact), draws[:, index, draw, :d])
        np.testing.assert_allclose(white @ white.T / d, np.eye(2), atol=4.5 * np.sqrt(2 / d))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_strong_order_is_as_declared(scheme):
    errors = []
    for steps in (32, 64):
        coupling = Coupling((Level(Scheme(scheme)), Level(UBU, 8)), 2 / steps, GAMMA, C)
        ensemble = start_chains(Product(d=4000, L=4, shift=1), coupling, [bytes(16)], 1, range(4000))
        ensemble.run(ensemble.assemble(advance(coupling, steps)), ensemble.new_draws(0))
        errors.append(np.linalg.norm(np.diff(ensemble.current(), axis=1)))
    assert np.log2(errors[0] / errors[1]) == pytest.approx(Scheme(scheme).strong_order, abs=0.1)


@given(st.sampled_from(SCHEMES) | words)
def test_gradients_are_counted_as_they_are_called(word):
    rows = []

    def counting(x):
        rows.append(len(x))
        return x

    ladder = Ladder(Scheme(word), 4)
    coupling = Coupling(ladder.levels, 0.1, GAMMA, C)
    ensemble = Ensemble(coupling, counting, [bytes(16)], 1, range(2))
    ensemble.place(0.0, 0.0)
    rows.clear()
    ensemble.run(ensemble.assemble(advance(coupling, 3), repeats=2), ensemble.new_draws(0))
    assert sum(rows) == 6 * ladder.gradients_per_step


@given(st.sampled_from(["baoab", "aboba", "bao", "abo"]), st.floats(1e-5, 3))
def test_a_word_with_one_o_takes_one_normal_a_step(word, h):
    assert plan_period(Coupling((Level(Scheme(word)),), h, GAMMA, C), 16).normals == 16


@given(st.sampled_from(["baoab", "aboba"]), st.floats(1e-4, 1))
def test_mirrors_leave_a_stage_only_the_normals_since_its_last_gradient(word, h):
    coupling = Coupling(Ladder(Scheme(word), 4).levels, h, GAMMA, C)
    for stage in plan_period(coupling, 4).stages:
        level, terms = coupling.levels[stage.level], stage.weights.any(axis=0).sum()
        if not level.reflected and 1 < stage.step < 4:
            assert terms == (8 // level.substeps if level.scheme == UBU else 0)


def test_the_usual_schemes_take_one_gradient_a_step():
    assert [Scheme(word).gradients_per_step for word in SCHEMES] == [1] * 8 + [2, 1, 2]


@pytest.mark.parametrize(
    "target", [Ridge(d=67), Ridge(d=310), Network(d=21, width=3), Multinomial(d=30), Rough(d=13)], ids=str
)
@pytest.mark.parametrize("scheme", ["ubu", "obabo"])
def test_compiled_gradients_see_each_level_and_chain(target, scheme):
    coupling, states = Coupling(Ladder(Scheme(scheme), 4).levels, 0.3, GAMMA, C), []
    for gradient in (target.gradient_function, target.grad):
        ensemble = Ensemble(coupling, gradient, [bytes(16)], 9, range(target.d))
        ensemble.place(0.0, target.mode)
        ensemble.run(ensemble.assemble(advance(coupling, 20)), ensemble.new_draws(0))
        states.append(ensemble.current())
    np.testing.assert_allclose(*states, rtol=0, atol=1e-12)
