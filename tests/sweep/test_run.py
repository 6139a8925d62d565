import json
import warnings
from annotationlib import Format, get_annotations
from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np
import pytest
import xarray as xr

import ubusweep
from models import dense_gaussian, model, python_target
from running import data, digests, study
from ubusweep import InputError, WorkError
from ubusweep.store.lock import locked
from ubusweep.store.provenance import register_environment
from ubusweep.sweep.driver import prepare_store, run_part


def test_the_gaussian_study_meets_its_targets(client, store):
    tree = ubusweep.run(study([48, 192, 768], [0.6, 0.3, 0.15], 8), store, client)
    results, fits = tree["results"], tree["fits"].to_dataset().sel(quantity="w2")
    assert results.w2.dims == ("scheme", "metric", "d", "h")
    assert (results.verdict == "resolved").all()
    assert (results.n_seeds == 8).all()
    np.testing.assert_allclose(results.w2, results.w2_exact, rtol=0.02)
    np.testing.assert_allclose(fits.exponent_d, 0.5, atol=0.02)
    np.testing.assert_allclose(fits.exponent_h, 2, atol=0.05)
    slopes = tree["slopes"].slope_h.isel(h=[1, 2])
    np.testing.assert_allclose(slopes.sel(quantity="w2"), slopes.sel(quantity="w2_exact"), atol=0.02)


@pytest.mark.parametrize(
    "target", [{"kind": "product", "shift": 1}, python_target(dense_gaussian)], ids=["product", "python"]
)
def test_any_number_of_workers_gives_the_same_bits(tmp_path, target):
    asked = study(seeds=9, target=target, dynamics={"schemes": ["ubu", "baoab"]}, time=150, keep=5)
    for workers in (1, 4, 8):
        tree = ubusweep.run(asked, tmp_path / str(workers), workers=workers)
    assert data(tmp_path / "1") == data(tmp_path / "4") == data(tmp_path / "8")
    x = tree["trajectories/d4"].x.values
    assert len(np.unique(x)) == x.size


def test_a_store_grows_without_touching_its_cells(client, store, tmp_path):
    ubusweep.run(study([4], [0.5, 0.125], 4), store, client)
    chunks = [file for name in ("statistics", "x", "reference") for file in store.glob(f"*/d4/{name}/c.*")]
    stamps = [file.stat().st_mtime_ns for file in chunks]
    larger = study([2, 4], [0.5, 0.25, 0.125], 9, dynamics={"schemes": ["ubu", "ee"]})
    grown, fresh = (ubusweep.run(larger, path, client) for path in (store, tmp_path / "fresh"))
    assert len(stamps) == 24
    assert [file.stat().st_mtime_ns for file in chunks] == stamps
    for group in ("results", "fits", "trajectories/d2", "trajectories/d4"):
        xr.testing.assert_identical(grown[group].to_dataset(), fresh[group].to_dataset())
    assert grown["trajectories/d4"].to_dataset().sel(h=slice(0.2, 0.6)).h.values.tolist() == [0.25, 0.5]


def test_running_again_does_only_what_is_missing(client, store):
    ubusweep.run(study(), store, client)
    whole, stamps = data(store), {file: file.stat().st_mtime_ns for file in store.rglob("c.*")}
    ubusweep.run(study(), store, client)
    assert {file: file.stat().st_mtime_ns for file in stamps} == stamps
    (store / "cells/d4/statistics/c.0.1.2.0").unlink()
    assert ubusweep.status(store).missing == 1
    ubusweep.run(study(), store, client)
    assert data(store) == whole
    assert [file.name for file in store.glob("*/*/x/c.*") if file.stat().st_mtime_ns != stamps[file]] == [
        "c.0.1.2.0.0.0"
    ]


def test_plain_xarray_opens_every_group_without_a_warning(client, store):
    ubusweep.run(study(dynamics={"schemes": ["ubu", "obabo"]}, chains=2, keep=7), store, client)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        tree = xr.open_datatree(store, engine="zarr").load()
        states = xr.open_zarr(store, group="trajectories/d9")
    assert dict(states.x.sizes) == {"scheme": 2, "h": 2, "seed": 4, "chain": 2, "draw": 7, "coord": 9}
    assert states.time.notnull().all()
    assert np.isfinite(states.control.sel(scheme="obabo")).all()
    assert tree.attrs["ubusweep_format"] == 1
    assert tree.attrs["study"]["target"]["L"] == 10
    (environment,) = tree["provenance"].children
    assert (tree["cells/d4"].statistics[..., 1] == int(environment)).all()
    assert tree["provenance"][environment].attrs["numpy"] == np.__version__
    for description in store.rglob("zarr.json"):
        codecs = json.loads(description.read_text()).get("codecs", [{"name": "crc32c"}])
        assert codecs[-1]["name"] == "crc32c"


