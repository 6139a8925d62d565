"""A run that is split in time must give the bits of one that is not."""

import tracemalloc
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ubusweep
from ubusweep import sampling, stretches
from ubusweep.kernels import staggered
from ubusweep.targets import Gaussian, Product

SCHEMES = ["ubu", "bub", "baoab", "obabo", "aboba", "ee"]
TARGETS = [Gaussian(d=2), Gaussian(d=7, L=3), Product(d=1), Product(d=3, shift=1, sharpness=3)]


def outcome(*arguments, **options):
    try:
        ds = ubusweep.sample(*arguments, **options)
    except ubusweep.WorkError as error:
        return str(error)
    return ds.x.values.tobytes(), ds.v.values.tobytes()


def compare(*arguments, **options):
    """Check against the plain run. Gives its outcome, and each split with the periods that it gained."""
    splits, run_split = [], stretches.run_split

    def spy(target, chains, split, *rest):
        splits.append((split, run_split(target, chains, split, *rest)))
        return splits[-1][1]

    with patch.object(sampling, "run_ahead", return_value=0):
        plain = outcome(*arguments, **options)
    with patch.object(stretches, "run_split", spy):
        same = outcome(*arguments, **options) == plain
    assert same
    return plain, splits


def held(split, periods):
    return periods == split.warm_up + split.stretches * split.length


@pytest.mark.parametrize("keep", [1, 100, 3001, "all"])
@pytest.mark.parametrize("target", TARGETS[::3], ids=lambda target: target.kind)
@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_long_run_is_split_once_and_every_joint_holds(scheme, target, keep):
    _, [(split, periods)] = compare(target, 0.25, 60_007, keep=keep, scheme=scheme)
    assert split.stretches > 2
    assert held(split, periods)
    assert periods * 16 > 59_000


@settings(max_examples=100)
@given(
    target=st.sampled_from(TARGETS),
    scheme=st.sampled_from([*SCHEMES, "ububu"]),
    steps=st.integers(2000, 9000),
    keep=st.one_of(st.just("all"), st.integers(1, 40), st.integers(1, 9000)),
    chains=st.integers(1, 5),
    warm_up=st.floats(1, 900),
    portion=st.integers(600, 5000),
)
def test_the_path_is_the_same_whatever_the_warm_up(target, scheme, steps, keep, chains, warm_up, portion):
    with (
        patch.multiple(stretches, _SETTING_UP=0, _STAKE=10, _merging_time=lambda *_: warm_up),
        patch.object(staggered, "PORTION_LANES", portion),
    ):
        _, splits = compare(target, 0.8, steps, chains, keep=keep, scheme=scheme)
    assert splits


def test_the_path_goes_on_from_a_late_joint_that_fails():
    """Around the time that merging takes, some joints hold and some do not."""
    failed_late = 0
    for warm_up in range(700, 790, 10):
        with patch.object(stretches, "_merging_time", return_value=warm_up):
            _, [(split, periods), *_] = compare(Gaussian(d=2), 0.25, 100_000, keep=777)
        failed_late += periods > split.warm_up + split.length and not held(split, periods)
    assert failed_late


def test_joints_that_never_hold_waste_less_than_the_plain_run():
    """This step is unstable near the mode and stable far from it, so paths stay bounded and never meet."""
    steps = 400_000
    plain, splits = compare(Product(d=2), 3.0, steps, keep=50, gamma=0.1)
    assert not isinstance(plain, str)
    assert len(splits) > 1
    assert not any(held(*attempt) for attempt in splits)
    work = sum((split.length + split.warm_up) * split.stretches * 2 for split, _ in splits)
    assert work < 16 * steps / 16  # the plain run's lanes, padding included, times its periods


@pytest.mark.parametrize(("h", "diverges"), [(6, True), (2.4, False)])
def test_a_split_run_diverges_when_the_plain_one_does(h, diverges):
    plain, splits = compare(Gaussian(d=2), h, 50_000, keep=10)
    assert splits
    assert isinstance(plain, str) == diverges


def test_growth_too_slow_to_show_in_one_stretch_is_still_divergence():
    """BAOAB is stable up to h = 2 here."""
    plain, splits = compare(Gaussian(d=2), 2 + 2e-4, 100_000, scheme="baoab")
    assert splits[0][1] > 0
    assert "diverged" in plain


def test_a_wrong_jump_fails_the_joint_and_leaves_the_path_alone():
    period_words = stretches.period_words
    with patch.object(stretches, "period_words", lambda coupling: period_words(coupling) + 2):
        _, splits = compare(Gaussian(d=2), 0.25, 100_000, keep=5)
    assert not any(held(*attempt) for attempt in splits)


@pytest.mark.parametrize(
    ("target", "h", "steps", "chains"),
    [
        (Gaussian(d=2), 0.25, 3000, 1),
        (Gaussian(d=2), 1e-3, 100_000, 1),
        (Gaussian(d=2), 0.25, 50_000, 100),
        (Gaussian(d=2**14 + 2, L=1), 1.0, 10_000, 1),  # its last slab has two lanes
    ],
    ids=["short", "slow to mix", "many chains", "many coordinates"],
)
def test_a_run_is_not_split_where_that_would_not_pay(target, h, steps, chains):
    with patch.object(stretches, "run_split") as run_split:
        ubusweep.sample(target, h, steps, chains)
    run_split.assert_not_called()


@pytest.mark.filterwarnings("error")
def test_extreme_parameters_do_not_upset_the_planning():
    compare(Gaussian(d=2, m=1e-300), 0.25, 30_000, c=1e-20)
    compare(Product(d=2, sharpness=1e-20), 0.25, 30_000)


def test_a_split_run_needs_little_memory_beyond_its_result():
    ubusweep.sample(Gaussian(d=2), 0.25, 50_000, keep="all")  # compiling is not counted
    tracemalloc.start()
    ds = ubusweep.sample(Gaussian(d=2), 0.25, 10**6, keep="all")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < ds.nbytes + 2**23


@pytest.mark.parametrize("lanes", [1, 6, 11, 16, 21])
def test_a_long_run_is_split_up_to_the_lanes_where_that_saves_a_third(lanes):
    splits = compare(Gaussian(d=lanes), 0.25, 200_000)[1]
    assert sum(periods for _, periods in splits) > 0.99 * 200_000 / 16
