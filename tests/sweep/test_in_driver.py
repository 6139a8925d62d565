"""Sweeps that the driver carries out itself, with no Dask."""

import signal
import subprocess
import sys

import pytest
import xarray as xr

import ubusweep
from running import data, study
from ubusweep import WorkError
from ubusweep.measurements.bias_statistics import BiasStatistics
from ubusweep.simulate import Simulation
from ubusweep.store.checkpoints import Checkpoint
from ubusweep.sweep.clusters import Placement
from ubusweep.sweep.clusters import placement as placements
from ubusweep.sweep.driver import reduce_trajectories
from ubusweep.sweep.executors import Workload, needs_workers
from ubusweep.sweep.signals import Terminated, deferring_stops, unwinding_on_termination


@pytest.mark.parametrize(
    ("cores", "workers", "workload", "expected"),
    [
        (8, 1, Workload(100), False),
        (1, None, Workload(100), False),
        (8, 8, Workload(1), False),
        (8, None, Workload(100, seconds=0.1), False),
        (8, None, Workload(100, seconds=60), True),
        (8, 2, Workload(100, seconds=0.1), True),
        (1, 1, Workload(1, runs_user_code=True, seconds=0.1), True),
    ],
)
def test_workers_start_only_where_they_help(monkeypatch, cores, workers, workload, expected):
    monkeypatch.setattr(placements, "usable_cores", lambda: cores)
    assert needs_workers(Placement(workers), workload) == expected


def test_a_given_cluster_is_used_for_any_work(client):
    assert needs_workers(Placement(client=client), Workload(1, seconds=0.1))


def test_one_core_loads_neither_a_scheduler_nor_scikit_learn(tmp_path):
    code = (
        "import sys, ubusweep\n"
        "tables = {'grid': {'d': 10, 'h': [0.5, 0.4]}, 'run': {'time': 2, 'burn_in': 1}}\n"
        "ubusweep.run(ubusweep.Study(target={'kind': 'multinomial'}, **tables), 'out.zarr', workers=1)\n"
        "print(ubusweep.status('out.zarr').done, {'distributed', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "16 set()\n"


@pytest.mark.parametrize("target", ["gaussian", "network"])
def test_rounds_and_replays_have_the_bits_of_a_cluster(client, store, tmp_path, monkeypatch, target):
    monkeypatch.setattr(placements, "usable_cores", lambda: 1)
    asked = study([4, 8], [0.5], 8, {"kind": target}, precision=0.001, max_seeds=16)
    assert ubusweep.run(asked, store)["results"].n_seeds.max() == 16
    ubusweep.run(asked, tmp_path / "cluster", client)
    assert data(store) == data(tmp_path / "cluster")
    here, there = (
        ubusweep.reduce_results(store, where, from_trajectories=True)["results"].to_dataset()
        for where in (None, client)
    )
    xr.testing.assert_identical(here, there)


def test_a_cell_that_raises_is_recorded_and_the_rest_go_on(store, monkeypatch):
    results = Simulation.results
    monkeypatch.setattr(
        Simulation, "results", lambda self: 1 / 0 if self.coupling.h == 0.5 else results(self)
    )
    with pytest.raises(WorkError, match=r"8 cells failed.*ZeroDivisionError"):
        ubusweep.run(study(), store, workers=1)
    assert ubusweep.status(store).done == 8


@pytest.mark.parametrize("signals", [1, 2])
def test_a_stopped_run_fails_no_cell_and_resumes_from_its_checkpoint(store, tmp_path, monkeypatch, signals):
    asked, save = study([4], [0.5]), Checkpoint.save

    def save_and_stop(self, arrays):
        save(self, arrays)
        try:
            for _ in range(signals):
                signal.raise_signal(signal.SIGTERM)
        except Terminated as stop:
            raise SystemError from stop  # as Numba does with an exception raised under it

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "due", True)
        patch.setattr(Checkpoint, "save", save_and_stop)
        with pytest.raises(Terminated):
            ubusweep.run(asked, store, workers=1)
    assert ubusweep.status(store).missing == 4
    assert list(store.glob(".work/checkpoints/*.npz"))
    for path in (store, tmp_path / "undisturbed"):
        ubusweep.run(asked, path, workers=1)
    assert data(store) == data(tmp_path / "undisturbed")


def test_a_replay_stops_within_a_cell(store, monkeypatch):
    ubusweep.run(study(), store, workers=1)
    batches = []
    monkeypatch.setattr(BiasStatistics, "add", lambda *_: batches.append(signal.raise_signal(signal.SIGTERM)))
    with pytest.raises(Terminated):
        reduce_trajectories(store, None, Placement(workers=1), progress=False)
    assert len(batches) == 1


def test_a_signal_whose_handler_raises_nothing_stops_nothing():
    heard = []
    with unwinding_on_termination():  # restores the handler
        signal.signal(signal.SIGTERM, lambda number, frame: heard.append(number))
        with deferring_stops() as stopped:
            signal.raise_signal(signal.SIGTERM)
            assert (heard, stopped()) == ([signal.SIGTERM], False)
