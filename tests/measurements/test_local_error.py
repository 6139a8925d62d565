from types import SimpleNamespace

import numpy as np
import pytest

from in_memory import InMemory
from models import model, python_target
from ubusweep.measurements.stationarity import NOT_STATIONARY

GAUSSIAN = {"kind": "gaussian", "m": 1, "L": 4}
SHARP = {"kind": "product", "m": 1, "L": 4, "sharpness": 3, "shift": 0.3}


def point(target, d, h, scheme="ubu", dynamics=None, **run):
    return InMemory(target, d, h, scheme, dynamics, {"kind": "local_error"}, **run)


@pytest.mark.parametrize(
    ("scheme", "h", "gamma"),
    [("ubu", 0.5, 2), ("ubu", 0.02, 2), ("ubu", 0.5, 6), ("bub", 0.5, 0.5), ("ee", 0.3, 2)]
    + [(scheme, 0.2, 2) for scheme in ("baoab", "obabo", "aboba")],
)
def test_gaussians_have_their_exact_errors(scheme, h, gamma):
    for found in point(GAUSSIAN, 64, h, scheme, {"gamma": gamma}).estimate(range(32)).values():
        assert (found["verdict"], found["ratio"]) == ("resolved", 0)
        for name in ("alpha", "beta"):
            allowed = 4 * found[f"{name}_se"] + found["systematic_share"] * found[name]
            assert abs(found[name] - found[f"{name}_exact"]) < allowed < 0.03 * found[name]


