import pickle
import shutil
import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import fsspec
import pytest
import xarray as xr

import ubusweep
from faults.helpers import run_here
from running import digests, study
from ubusweep import opening
from ubusweep.sweep.driver import prepare_store


def test_the_tree_is_lazy_and_summarised(bias):
    assert isinstance(bias, xr.DataTree)
    assert bias["trajectories/d16"].x.chunks
    exponent = bias["fits"].exponent_h.sel(scheme="ubu", metric="P", quantity="w2").item()
    for text in (repr(bias), str(bias), bias._repr_html_()):
        for part in ("gaussian target", "8 diverged", "6 unresolved", f"{exponent:.3f} [", "strong error"):
            assert part in text
        assert "unfinished" not in text


def test_it_behaves_as_any_tree_and_a_part_of_it_shows_no_stale_fit(bias):
    part = bias.sel(h=[0.25])
    assert part["results"].sizes["h"] == 1
    assert "[95%]" not in repr(part) + part._repr_html_() + repr(bias["results"])
    assert pickle.loads(pickle.dumps(bias))["results"].identical(bias["results"])


def test_opening_and_showing_imports_no_numba(bias_path):
    code = "import sys, ubusweep; repr(ubusweep.open(sys.argv[1])); sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, bias_path], check=True)


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(params=["file", "memory", "zip", "http"])
def url(request, bias_path, tmp_path):
    if request.param == "file":
        yield bias_path.as_uri()
    elif request.param == "memory":
        fsspec.filesystem("memory").put(str(bias_path), "/copy.zarr", recursive=True)
        yield "memory://copy.zarr"
        fsspec.filesystem("memory").rm("/copy.zarr", recursive=True)
    elif request.param == "zip":
        yield "zip://::" + shutil.make_archive(tmp_path / "copy", "zip", bias_path)
    else:
        handler = partial(QuietHandler, directory=bias_path.parent)
        with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
            Thread(target=server.serve_forever, args=[0.01]).start()
            yield f"http://127.0.0.1:{server.server_port}/{bias_path.name}"
            server.shutdown()


def test_a_url_gives_the_same_results_and_states(url, bias):
    tree, point = ubusweep.open(url), {"scheme": "ubu", "d": 16, "h": 0.5}
    assert tree["results"].identical(bias["results"])
    assert ubusweep.draws(tree, **point).identical(ubusweep.draws(bias, **point))


def test_an_unfinished_read_only_store_is_reduced_without_a_write(unfinished_path, hostile, tmp_path):
    copy = shutil.copytree(unfinished_path, tmp_path / "copy.zarr")
    entries = [copy, *copy.rglob("*")]
    for entry in entries:
        entry.chmod(0o555)
    before = digests(copy), [entry.stat().st_mtime_ns for entry in entries]  # modes do not stop root
    trees = ubusweep.open(copy), ubusweep.open(copy.as_uri())
    assert (digests(copy), [entry.stat().st_mtime_ns for entry in entries]) == before
    for tree in trees:
        assert sorted(tree["results"].n_seeds.sel(metric="P").values.ravel()) == [0, 4]
        assert all(part in repr(tree) for part in ("unfinished", "not guaranteed", hostile))
        assert "<script>alert" not in tree._repr_html_()


def test_a_remote_store_with_no_results_says_so(unfinished_path, tmp_path):
    tree = ubusweep.open("zip://::" + shutil.make_archive(tmp_path / "copy", "zip", unfinished_path))
    assert "no results yet" in repr(tree)
    with pytest.raises(ubusweep.InputError, match="no results yet"):
        ubusweep.table(tree)


def test_results_stay_those_that_were_opened(local_error, tmp_path):
    copy = shutil.copytree(local_error.encoding["source"], tmp_path / "copy.zarr")
    tree = ubusweep.open(copy)
    shutil.rmtree(copy / "results")
    assert tree["results"].identical(local_error["results"])


def interrupt_once(monkeypatch, name, interruption):
    """Just before `opening` next calls that function."""

    def interrupted(*arguments):
        monkeypatch.undo()
        interruption()
        return getattr(opening, name)(*arguments)

    monkeypatch.setattr(opening, name, interrupted)


@pytest.mark.parametrize("moment", ["with_results", "read_tree"])
@pytest.mark.parametrize("grown", [{"d": [4, 9, 16]}, {"seeds": 5}], ids=str)
@pytest.mark.parametrize("finished", [True, False])
def test_a_whole_run_inside_the_call_gives_its_results(tmp_path, monkeypatch, moment, grown, finished):
    (run_here if finished else prepare_store)(study(), tmp_path)
    interrupt_once(monkeypatch, moment, lambda: run_here(study(**grown), tmp_path))
    tree, later = ubusweep.open(tmp_path), ubusweep.open(tmp_path)
    assert later.attrs["study"] == study(**grown).describe()
    assert all(tree[group].identical(later[group]) for group in ("results", "fits", "slopes"))


def test_results_that_a_run_takes_away_and_puts_back_are_read_again(tmp_path, monkeypatch):
    run_here(study(), tmp_path)
    whole = ubusweep.open(tmp_path)

    def read_in_the_gap(location):
        monkeypatch.undo()
        next(tmp_path.glob("results/w2/c.*")).unlink()
        groups = opening.read_groups(location)
        ubusweep.reduce_results(tmp_path, progress=False)
        return groups

    monkeypatch.setattr(opening, "read_groups", read_in_the_gap)
    assert ubusweep.open(tmp_path)["results"].identical(whole["results"])


def test_damage_is_raised_and_not_tried_again(tmp_path):
    run_here(study(), tmp_path)
    next(tmp_path.glob("results/w2/c.*")).write_bytes(b"damaged")
    with pytest.raises(ubusweep.WorkError, match="verify --repair"):
        ubusweep.open(tmp_path)


@pytest.mark.parametrize("location", ["memory://nothing.zarr", "nothing.zarr"])
def test_no_store_is_bad_input(location):
    with pytest.raises(ubusweep.InputError, match="nothing"):
        ubusweep.open(location)
