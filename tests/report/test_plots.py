import shutil

import numpy as np
import pytest
from matplotlib.figure import Figure

import ubusweep
from ubusweep import InputError, plot

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def line(ax, label):
    (found,) = (line for line in ax.lines if line.get_label().startswith(label))
    return found.get_xydata().T


def slope(x, y):
    return np.log(y[-1] / y[0]) / np.log(x[-1] / x[0])


def test_points_bars_fit_and_guide_are_the_results(bias):
    ax = plot.against_h(bias, scheme="ubu", metric="x", ax=(given := Figure().subplots()))
    results, at = bias["results"], {"scheme": "ubu", "metric": "x"}
    assert ax is given
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")
    np.testing.assert_equal(line(ax, "$d$ = 64"), [results.h.values, results.w2.sel(d=64, **at).values])
    bars = np.array(ax.collections[1].get_segments())[..., 1].T
    np.testing.assert_allclose(bars, [results[end].sel(d=64, **at)[:3] for end in ("w2_lo", "w2_hi")])
    exponent = bias["fits"].exponent_h.sel(quantity="w2", **at).item()
    assert slope(*ax.lines[0].get_xydata().T) == pytest.approx(exponent)
    assert any(text.startswith(f"slope {exponent:.3f}") for text in legend(ax))
    assert slope(*line(ax, "expected")) == pytest.approx(2)
    assert "diverged" in legend(ax)


def test_unresolved_points_are_hollow_upper_limits_with_no_fit(bias):
    ax = plot.against_d(bias, scheme="baoab", metric="x", h=0.25)
    limits = next(line for line in ax.lines if line.get_marker() == "v")
    np.testing.assert_equal(
        limits.get_ydata(), bias["results"].w2_hi.sel(scheme="baoab", metric="x", h=0.25).values
    )
    assert limits.get_markerfacecolor() == "white"
    assert legend(ax) == ["$h$ = 0.25", "unresolved: at most"]


def test_the_strong_error_is_named_and_has_its_own_order(bias):
    ax = plot.against_h(bias, "w2_upper", scheme="baoab")
    assert "strong error" in ax.get_ylabel()
    assert slope(*line(ax, "expected")) == pytest.approx(1)


def test_the_collapse_coincides(bias):
    ax = plot.collapse(bias)
    np.testing.assert_allclose(line(ax, "$d$ = 16"), line(ax, "$d$ = 64"), rtol=0.05)


def test_theory_is_drawn_beside_the_measurement(bias, local_error):
    results = local_error["results"].sel(scheme="ubu", metric="P", d=64)
    ax = plot.bounds(local_error, "alpha")
    for label, name in {"measured": "alpha", "exact": "alpha_exact", "Theorem 11": "alpha_theorem"}.items():
        np.testing.assert_equal(line(ax, label)[1], results[name].values)
    assert {"strong error", "Theorem 10: no bound"} <= set(legend(plot.bounds(bias)))
    np.testing.assert_allclose(
        line(plot.accuracy(local_error), "$d$ = 64")[1], results.beta / results.beta_exact
    )
    x, y = line(plot.local_slopes(local_error, d=64), "$d$ = 64")
    assert (x[1], y[1]) == pytest.approx((np.sqrt(0.1 * 0.05), slope(results.h.values, results.beta.values)))


def test_costs_count_gradients(bias, convergence):
    np.testing.assert_equal(line(plot.cost(bias), "BAOAB")[0], 1 / bias["results"].h.values)
    results = convergence["results"].sel(scheme="ubu", metric="P", d=64)
    ax = plot.steps_to_epsilon(convergence)
    np.testing.assert_equal(line(ax, "$d$ = 64"), [results.epsilon.values, results.gradients.values])
    assert "fewest not known" in legend(ax)
    curve = results.sel(h=0.5).isel(draw=slice(1, None))
    np.testing.assert_equal(
        line(plot.distance(convergence), "$h$ = 0.5"), [curve.steps.values, curve.distance.values]
    )


def test_stores_are_compared_at_a_shared_value_under_any_name(bias, hostile):
    ax = plot.compare({hostile + "$\\bad$": bias, "_coarse": ubusweep.refit(bias, h=(0.2, 1))}, scheme="ubu")
    ax.figure.draw_without_rendering()
    assert ax.get_title() == "UBU, $h$ = 0.25"
    assert sum("slope" in text for text in legend(ax)) == 2
    with pytest.raises(InputError, match="no value of h in common"):
        plot.compare({h: ubusweep.refit(bias, h=h) for h in (0.5, 0.25)})


def test_traces_follow_the_stored_states(bias):
    states = bias["trajectories/d16"].sel(scheme="ubu", h=0.5, seed=1).isel(chain=0, coord=7)
    ax = plot.traces(bias, "v", coord=7, scheme="ubu", d=16, h=0.5)
    np.testing.assert_equal(line(ax, "chain 2"), [states.time.values, states.v.values])


def test_only_traces_read_trajectories(bias_path, tmp_path):
    copy = shutil.copytree(bias_path, tmp_path / "copy.zarr")
    for name in ("x", "v", "reference", "control", "time"):
        for chunk in copy.glob(f"trajectories/*/{name}/c.*"):
            chunk.write_bytes(b"corrupt")
    tree = ubusweep.open(copy)
    assert "resolved" in tree._repr_html_()
    for name in set(plot.__all__) - {"traces", "compare", "distance", "steps_to_epsilon"}:
        assert getattr(plot, name)(tree).lines
    assert plot.compare([tree]).lines
    with pytest.raises(ValueError, match="checksum"):
        plot.traces(tree, scheme="ubu", d=16, h=0.5)


def test_a_plot_that_does_not_suit_the_study_is_refused(bias, convergence):
    for draw, message in [
        (lambda: plot.steps_to_epsilon(bias), "needs a convergence study"),
        (lambda: plot.against_h(convergence), "against d or epsilon"),
        (lambda: plot.against_d(bias, "beta"), "no quantity 'beta'"),
        (lambda: plot.against_d(bias, metric=["P", "x"]), "one metric"),
        (lambda: plot.traces(bias, coord=16, scheme="ubu", d=16, h=0.5), "below d = 16"),
    ]:
        with pytest.raises(InputError, match=message):
            draw()
