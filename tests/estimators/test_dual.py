import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ubusweep.estimators.dual import System, remove_linear_terms, solve
from ubusweep.metrics import WEIGHTS


def random_system(random, seeds, size):
    roots = random.standard_normal((seeds, 2, 2, size, 3 * size))
    return System(
        random.normal(1, 0.3, (seeds, 1, 2, size)), roots @ roots.swapaxes(-1, -2), np.zeros((seeds, 1))
    )


@given(st.integers(0, 1000), st.integers(3, 7), st.integers(1, 4))
def test_the_jackknife_equals_its_definition(seed, seeds, size):
    system = random_system(np.random.default_rng(seed), seeds, size)

    def statistic(chosen):
        inverse, b = np.linalg.inv(system.grams[chosen].mean(axis=(0, 1))), system.shifts[:, 0]
        return np.mean(
            [np.einsum("gk,gkl,gl", b[s], inverse, b[t]) for s, t in itertools.permutations(chosen, 2)]
        )

    left_out = np.array([statistic([t for t in range(seeds) if t != s]) for s in range(seeds)])
    value = seeds * statistic(list(range(seeds))) - (seeds - 1) * left_out.mean()
    assert solve(system).squares[0][:2] == pytest.approx(
        (value, np.sqrt((seeds - 1) * left_out.var())), rel=1e-6
    )


@given(st.integers(0, 1000))
def test_rescaled_and_repeated_features_change_nothing(seed):
    random = np.random.default_rng(seed)
    system = random_system(random, 5, 3)
    mix = (
        np.vstack([np.eye(3), random.standard_normal((2, 3)), np.zeros((1, 3))])
        * np.logspace(-6, 6, 6)[:, None]
    )
    mixed = System(system.shifts @ mix.T, mix @ system.grams @ mix.T, system.linear)
    assert solve(mixed).squares[0] == pytest.approx(solve(system).squares[0], rel=1e-6)


def test_removing_the_linear_terms_equals_solving_with_them():
    random, d, dual = np.random.default_rng(0), 5, np.linalg.inv(WEIGHTS["P"])
    mixing, base = random.standard_normal((3, 2, 4)), random.normal(0.5, 1, (200, 4, d))
    shifts, linear = random.standard_normal(3), random.standard_normal((2, d))
    gradients = np.einsum("kib,nbd->nkid", mixing, base)
    everything = np.concatenate(
        [gradients, np.broadcast_to(np.eye(2 * d).reshape(-1, 2, d), (200, 2 * d, 2, d))], 1
    )
    gram, b = np.einsum("nkid,ij,nljd->kl", everything, dual, everything) / 200, np.append(shifts, linear)
    vectors = np.vstack([base.mean(axis=0), linear])
    same = [
        np.broadcast_to(a, shape) for a, shape in ((shifts, (4, 1, 1, 3)), (gram[:3, :3], (4, 2, 1, 3, 3)))
    ]
    system = remove_linear_terms(*same, np.array([vectors @ vectors.T] * 4), mixing, WEIGHTS["P"])
    assert solve(system).squares[0].value == pytest.approx(b @ np.linalg.solve(gram, b), rel=1e-7)
