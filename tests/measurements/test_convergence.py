from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.linalg import expm

from in_memory import InMemory
from models import python_target
from ubusweep import Study, theory
from ubusweep.fitting import fit_results
from ubusweep.measurements.convergence import Convergence
from ubusweep.measurements.fewest_gradients import steps_to_reach
from ubusweep.measurements.stationarity import NOT_STATIONARY
from ubusweep.report.results import show_results
from ubusweep.sweep.clusters import Placement
from ubusweep.sweep.driver import prepare_store, reduce_store, run_part

GAUSSIAN = {"kind": "gaussian", "m": 1, "L": 4}


def point(target, d, h, scheme="ubu", start=0, **run):
    return InMemory(target, d, h, scheme, None, {"kind": "convergence", "epsilon": 1, "start": start}, **run)


def run_here(folder, d, h, epsilon, schemes="ubu", seeds=1, start=0, **run):
    study = Study(
        target=GAUSSIAN,
        grid={"d": d, "h": h, "seeds": seeds},
        dynamics={"schemes": schemes},
        run=run,
        measure={"kind": "convergence", "epsilon": epsilon, "start": start},
    )
    prepare_store(study, folder / "store.zarr")
    assert not run_part(study, folder / "store.zarr", 0, 1)
    return reduce_store(folder / "store.zarr", Placement(), write=False, progress=False)[0], study.describe()


def test_a_curve_must_stay_within_epsilon():
    steps, nan = 10.0 * np.arange(5), np.nan
    curves = [
        ([8, 4, 0.25, 0.1, 0.1], 15),
        ([8, 0.5, 4, 0.25, 0.1], 25),
        ([8, 0.5, 0.5, 0.5, 2], np.inf),
        ([8, 4, 2, nan, nan], np.inf),
        ([4, 0.25, nan, nan, nan], 5),
        ([0.5, 0.4, 0.3, 0.2, 0.1], 0),
        ([nan] * 5, np.inf),
    ]
    assert steps_to_reach(np.array([c for c, _ in curves]), steps, 1).tolist() == [n for _, n in curves]


def brute_force(scheme, d, h, epsilon, start, metric):
    """Gradients until the exact distance is within ε for good, looking at every step."""
    steps = np.arange(int(200 / h))
    distance = theory.distance_after(scheme, np.linspace(1, 4, d), h, 2, 0.25, steps, (0, start))[metric]
    per_step = 2 if scheme == "ububu" else 1
    return per_step * (np.flatnonzero(distance > epsilon)[-1] + 1) if distance[-1] < epsilon else np.inf


@pytest.mark.parametrize("start", [0, 2])
def test_exact_counts_match_brute_force(tmp_path, start):
    span = {"first": 0.02, "last": 5.12, "count": 9}
    results = run_here(tmp_path, 8, span, [0.01, 0.03], ["ubu", "ee", "ububu"], start=start, refine=0)[0]
    results = results["results"].sel(d=8)
    for scheme, metric, epsilon in product(results.scheme.values, "Px", results.epsilon.values):
        counts = [brute_force(scheme, 8, h, epsilon, start, metric) for h in results.h.values]
        found = results.sel(scheme=scheme, metric=metric, epsilon=epsilon)
        # Between draws the count is interpolated.
        assert found.gradients_exact.item() == pytest.approx(min(counts), rel=1e-3, abs=1)
        assert found.best_h_exact == results.h[np.argmin(counts)]
        variance = np.sum(start**2 + 1 / np.linspace(1, 4, 8))
        initial = np.sqrt(variance if metric == "x" else 2 * variance + 8 * 0.25)
        expected = found.gradients_exact / np.log(initial / epsilon)
        assert found.gradients_exact_per_log.item() == pytest.approx(expected.item())


def test_the_minimum_over_all_h_lies_in_the_bracket(tmp_path):
    found = (
        run_here(tmp_path, 8, [0.1, 0.2, 0.4, 0.8], 0.01, refine=0)[0]["results"].sel(metric="P").squeeze()
    )
    least = min(brute_force("ubu", 8, h, 0.01, 0, "P") for h in np.geomspace(0.2, 0.8, 60))
    assert found.gradients_exact_lo <= least < found.gradients_exact


def test_the_exponents_are_the_papers_and_an_exact_study_reads_so(tmp_path, capsys):
    span = {"first": 4e-5, "last": 2e-3, "count": 24}
    groups, _ = run_here(tmp_path, [8, 32, 128], span, [1e-7, 1e-8, 1e-9], refine=0, time=300)
    fit = groups["fits"].sel(metric="P", quantity="gradients_exact_per_log").squeeze()
    assert fit.points_d == 9
    assert fit.exponent_d_lo < 0.25 < fit.exponent_d_hi < fit.exponent_d_lo + 0.1
    assert fit.exponent_epsilon_lo < -0.5 < fit.exponent_epsilon_hi < fit.exponent_epsilon_lo + 0.1
    show_results(groups, "convergence")
    text = capsys.readouterr().out
    assert "gradients_exact_per_log" in text
    assert not any(word in text for word in ("none", "not resolved", "left out", "coupling"))


