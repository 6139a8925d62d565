"""One small store of each kind, made once and without a cluster."""

from types import SimpleNamespace

import matplotlib
import pytest
from matplotlib import pyplot

import ubusweep
from ubusweep.store.cells import Cells
from ubusweep.store.root import Store
from ubusweep.study.cells import Point
from ubusweep.sweep.driver import prepare_store, run_part

matplotlib.use("agg")
GAUSSIAN = {"kind": "gaussian", "m": 1, "L": 4}


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="session")
def make_store(tmp_path_factory):
    def make(name, parts=1, target=GAUSSIAN, **tables):
        """With more than one part, only the first is run."""
        path, study = tmp_path_factory.mktemp("stores") / name, ubusweep.Study(target=target, **tables)
        prepare_store(study, path)
        assert not run_part(study, path, 0, parts)
        if parts == 1:
            ubusweep.reduce_results(path, progress=False)
        return path

    return make


@pytest.fixture(scope="session")
def bias_path(make_store):
    """Both schemes diverge at h = 8, and BAOAB's bias in x is 0, so unresolved."""
    grid = {"d": [16, 64], "h": [8, 0.5, 0.25, 0.125], "seeds": 4}
    run = {"time": 400, "chains": 2, "keep": 20}
    return make_store("bias.zarr", grid=grid, dynamics={"schemes": ["ubu", "baoab"]}, run=run)


@pytest.fixture(scope="session")
def bias(bias_path):
    return ubusweep.open(bias_path)


@pytest.fixture(scope="session")
def local_error(make_store):
    grid = {"d": [16, 64], "h": [0.1, 0.05], "seeds": 4}
    return ubusweep.open(make_store("local.zarr", grid=grid, measure={"kind": "local_error"}))


@pytest.fixture(scope="session")
def convergence(make_store):
    grid = {"d": [16, 64], "h": [1.2, 0.8, 0.5, 0.35, 0.25, 0.15], "seeds": 3}
    measure = {"kind": "convergence", "epsilon": [0.2, 0.1, 1e-4]}
    return ubusweep.open(make_store("steps.zarr", grid=grid, measure=measure))


@pytest.fixture(scope="session")
def hostile():
    return '=1+1 <script>alert(1)</script> & $x_{1}^% #~ \\input{none} "a",b'


@pytest.fixture(scope="session")
def unfinished_path(make_store, hostile):
    """Half run, with a failed cell, on a user's target that is not known to be convex."""

    def factory(d):
        return SimpleNamespace(grad=lambda x: x, m=0.0, L=1.0)

    factory.__qualname__ = hostile
    tables = {"grid": {"d": 3, "h": [1, 0.5], "seeds": 4}, "run": {"time": 200, "burn_in": 30}}
    path = make_store("<b>half&.zarr", 2, {"kind": "python", "factory": factory}, **tables)
    missing = ubusweep.table(path).query("verdict == 'missing'").h.iloc[0]
    Cells(Store.open(path), 3, writable=True).fail(Point("ubu", 3, missing), 0, f"ValueError: {hostile}")
    return path
