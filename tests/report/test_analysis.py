import numpy as np
import pytest
import xarray as xr

import ubusweep
from ubusweep import InputError


def test_a_refit_of_everything_gives_the_stored_fits(bias, local_error, convergence):
    for tree in (bias, local_error, convergence):
        again = ubusweep.refit(tree, h=(None, None))
        xr.testing.assert_equal(again["fits"].to_dataset(), tree["fits"].to_dataset())


@pytest.mark.parametrize("steps", [(0.1, 0.25), (0.25, 0.1), slice(None, 0.3), [0.25, 0.125]])
def test_a_refit_is_the_slope_through_the_chosen_points(bias, steps):
    part = ubusweep.refit(bias, scheme="UBU", metric="x", d=64, h=steps)
    small, large = bias["results"].w2.sel(scheme="ubu", metric="x", d=64, h=[0.125, 0.25]).values
    assert part["fits"].exponent_h.sel(quantity="w2").item() == pytest.approx(np.log2(large / small))
    assert bias["results"].sizes["h"] == 4


def test_fewer_steps_change_the_fewest_gradients(convergence):
    best = convergence["results"].sel(scheme="ubu", metric="P", d=16, epsilon=0.1)
    others = [h for h in convergence["results"].h.values if h != best.best_h]
    part = ubusweep.refit(convergence, metric="P", d=16, epsilon=0.1, h=others)["results"]
    assert part.gradients_upper.item() > best.gradients_upper.item()


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ({"h": 0.3}, "no h = 0.3; the store has 0.125, 0.25"),
        ({"d": (100, 200)}, "no d lies in"),
        ({"d": (16, 32, 64)}, "a range of d is"),
        ({"d": 16.5}, "no d = 16.5"),
        ({"schemes": "ubu"}, "did you mean 'scheme'"),
        ({"epsilon": 0.1}, "no axis 'epsilon'"),
        ({"what": "fit"}, "did you mean 'fits'"),
    ],
)
def test_a_bad_selection_is_named(bias, ranges, message):
    with pytest.raises(InputError, match=message):
        ubusweep.table(bias, **ranges)


def test_only_a_whole_tree_is_taken(bias):
    for source in (bias["results"], bias["results"].w2, bias.sel(metric="P")):
        with pytest.raises(InputError):
            ubusweep.table(source)


def test_tables_hold_the_stored_values_under_their_labels(bias, convergence):
    rows = ubusweep.table(bias)
    assert len(rows) == bias["results"].w2.size
    for row in rows.itertuples():
        stored = bias["results"].sel(scheme=row.scheme, metric=row.metric, d=row.d, h=row.h)
        np.testing.assert_equal([row.w2, row.verdict], [stored.w2.item(), stored.verdict.item()])
    assert len(ubusweep.table(convergence, "curves")) == convergence["results"].steps.count()


def test_compare_names_each_store(bias, bias_path, local_error):
    both = ubusweep.compare({"all": bias_path, "small": ubusweep.refit(bias, h=(0, 0.25))}, scheme="ubu")
    assert both.query("quantity == 'w2' and metric == 'P'")[["store", "points_h"]].values.tolist() == [
        ["all", 6],
        ["small", 4],
    ]
    assert set(ubusweep.compare([bias], "results").store) == {"bias.zarr"}
    for sources, message in [([bias, bias], "one name"), ([bias, local_error], "one kind"), (bias, "a list")]:
        with pytest.raises(InputError, match=message):
            ubusweep.compare(sources)


def test_the_recommended_step_is_the_largest_that_is_truly_within_the_bias(bias):
    exact = bias["results"].w2_exact.sel(metric="P")
    for limit in (0.003, 0.012, 0.05, 100):
        found = ubusweep.recommend_step(bias, limit)
        np.testing.assert_equal(
            found.h.values, exact.h.where(exact <= limit).max("h").transpose("scheme", "d").values.ravel()
        )


def test_an_unresolved_bias_with_a_low_limit_is_recommended(bias):
    found = ubusweep.recommend_step(bias, 1.0, metric="x", scheme="baoab", d=16)
    assert found.h.item() == 0.5
    assert np.isnan(found.w2.item())


def test_draws_keep_each_seed_and_chain_apart(bias):
    point = {"scheme": "baoab", "h": 0.25}
    chains, stored = ubusweep.draws(bias, d=16, **point), bias["trajectories/d16"].sel(point)
    assert chains.x.chunks
    assert chains.seed.values.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    np.testing.assert_equal(chains.v.isel(chain=5).values, stored.v.sel(seed=2).isel(chain=1).values)


def test_arviz_finds_the_targets_spread(bias):
    import arviz

    data = ubusweep.to_arviz(bias, scheme="ubu", d=16, h=0.25, coords=[0, 15])
    summary = arviz.summary(data, var_names="x", round_to="none")
    assert summary.index.tolist() == ["x[0]", "x[15]"]
    assert (abs(summary.sd - [1, 0.5]) < 4 * summary.mcse_sd).all()


def test_draws_refuse_what_is_not_a_finished_chain(bias, local_error, convergence, unfinished_path):
    missing = ubusweep.table(unfinished_path).query("verdict == 'missing'").h.iloc[0]
    for source, point, message in [
        (bias, {"scheme": "ubu", "d": 16}, "choose one h"),
        (bias, {"scheme": "ubu", "d": 16, "h": 8}, "diverged"),
        (unfinished_path, {"h": missing}, "missing"),
        (local_error, {"d": 16, "h": 0.1}, "not a local_error study"),
        (convergence, {"d": 16, "h": 0.5}, "keeps no states"),
    ]:
        with pytest.raises(InputError, match=message):
            ubusweep.draws(source, **point)
