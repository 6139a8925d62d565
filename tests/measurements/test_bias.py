from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from in_memory import InMemory
from models import dense_gaussian, model, python_target, shifted_product
from oracles.product_density import product_bias
from ubusweep import theory

GAUSSIAN = {"kind": "gaussian", "m": 1, "L": 10}
PRODUCT = {"kind": "product", "m": 1, "L": 4, "shift": 1}
STEPS = 1, 0.5, 0.25, 0.125
# Known to 50 digits for the Gaussian with d = 16, and to 0.2% for the product with d = 1.
GAUSSIAN_CASES = {
    "ubu": {
        "P": (0.07507869, 0.02010002, 0.005115772, 0.001284795),
        "x": (0.07239045, None, 0.004866335, None),
    },
    "bub": {
        "P": (0.1316048, 0.03407323, 0.008607621, 0.002157813),
        "x": (0.0417463, None, 0.002456567, None),
    },
    "baoab": {"P": (0.08126603, 0.01963084, 0.004869082, 0.001214913), "x": (0, None, 0, None)},
    "obabo": {
        "P": (0.1799767, 0.04011994, 0.009776136, 0.002428809),
        "x": (0.1355752, None, 0.007388588, None),
    },
    "ee": {"P": (0.2145538, 0.1018433, 0.0495704, 0.02442288), "x": (0.1289345, None, 0.03019326, None)},
}
PRODUCT_CASES = {
    "ubu": {
        "P": (0.0352020, 0.00946538, 0.00241139, 0.000605753),
        "x": (0.0325709, 0.00874798, 0.00221879, 0.000556562),
    },
    "baoab": {
        "P": (0.0445189, 0.0107050, 0.00265186, 0.000661479),
        "x": (0.00143036, 0.000180703, 3.74997e-5, 8.95556e-6),
    },
}
BAND = stats.t.ppf(1 - 0.005 / 46, 7)  # simultaneous at 99% over the 46 values


def assert_in_band(result, truth, tolerance, may_be_unresolved):
    if result["verdict"] == "resolved":
        assert truth > 0
        assert abs(result["w2"] - truth) <= BAND * result["w2_se"] + tolerance * truth
    else:
        assert may_be_unresolved
        assert np.isnan(result["w2"])
        assert result["w2_lo"] == 0 <= truth <= result["w2_hi"]


@pytest.mark.parametrize("scheme", GAUSSIAN_CASES)
@pytest.mark.parametrize("index", range(4))
def test_known_gaussian_values(scheme, index):
    for metric, result in InMemory(GAUSSIAN, 16, STEPS[index], scheme).estimate().items():
        if (truth := GAUSSIAN_CASES[scheme][metric][index]) is not None:
            assert result["w2_exact"] == pytest.approx(truth, rel=1e-6)
            assert_in_band(result, truth, 0, may_be_unresolved=truth == 0)
            assert result["w2_upper"] > truth


def test_the_smallest_known_step():
    result = InMemory(GAUSSIAN, 16, 0.001).estimate()["P"]
    assert result["w2_exact"] == pytest.approx(8.235288e-8, rel=1e-6)
    assert_in_band(result, 8.235288e-8, 0, may_be_unresolved=False)
    assert result["w2"] < result["w2_theorem"]


@pytest.mark.parametrize("scheme", PRODUCT_CASES)
@pytest.mark.parametrize("index", range(4))
def test_known_product_values(scheme, index):
    for metric, result in InMemory(PRODUCT, 256, STEPS[index], scheme).estimate().items():
        truth = 16 * PRODUCT_CASES[scheme][metric][index]
        assert_in_band(result, truth, 0.002, may_be_unresolved=(scheme, metric) == ("baoab", "x"))


@pytest.mark.parametrize("scheme", ["ubu", "bub", "baoab", "obabo", "aboba", "ee", "ub", "bubub", "abo"])
@pytest.mark.parametrize("h", [0.6, 0.15])
def test_every_scheme_is_within_two_percent_on_a_gaussian(scheme, h):
    for result in InMemory(GAUSSIAN, 200, h, scheme).estimate().values():
        assert result["w2"] == pytest.approx(result["w2_exact"] or np.nan, rel=0.02, nan_ok=True)


@pytest.mark.parametrize("sharpness", [2, 3.5, 5])
@pytest.mark.parametrize(("scheme", "h"), [("ubu", 1), ("ubu", 0.25), ("baoab", 0.5), ("ee", 0.5)])
def test_sharply_curved_products_are_within_two_percent(sharpness, scheme, h):
    results = InMemory(PRODUCT | {"sharpness": sharpness}, 200, h, scheme).estimate()
    for metric in "P" if scheme == "baoab" else "Px":
        truth = np.sqrt(200) * product_bias(scheme, h, 1, 4, sharpness, 1)[metric]
        assert results[metric]["w2"] == pytest.approx(truth, rel=0.02)


@pytest.mark.parametrize("scheme", ["ubu", "baoab", "ee"])
def test_a_dense_gaussian_known_only_by_its_gradient(scheme):
    exact = theory.exact_bias(scheme, np.linspace(1, 10, 80), 0.5, 2, 0.1)
    for metric, result in InMemory(python_target(dense_gaussian), 80, 0.5, scheme).estimate().items():
        assert result["w2"] == pytest.approx(exact[metric] or np.nan, rel=0.03, nan_ok=True)


@pytest.mark.parametrize("scheme", ["ubu", "obabo"])
def test_a_gaussian_whose_lanes_share_their_streams(scheme):
    eigenvalues = np.linspace(1, 4, 8201)
    target = model(L=4, grad=lambda x: eigenvalues * x, mode=0)
    exact = theory.exact_bias(scheme, eigenvalues, 0.5, 2, 0.25)
    for metric, result in InMemory(target, len(eigenvalues), 0.5, scheme).estimate().items():
        assert result["w2"] == pytest.approx(exact[metric], rel=0.01)


