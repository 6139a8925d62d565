import shutil

import numpy as np
import pytest
import xarray as xr

import ubusweep
from models import dense_gaussian, python_target
from running import data, digests, study
from ubusweep import InputError, WorkError


def test_results_are_rebuilt_from_the_store_alone(client, store):
    ubusweep.run(study(target=python_target(dense_gaussian)), store, client)
    whole = data(store)
    for group in ("results", "fits"):
        shutil.rmtree(store / group)
    ubusweep.reduce_results(store)
    assert data(store) == whole


@pytest.mark.parametrize(
    ("target", "d"),
    [
        ({"kind": "gaussian"}, 2100),
        ({"kind": "product", "shift": 1}, 40),
        ({"kind": "ridge"}, 12),
        (python_target(dense_gaussian), 12),
    ],
    ids=["gaussian", "product", "ridge", "python"],
)
def test_all_trajectories_give_the_values_found_in_flight(client, store, target, d):
    asked = study([d], [0.5], 3, target, {"schemes": ["ubu", "obabo", "ee"]}, keep="all", time=200, chains=2)
    stored = ubusweep.run(asked, store, client)["results"].to_dataset().load()
    before = digests(store)
    given = asked if target["kind"] == "python" else None
    again = ubusweep.reduce_results(store, client, from_trajectories=True, study=given)[
        "results"
    ].to_dataset()
    assert (stored.verdict.sel(scheme="ubu") == "resolved").all()
    assert again.verdict.equals(stored.verdict)
    numbers = ["w2", "w2_se", "w2_lo", "w2_hi", "w2_upper"]
    xr.testing.assert_allclose(again[numbers], stored[numbers], rtol=1e-6)
    assert digests(store) == before


def test_thinned_trajectories_give_their_own_estimate(client, store):
    stored = ubusweep.run(study([300], [0.5], 8, keep=40), store, client)["results"]
    again = ubusweep.reduce_results(store, client, from_trajectories=True)["results"]
    np.testing.assert_allclose(again.w2, stored.w2_exact, rtol=0.03)
    assert (again.w2 != stored.w2).all()
    next(store.glob("trajectories/d300/reference/c.*")).unlink()
    with pytest.raises(WorkError, match="verify --repair"):
        ubusweep.reduce_results(store, client, from_trajectories=True)


def test_a_study_that_would_be_ignored_is_refused(store):
    with pytest.raises(InputError, match="only for from_trajectories"):
        ubusweep.reduce_results(store, study=study())


def test_a_users_target_is_never_loaded_from_the_store(client, store):
    ubusweep.run(study(target=python_target("models:dense_gaussian")), store, client)
    with pytest.raises(InputError, match="only from a study file"):
        ubusweep.reduce_results(store, from_trajectories=True)
    with pytest.raises(InputError, match="holds another study"):
        ubusweep.reduce_results(store, from_trajectories=True, study=study())