@pytest.mark.parametrize("name", ["run #2", "why?", "two\nlines", "a\tb;c|d::e%20f"])
def test_a_path_is_never_read_as_a_url(client, tmp_path, name):
    plain, odd = tmp_path / "plain", tmp_path / name / "out.zarr"
    for store in plain, odd:
        ubusweep.run(study([4], keep="all"), str(store), client)
        ubusweep.reduce_results(str(store), client, from_trajectories=True)
    assert {path.name for path in tmp_path.iterdir()} == {"plain", name}
    assert data(odd) == data(plain)
    for group in "results", "trajectories/d4":
        xr.testing.assert_equal(*(ubusweep.open(str(store))[group].dataset for store in (plain, odd)))


def test_a_model_may_be_annotated_with_names_that_are_never_imported(client, store):
    if TYPE_CHECKING:
        from numpy.typing import NDArray

    @dataclass
    class Model:
        scale: NDArray
        m: float = 2
        L: float = 2

        def grad(self, x: NDArray) -> NDArray:
            return self.scale * x

    def build(d: NDArray):
        return Model(np.full(d, 2.0))

    tree = ubusweep.run(study([4], [0.5], target={"kind": "python", "factory": build}), store, client)
    assert (tree["results"].n_seeds == 4).all()
    assert get_annotations(build, format=Format.STRING) == {"d": "NDArray"}


def test_another_writers_partial_file_does_not_stop_provenance(tmp_path):
    whole = tmp_path / "provenance" / str(register_environment(tmp_path, "generic")) / "zarr.json"
    partial = whole.rename(whole.with_name("zarr.0123.partial"))
    register_environment(tmp_path, "generic")
    assert whole.read_bytes() == partial.read_bytes()


def test_a_cell_that_never_ran_is_not_numbers(client, store):
    ubusweep.run(study([4], [0.5]), store, client)
    tree = ubusweep.run(study([9], [0.25]), store, client)
    results = tree["results"].to_dataset().sel(scheme="ubu", metric="P")
    assert results.verdict.values.tolist() == [["missing", "resolved"], ["resolved", "missing"]]
    assert results.w2.isnull().sum() == 2
    assert tree["trajectories/d4"].x.sel(h=0.25).isnull().all()
    assert tree["fits"].exponent_d.sel(quantity="w2").isnull().all()


def test_an_unstable_step_is_a_result(client, store):
    tree = ubusweep.run(study([64], [2.001, 0.4, 0.2, 0.1], 8, dynamics={"schemes": "baoab"}), store, client)
    assert tree["results"].verdict.sel(metric="P").values.ravel().tolist() == ["resolved"] * 3 + ["diverged"]
    assert tree["fits"].exponent_h.sel(metric="P", quantity="w2") == pytest.approx(2, abs=0.05)
    status = ubusweep.status(store)
    assert (status.done, status.diverged, status.missing, status.failed) == (24, 8, 0, 0)


def test_no_references_sample_and_nothing_kept_stores_no_states(client, store, tmp_path):
    tree = ubusweep.run(study(refine=0), store, client)
    assert tree["results"].w2.isnull().all()
    assert tree["results"].w2_exact.notnull().all()
    assert float((tree["trajectories/d9"].v ** 2).mean()) == pytest.approx(0.1, rel=0.1)
    bare, kept = (ubusweep.run(study(keep=keep), tmp_path / str(keep), client) for keep in (0, 100))
    assert bare["trajectories/d9"].x.size == 0
    xr.testing.assert_identical(bare["results"].to_dataset(), kept["results"].to_dataset())


def test_a_cell_that_raises_is_recorded_and_retried(client, store, tmp_path):
    broken = tmp_path / "broken"

    def build(d):
        def grad(x):
            if d == 4 and len(x) == 24 and broken.exists():  # all levels of a tile
                raise KeyError("no such row")
            return 1.0 * x

        return SimpleNamespace(m=1, L=1, grad=grad)

    broken.touch()
    with pytest.raises(WorkError, match=r"8 cells failed.*no such row"):
        ubusweep.run(study(target=python_target(build)), store, client)
    status = ubusweep.status(store)
    assert (status.done, status.failed) == (8, 8)
    assert all("in grad" in traceback for traceback in status.failures.values())
    assert ubusweep.open(store)["results"].n_seeds.sum() == 16
    broken.unlink()
    ubusweep.run(study(target=python_target(build)), store, client)
    assert ubusweep.status(store).done == 16


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"target": {"kind": "gaussian", "L": 11}}, r"\[target\] L is 10.0 there and 11.0 here"),
        ({"target": {"kind": "product"}}, "kind is 'gaussian' there and 'product' here"),
        ({"dynamics": {"gamma": 1}}, "gamma is 2.0 there and 1.0 here"),
        ({"time": 9}, "time is the default there and 9.0 here"),
    ],
)
def test_another_study_is_refused_and_the_store_unchanged(store, changes, message):
    prepare_store(study(), store)
    before = digests(store)
    with pytest.raises(InputError, match=message):
        ubusweep.run(study(**changes), store)
    assert digests(store) == before


