from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ubusweep
from models import model
from ubusweep import InputError, sampling, theory
from ubusweep.kernels.stepping import Ensemble
from ubusweep.targets import Gaussian, Product, Python


def test_the_last_draw_is_the_final_state_of_evenly_spaced_ones():
    ds = ubusweep.sample(Gaussian(d=3), h=0.25, steps=103, chains=2, keep=4)
    assert ds.x.dims == ds.v.dims == ("chain", "draw", "coord")
    assert ds.x.shape == (2, 4, 3)
    assert ds.x.dtype == np.float64
    assert ds.step.values.tolist() == [28, 53, 78, 103]
    assert ds.time.values.tolist() == [7, 13.25, 19.5, 25.75]
    assert (list(ds), list(ds.coords)) == (["x", "v"], ["step", "time"])


def test_editing_one_result_leaves_the_next_alone():
    first = ubusweep.sample(Gaussian(d=3), 0.25, 9)
    before = first.copy(deep=True)
    first.x[:], first.x.attrs["units"], first.step.attrs["units"], first.attrs["h"] = 0, "m", "steps", 1
    assert ubusweep.sample(Gaussian(d=3), 0.25, 9).identical(before)


@pytest.mark.parametrize(
    "target",
    [Product(d=3, shift=1), Product(d=517, shift=1), Python(d=517, factory=model(mode=0)["factory"])],
    ids=["own generators", "shared ones", "in strips"],
)
@given(st.integers(1, 70), st.integers(1, 80), st.sampled_from(["ubu", "baoab", "ee", "bub", "obabo"]))
def test_thinning_stopping_and_other_chains_leave_the_path_alone(target, steps, keep, scheme):
    whole = ubusweep.sample(target, 0.3, 70, chains=3, keep="all", scheme=scheme)
    part = ubusweep.sample(target, 0.3, steps, chains=2, keep=keep, scheme=scheme)
    assert part.equals(whole.isel(chain=[0, 1], draw=part.step.values - 1))


@pytest.mark.parametrize(("d", "chains"), [(7, 5000), (9000, 5), (40_000, 2), (350_001, 3)])
@pytest.mark.parametrize(("keep", "scheme"), [(1, "ubu"), (3, "ubu"), (1, "baoab"), (2, "obabo"), (2, "ee")])
def test_slabs_of_coordinates_leave_the_path_alone(d, chains, keep, scheme):
    """A user's model is run whole."""
    built_in = Gaussian(d=d)
    own = Python(d=d, factory=model(L=10, grad=built_in.grad, mode=0)["factory"])
    in_slabs, whole = (
        ubusweep.sample(target, 0.3, 90, chains, keep=keep, scheme=scheme) for target in (built_in, own)
    )
    assert in_slabs.equals(whole)
    assert len(np.unique(whole.x)) == whole.x.size


@pytest.mark.parametrize("chains", [1, 100], ids=["shared generators", "own ones"])
@pytest.mark.parametrize("scheme", ["ubu", "baoab", "bub", "ee", "obabo"])
def test_successive_draws_are_exact_steps_with_independent_noise(scheme, chains):
    """Draws inside a period are filled in afterwards, so their joint law is the thing to check."""
    d, steps = 40_000, 36
    ds = ubusweep.sample(Gaussian(d=d // chains, m=5, L=5), 0.7, steps, chains, keep="all", scheme=scheme)
    (matrix,), (noise,) = theory.step_map(scheme, [5], 0.7, 2, 0.2)
    drawn = ds[["v", "x"]].to_dataarray().transpose("draw", ...).values.reshape(steps, 2, d)
    states = np.concatenate([np.zeros((1, 2, d)), drawn])
    values, vectors = np.linalg.eigh(noise)
    live = values > 1e-12
    residuals = vectors.T @ (states[1:] - matrix @ states[:-1])
    assert abs(residuals[:, ~live]).max(initial=0) < 1e-9
    white = (residuals[:, live] / np.sqrt(values[live, None])).reshape(-1, d)
    np.testing.assert_allclose(white @ white.T / d, np.eye(len(white)), atol=5 * np.sqrt(2 / d))


def test_a_slow_gradient_is_left_often_enough_for_an_interrupt(monkeypatch):
    clock, calls, run = [0.0], [], Ensemble.run

    def slow(x):
        clock[0] += 0.01
        return 1.0 * x

    monkeypatch.setattr(sampling, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    monkeypatch.setattr(Ensemble, "run", lambda *given: (calls.append(clock[0]), run(*given)))
    ubusweep.sample(Python(d=2, factory=model(grad=slow, mode=0)["factory"]), 0.3, 1000)
    assert 0.25 < np.diff([*calls, clock[0]]).max() < 0.5


def test_seeds_differ_and_repeat():
    first, again, other = (ubusweep.sample(Gaussian(d=4), 0.5, 9, seed=seed) for seed in (1, 1, 2))
    assert first.identical(again)
    assert not np.any(first.x.values == other.x.values)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"h": 0}, "h must be greater than 0"),
        ({"gamma": 0}, "gamma must be greater than 0"),
        ({"gamma": 1e200}, "gamma must be between"),
        ({"h": 1e-100}, "h must be between"),
        ({"target": Gaussian(d=2, L=1e300)}, "L must be between"),
        ({"steps": 2.5}, "steps must be a valid integer"),
        ({"chains": 0}, "chains"),
        ({"scheme": "uba"}, "scheme 'uba' is not valid"),
        ({"target": len}, "targets.Python"),
        ({"steps": 10**12, "keep": "all"}, "memory"),
    ],
)
def test_bad_arguments_are_named(bad, message):
    with pytest.raises(InputError, match=message):
        ubusweep.sample(**{"target": Gaussian(d=2), "h": 0.1, "steps": 5} | bad)


def test_a_gradient_that_refuses_a_runaway_chain_does_not_hide_the_cause():
    with pytest.raises(ubusweep.WorkError, match="diverged"):
        ubusweep.sample(Python(d=2, factory=model(grad=np.asarray_chkfinite, mode=0)["factory"]), 100, 1000)


def test_an_unstable_step_is_an_error_not_a_sample():
    with pytest.raises(ubusweep.WorkError, match="diverged"):
        ubusweep.sample(Gaussian(d=2), h=6, steps=2000)