@pytest.mark.parametrize(("scheme", "h"), [("ubu", 0.5), ("ee", 0.5), ("ubu", 0.02)])
def test_general_features_on_an_asymmetric_target(scheme, h):
    """At the small step, the bias is that at 0.125 scaled by h², which is good to 0.2%."""
    known = max(h, 0.125)
    for metric, result in InMemory(python_target(shifted_product), 200, h, scheme).estimate().items():
        truth = np.sqrt(200) * product_bias(scheme, known, 1, 4, 1, 1)[metric] * (h / known) ** 2
        assert result["w2"] == pytest.approx(truth, rel=0.01)


def test_nearly_collinear_features_do_not_magnify_errors():
    """With this much curvature and a first-order scheme, a trapezium rule for f reads 10% high."""
    target = python_target(lambda d: SimpleNamespace(m=1, L=10, grad=lambda x: x + 9 * np.tanh(x)))
    result = InMemory(target, 200, 0.5, "ee").estimate()["x"]
    assert result["w2"] == pytest.approx(np.sqrt(200) * product_bias("ee", 0.5, 1, 10, 1, 0)["x"], rel=0.01)


@pytest.mark.parametrize(("scheme", "most_missed"), [("ubu", 0.01), ("bub", 0.01), ("baoab", 0.05)])
def test_general_features_see_a_sharp_bend(scheme, most_missed):
    """The built-in target follows the same paths with nearly complete features, so the noise cancels."""
    own = python_target(
        lambda d: SimpleNamespace(m=1, L=10, grad=lambda x: x + 0.9 * np.tanh(10 * (x - 0.3)))
    )
    built_in = {"kind": "product", "sharpness": 10, "shift": 0.3}
    general, rich = (InMemory(target, 1024, 0.5, scheme).estimate()["P"] for target in (own, built_in))
    assert general["w2_lo"] < 32 * product_bias(scheme, 0.5, 1, 10, 10, 0.3)["P"] < general["w2_hi"]
    assert general["w2"] == pytest.approx(rich["w2"], abs=most_missed * rich["w2"] + 2 * general["w2_se"])


@pytest.mark.parametrize(("slow", "d", "h"), [(1e-3, 1000, 0.5), (0.03, 200, 0.25)])
def test_one_slow_direction_among_many_is_noticed(slow, d, h):
    eigenvalues, axis = np.append(slow, np.linspace(1, 10, d - 1)), np.full(d, d**-0.5)

    def mirror(x):
        return x - 2 * np.outer(x @ axis, axis)

    target = python_target(
        lambda d: SimpleNamespace(m=1, L=10, grad=lambda x: mirror(eigenvalues * mirror(x)))
    )
    assert "lengthen burn_in" in InMemory(target, d, h, "ub").estimate()["P"]["note"]


def test_the_last_features_report_what_they_add():
    sharp = InMemory(PRODUCT | {"sharpness": 5}, 2000, 1.0, "baoab").estimate()["P"]
    mild = InMemory(PRODUCT | {"sharpness": 0.2}, 2000, 1.0, "baoab").estimate()["P"]
    assert sharp["feature_gain"] > max(0.001, 5 * mild["feature_gain"])


@pytest.mark.parametrize("refine", [2, 4])
def test_a_bias_of_zero_stays_unresolved_with_many_seeds(refine):
    result = InMemory(GAUSSIAN | {"m": 10}, 2048, 1.5, "baoab", refine=refine).estimate(range(100))["x"]
    assert result["verdict"] == "unresolved"
    assert result["w2_hi"] > result["w2_systematic"] > 0


@pytest.mark.parametrize(("refine", "chains", "gamma"), [(2, 1, 2), (6, 3, 2), (4, 1, 0.3), (16, 1, 8)])
def test_other_settings_keep_the_truth_in_the_band(refine, chains, gamma):
    point = InMemory(GAUSSIAN, 100, 0.5, dynamics={"gamma": gamma}, refine=refine, chains=chains)
    for result in point.estimate().values():
        assert abs(result["w2"] - result["w2_exact"]) < BAND * result["w2_se"] + result["w2_systematic"]


def overstated(factor):
    return python_target(lambda d: SimpleNamespace(m=1, L=1, grad=lambda x: x / factor))


@pytest.mark.parametrize(
    ("target", "run"),
    [
        (overstated(1000), {}),
        (overstated(30), {}),
        (GAUSSIAN, {"burn_in": 0, "time": 100}),
        (overstated(1), {"time": 0.5}),
    ],
)
def test_a_run_that_was_too_short_is_not_resolved(target, run):
    for result in InMemory(target, 50, 0.25, **run).estimate().values():
        assert result["verdict"] == "unresolved"
        assert "lengthen burn_in" in result["note"]


def test_a_short_run_after_a_long_burn_in_is_resolved():
    result = InMemory(GAUSSIAN, 20_000, 0.5, time=5).estimate()["P"]
    assert result["w2"] == pytest.approx(result["w2_exact"], rel=0.02)


@pytest.mark.parametrize("seeds", [1, 2])
def test_too_few_seeds_are_said_to_be(seeds):
    result = InMemory(GAUSSIAN, 16, 0.5).estimate(range(seeds))["P"]
    assert (result["verdict"], result["note"]) == ("unresolved", "an error bar needs at least 3 seeds")


def test_a_chain_at_the_edge_of_stability_is_not_resolved():
    result = InMemory(GAUSSIAN | {"m": 10}, 50, 1.98, "obabo").estimate()["P"]
    assert "too far from the target" in result["note"]