@pytest.mark.parametrize(("scheme", "start"), [("ubu", 0), ("ubu", 3), ("bub", 1), ("ee", 1), ("baoab", 1)])
def test_the_coupling_follows_the_exact_dynamics_and_bounds_the_distance(scheme, start):
    case = point(GAUSSIAN, 512, 0.02 if scheme in ("ee", "baoab") else 0.1, scheme, start)
    found = case.estimate(range(4))
    for curve in found.values():
        drawn = np.isfinite(curve["steps"])
        assert np.all((curve["distance"] + 4 * curve["distance_se"] > curve["distance_exact"])[drawn])
    # While the start is remembered, the gap is that between the exact dynamics from it and from the target.
    eigenvalues, curve = case.target.eigenvalues, found["P"]
    generators = np.array([[[-2, -value / 4], [1, 0]] for value in eigenvalues])
    moments = np.array([np.diag([0.25, 1 / value + start**2]) for value in eigenvalues])
    for draw in (0, 1, 10, 25):
        flow = expm(generators * curve["steps"][draw] * case.point.h)
        square = np.einsum("ij,njk,nkl,nil->", [[1, 1], [1, 2]], flow, moments, flow)
        assert abs(curve["distance"][draw] - np.sqrt(square)) < 0.05 * np.sqrt(square)
    if scheme == "ubu":
        assert 1 < np.mean(curve["distance"][drawn][-50:]) / curve["distance_exact_limit"] < 2


def overstated_m(d):
    return SimpleNamespace(m=1, L=1, grad=lambda x: x * np.geomspace(0.005, 1, d))


@pytest.mark.parametrize(("target", "run"), [(GAUSSIAN, {"burn_in": 1}), (python_target(overstated_m), {})])
def test_references_that_are_not_stationary_give_no_curve(target, run):
    found = point(target, 16, 0.5, **run).estimate()["P"]
    assert (found["verdict"], found["note"]) == ("unresolved", NOT_STATIONARY)
    assert np.isnan(found["distance"]).all()


@pytest.fixture(scope="module")
def sampled(tmp_path_factory):
    """At ε = 0.1 the best h is 0.25, and h = 8 is unstable."""
    folder = tmp_path_factory.mktemp("convergence")
    groups, study = run_here(folder, [128, 256], [0.125, 0.25, 0.5, 1, 8], [0.1], seeds=4)
    return groups["results"], study


def completed(sampled, change=lambda results: results, epsilon=0.1):
    results, study = sampled
    results = change(results.drop_dims("epsilon").copy(deep=True))
    return Convergence.complete(results, study | {"measure": {"epsilon": [epsilon]}})


def at_largest_d(results):
    return results.sel(metric="P", d=256).squeeze()


def marked(h, verdict):
    return lambda results: results.assign(verdict=results.verdict.where(results.h != h, verdict))


def cut(time):
    def change(results):
        kept = results.steps * results.h <= time
        return results.assign({name: results[name].where(kept) for name in ("steps", "distance")})

    return change


def test_the_coupled_count_is_an_upper_estimate_with_an_error(sampled):
    found = at_largest_d(sampled[0])
    assert (found.best_h, found.gradients_note, found.verdict.sel(h=8)) == (0.25, "", "diverged")
    assert found.gradients_exact < found.gradients == found.gradients_upper < 3 * found.gradients_exact
    assert 0 < found.gradients_se < 0.1 * found.gradients


@pytest.mark.parametrize(
    ("change", "epsilon", "note"),
    [
        (lambda results: results.sel(h=[0.125, 0.25]), 0.1, "add a larger h"),
        (lambda results: results.sel(h=[0.25, 0.5]), 0.1, "add a smaller h"),
        (marked(0.5, "missing"), 0.1, "missing or unresolved"),
        (marked(0.125, "unresolved"), 0.1, "missing or unresolved"),
        (lambda results: results.assign(verdict=results.verdict.where(False, "missing")), 0.1, "no h has"),
        (cut(45), 0.1, "ends too soon"),
        (cut(10), 0.1, "no h reaches"),
        (cut(np.inf), 1e-3, "no h reaches"),
        (cut(np.inf), 100, "already within"),
    ],
)
def test_a_count_that_may_not_be_the_minimum_stays_out_of_the_fit(sampled, change, epsilon, note, capsys):
    results = completed(sampled, change, epsilon)
    found = at_largest_d(results)
    assert note in found.gradients_note.item()
    assert np.isnan([found.gradients, found.gradients_per_log]).all()
    groups = {"results": results, **fit_results(results, "convergence")}
    assert np.isnan(groups["fits"].exponent_d.sel(metric="P", quantity="gradients")).all()
    show_results(groups, "convergence")
    assert f"left out of the fits: {found.gradients_note.item()}" in capsys.readouterr().out


@pytest.mark.parametrize("change", [marked(0.5, "diverged"), marked(1, "missing")])
def test_a_diverged_neighbour_or_a_distant_gap_does_no_harm(sampled, change):
    assert at_largest_d(completed(sampled, change)).gradients == at_largest_d(sampled[0]).gradients


def test_two_seeds_give_no_count(tmp_path):
    results = run_here(tmp_path, 16, [0.125, 0.25, 0.5], 0.03, seeds=2)[0]["results"]
    assert (results.verdict == "unresolved").all()
    assert results.gradients_upper.isnull().all()


def test_a_dip_below_epsilon_on_the_way_to_a_larger_bias_does_not_count(tmp_path):
    """Exponential Euler overshoots the target's variance, so it passes the target on its way."""
    distance = theory.distance_after("ee", [1], 0.5, 2, 0.25, np.arange(200))["x"]
    lowest, epsilon = int(np.argmin(distance)), distance[-1] / 2
    assert distance[lowest] < epsilon
    results = run_here(tmp_path, 1, 0.5, epsilon, "ee", refine=0, time=lowest * 0.5)[0]["results"]
    assert results.gradients_exact_upper.sel(metric="x").isnull().all()