def test_an_edited_model_is_refused(store, tmp_path):
    file, scale = tmp_path / "model.py", tmp_path / "scale.txt"
    file.write_text(
        "import numpy, types\n"
        f"def build(d):\n    k = numpy.loadtxt({str(scale)!r})\n"
        "    return types.SimpleNamespace(m=1, L=3, grad=lambda x: k * x)\n"
    )
    scale.write_text("2")
    prepare_store(study(target=python_target(f"{file}:build")), store)
    scale.write_text("2.000001")
    for d in ([4], [5]):
        with pytest.raises(InputError, match="gradient at a test point"):
            ubusweep.run(study(d, target=python_target(f"{file}:build")), store)
    file.write_text(file.read_text().replace("k * x", "x"))
    with pytest.raises(InputError, match="content of the target's file"):
        ubusweep.run(study(target=python_target(f"{file}:build")), store)


@pytest.mark.parametrize("d", [1, 64])
def test_a_model_that_changed_only_near_its_mode_is_refused(store, d):
    def bent(width):
        return study([d], target=model(L=10, grad=lambda x: x - 30 + np.clip((x - 30) / width, -1, 1)))

    prepare_store(bent(1.0), store)
    prepare_store(bent(1.0), store)
    with pytest.raises(InputError, match="gradient at a test point"):
        prepare_store(bent(0.9), store)


def test_an_edited_module_is_refused(store, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (file := tmp_path / "edited_module.py").write_text("from models import dense_gaussian as build\n")
    prepare_store(study(target=python_target("edited_module:build")), store)
    file.write_text(file.read_text() + "SCALE = 2\n")
    with pytest.raises(InputError, match="content of the target's file"):
        prepare_store(study(target=python_target("edited_module:build")), store)


def unseeded(d):
    scale = np.random.default_rng().uniform(1, 2)
    return SimpleNamespace(m=1, L=2, grad=lambda x: scale * x)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"target": python_target(unseeded)}, "seed its random numbers"),
        ({"target": model(grad=lambda x: x[:, 0])}, "grad gave shape"),
        ({"d": [10**8], "chains": 1000}, "of memory"),
        ({"d": [10**6], "h": [0.001], "seeds": 1000, "keep": "all"}, "free: lower"),
    ],
)
def test_what_cannot_work_is_refused_before_a_store_is_made(store, asked, message):
    with pytest.raises(InputError, match=message):
        ubusweep.run(study(**asked), store)
    assert not store.exists()


def test_what_is_not_a_store_is_left_alone(tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    xr.Dataset({"a": 1}).to_zarr(tmp_path / "other.zarr", consolidated=False)
    before = digests(tmp_path)
    for path in (tmp_path, tmp_path / "thesis.tex", tmp_path / "other.zarr"):
        with pytest.raises(InputError, match="is not a ubusweep store"):
            ubusweep.run(study(), path)
    assert digests(tmp_path) == before


def test_a_store_in_use_refuses_a_driver_and_is_read_without_writing(store):
    prepare_store(study(), store)
    assert run_part(study(), store, 0, 2) == []
    with locked(store):
        before = digests(store)
        with pytest.raises(InputError, match="another run is using"):
            ubusweep.run(study(), store)
        for tree in (ubusweep.open(store), ubusweep.reduce_results(store)):
            assert tree["results"].n_seeds.sel(metric="P").sum() == ubusweep.status(store).done == 8
        assert digests(store) == before


def test_parts_add_up_to_a_run(client, store, tmp_path):
    asked = study([3, 300], seeds=10)
    prepare_store(asked, store)
    for part in (2, 0, 1):
        run_part(asked, store, part, 3)
    ubusweep.reduce_results(store)
    ubusweep.run(asked, tmp_path / "driven", client)
    assert data(store) == data(tmp_path / "driven")


def test_precision_adds_seeds_only_where_they_are_needed(client, store, tmp_path):
    asked = study([1, 16, 2000], [0.5], 8, precision=0.01, max_seeds=100, keep=0)
    results = ubusweep.run(asked, store, client)["results"].to_dataset().squeeze(["scheme", "h"])
    at_1, at_16, at_2000 = results.n_seeds.sel(metric="P").values
    assert (at_1, at_2000) == (100, 8)
    assert 8 < at_16 < 100
    assert (1.96 * results.w2_se / results.w2).sel(d=[16, 2000]).max() < 0.01

    whole = data(store)
    for seed in (12, 50):
        (store / f"cells/d1/statistics/c.0.0.{seed}.0").unlink()
    ubusweep.run(asked, store, client)
    assert data(store) == whole