def nested_monte_carlo(target, h, c, starts=8000, paths=16, pieces=16):
    """α, β and the ratio at d = 1 and γ = 2: equations (4) to (6) against Runge-Kutta, from exact draws.

    The white noise is constant on each piece, for both.
    """
    rng, dt, grid = np.random.default_rng(0), h / pieces, np.linspace(-6, 6, 20001)
    mass = np.cumsum(np.exp(-target.terms(grid)))
    x = np.interp((np.arange(starts) + 0.5) / starts, mass / mass[-1], grid)[:, None]
    v = rng.normal(size=(starts, 1)) * np.sqrt(c)
    noise = rng.normal(size=(starts, paths, pieces)) * np.sqrt(4 * c / dt)

    def F(t):
        return -np.expm1(-2 * t) / 2

    def integrals(count):
        """Of E and of F against the noise, over the first pieces."""
        of_E = -np.diff(F(dt * np.arange(count, -1, -1)))
        return noise[..., :count] @ of_E, noise[..., :count] @ (dt - of_E) / 2

    def ubu(v, x):
        kick = h * c * target.grad(x + F(h / 2) * v + integrals(pieces // 2)[1])
        free = np.exp(-2 * h) * v - np.exp(-h) * kick, x + F(h) * v - F(h / 2) * kick
        return np.add(free, integrals(pieces))

    def slope(state, piece):
        return np.array([noise[..., piece] - 2 * state[0] - c * target.grad(state[1]), state[0]])

    exact = np.array([v, x]) + np.zeros(paths)
    for piece in range(pieces):
        k = [slope(exact, piece)]
        for share in (0.5, 0.5, 1):
            k.append(slope(exact + share * dt * k[-1], piece))
        exact = exact + dt * (k[0] + 2 * k[1] + 2 * k[2] + k[3]) / 6

    def inner(a, b):
        return np.mean(a[0] * b[0] + a[0] * b[1] + a[1] * b[0] + 2 * a[1] * b[1])

    error, rest = exact - ubu(v, x), np.array([0, target.mode[0]])[:, None, None]
    alpha = (error - error.mean(axis=-1, keepdims=True)) * paths / (paths - 1)
    square, apart = inner(error, alpha), np.array([v, x]) - rest
    ratio = inner(ubu(v, x) - ubu(*rest), alpha) / np.sqrt(square * inner(apart, apart))
    return np.sqrt(square), np.sqrt(inner(error, error) - square), abs(ratio)


def test_a_target_that_is_not_gaussian_matches_nested_monte_carlo():
    case = point(SHARP, 400, 1.0)
    found = case.estimate()["P"]
    alpha, beta, ratio = nested_monte_carlo(case.target, 1.0, 0.25, starts=30_000)
    assert found["alpha"] == pytest.approx(20 * alpha, rel=0.015)
    assert found["beta"] == pytest.approx(20 * beta, rel=0.025)
    assert found["ratio"] == pytest.approx(ratio, rel=0.1)


@pytest.mark.parametrize("target", [GAUSSIAN, SHARP, {"kind": "ridge"}], ids=lambda target: target["kind"])
@pytest.mark.parametrize("h", [2, 0.2])
def test_theorem_11_holds(target, h):
    found = point(target, 8, h).estimate()
    for name in ("alpha", "beta", "ratio"):
        assert found["P"][name] < found["P"][f"{name}_theorem"]
        assert np.isnan(found["x"][f"{name}_theorem"])


@pytest.mark.parametrize(
    ("target", "scheme", "gamma"), [(GAUSSIAN, "ee", 2), (GAUSSIAN, "ubu", 1), (model(), "ubu", 2)]
)
def test_there_is_no_bound_outside_the_hypotheses(target, scheme, gamma):
    bounds = point(target, 4, 0.1, scheme, {"gamma": gamma}).measurement.predict(None)
    assert np.isnan(list(bounds.values())).all()


def overstated_m(d):
    return SimpleNamespace(m=1, L=1, grad=lambda x: x * np.geomspace(0.005, 1, d))


def far_from_zero(d):
    return SimpleNamespace(m=1, L=1, mode=np.full(d, 1e10), grad=lambda x: x - 1e10)


@pytest.mark.parametrize(
    ("target", "h", "settings", "note"),
    [
        (GAUSSIAN, 0.5, {"burn_in": 0}, NOT_STATIONARY),
        (python_target(overstated_m), 0.5, {}, NOT_STATIONARY),
        (python_target(far_from_zero), 0.1, {}, "rounding"),
        (GAUSSIAN, 2, {"refine": 2}, "raise refine"),
        (GAUSSIAN, 0.5, {"dynamics": {"gamma": 100}, "time": 1e3}, "raise refine"),
    ],
)
def test_untrustworthy_references_give_no_numbers(target, h, settings, note):
    found = point(target, 16, h, **settings).estimate()["P"]
    assert found["verdict"] == "unresolved"
    assert note in found["note"]
    assert np.isnan([found["alpha"], found["beta"], found["ratio"]]).all()


def test_two_seeds_give_no_error_bar():
    found = point(GAUSSIAN, 16, 0.5).estimate(range(2))["P"]
    assert "3 seeds" in found["note"]
    assert np.isnan([found["alpha_se"], found["beta"]]).all()


def test_a_step_too_long_for_the_exact_error_still_reduces():
    case = point(GAUSSIAN, 4, 150)
    assert "alpha_exact" not in case.measurement.predict(case.target.eigenvalues)


@pytest.mark.parametrize(
    "measure", [{"kind": "local_error"}, {"kind": "convergence", "epsilon": 1, "start": 2}]
)
@pytest.mark.parametrize(("target", "d"), [(GAUSSIAN, 2100), (SHARP, 9), ({"kind": "ridge"}, 9)])
def test_tiles_and_checkpoints_change_no_bit(measure, target, d):
    case = InMemory(target, d, 0.5, "bub", None, measure, time=20, burn_in=5)
    simulation = case.simulation([2])
    while list(zip(range(1), simulation.legs(), strict=False)):
        snapshot = {name: array.copy() for name, array in simulation.snapshot().items()}
        (simulation := case.simulation([2])).restore(snapshot)
    ((_, _, alone),) = simulation.results()
    together = case.records(range(4))
    assert alone.tobytes() == together[2].tobytes()
    assert len(np.unique(together, axis=0)) == 4
