"""Workers that die, and drivers that are stopped."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from distributed import Client, LocalCluster

import ubusweep
from clusters.helpers import wait_until_gone
from faults.helpers import background, calls, undisturbed, users_study
from models import python_target
from running import command, data, study
from slurm_fixture import ROOT, wait_for
from ubusweep import InputError, WorkError
from ubusweep.kernels.compiling import _cache_folder, processor
from ubusweep.reduce import complete_seeds
from ubusweep.store.cells import cell_states, wanted_cells
from ubusweep.store.root import Store
from ubusweep.study.loading import load_study
from ubusweep.sweep import footprint, graph
from ubusweep.sweep.clusters.running import RunningPool
from ubusweep.sweep.driver import prepare_store, run_part
from ubusweep.sweep.job import Job
from ubusweep.sweep.tiles import tiles_of


def test_kills_at_random_moments_change_no_bit(tmp_path):
    line = [sys.executable, ROOT / "benchmarks/kills.py", "--share=0.06"]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert "| all | 6 |" in done.stdout


def test_only_the_cell_that_crashes_its_worker_fails(client, store, tmp_path):
    asked = users_study(tmp_path / "study", d=(2, 3, 4))
    (crash := asked.with_name("crash-4")).touch()  # the longest, behind which the others wait
    with pytest.raises(WorkError, match=r"8 cells failed.*d = 4.*kept dying"):
        ubusweep.run(asked, store, client)
    assert ubusweep.status(store).done == 16
    crash.unlink()
    ubusweep.run(asked, store, client)
    assert data(store) == undisturbed(asked, tmp_path)


def test_an_array_task_outlives_a_crash(store, tmp_path):
    asked = users_study(tmp_path / "study")
    asked.with_name("crash-3").touch()
    prepare_store(load_study(asked), store)
    assert [tile.point.d for tile in run_part(load_study(asked), store, 0, 1, isolated=True)] == [3]
    counts = ubusweep.status(store)
    assert (counts.done, counts.failed) == (8, 8)


def test_cells_that_progress_between_deaths_finish(client, store, tmp_path):
    deaths, driver = tmp_path / "deaths", os.getpid()

    def build(d):
        def grad(x):
            model.calls += len(x) >= 8
            if os.getpid() != driver and model.calls > 1500 and len(deaths.read_text()) < 9:
                deaths.write_text(deaths.read_text() + ".")
                os._exit(1)
            return 1.0 * x

        return (model := SimpleNamespace(m=1, L=1, grad=grad, calls=0))

    deaths.touch()
    asked = study([2, 3], [0.5], 8, python_target(build), time=5, burn_in=4000)
    prepare_store(asked, store)
    job = Job(Store.open(store), asked, checkpoint_interval=0)
    tiles = tiles_of(job.store, asked, wanted_cells(job.store))
    graph.Graph(RunningPool(client, 2), job, progress=False).run(tiles)
    assert len(deaths.read_text()) == 9  # more than twice what Dask allows
    ubusweep.reduce_results(store)
    assert data(store) == undisturbed(asked, tmp_path)


def test_a_result_that_dies_with_its_worker_is_made_again(client, store, monkeypatch):
    ubusweep.run(study(), store, client)
    job, fetched, lost = Job(Store.open(store)), graph._fetched, []

    def after_a_death(future):
        if not lost:
            (pid,) = client.run(os.getpid).values()
            os.kill(pid, signal.SIGKILL)
            lost.append(wait_for(lambda: future.status != "finished"))
        return fetched(future)

    monkeypatch.setattr(graph, "_fetched", after_a_death)
    points = complete_seeds(job.store, cell_states(job.store))
    rows = graph.Graph(RunningPool(client, 4), job, progress=False).reduce(points)
    assert lost
    assert {point: rows[point]["w2_upper"] for point in rows} == {
        point: row["w2_upper"] for point, row in job.reduce(points).items()
    }


def test_a_target_too_large_for_the_driver_is_checked_on_the_cluster(client, store, monkeypatch):
    monkeypatch.setattr(footprint, "usable_memory", lambda: 1000)
    asked = study([16], [0.5], target={"kind": "ridge"}, time=20)
    with pytest.raises(InputError, match="this machine has 1 kB"):
        ubusweep.run(asked, store, workers=1)
    ubusweep.run(asked, store, client)
    assert ubusweep.status(store).done == 4


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_a_driver_keeps_others_out_and_stops_in_one_line(store, tmp_path, number):
    asked = users_study(tmp_path / "study", [2], burn_in=10**6)
    with background("run", asked, "--store", store, "--workers", 1) as driver:
        wait_for(lambda: calls(asked))
        with pytest.raises(InputError, match="another run is using"):
            ubusweep.run(asked, store)
        family = psutil.Process(driver.pid).children(recursive=True)
        driver.send_signal(number)
        *progress, last = driver.communicate(timeout=60)[1].splitlines()
    assert last == f"ubusweep: stopped by {number.name}. The same command resumes."
    assert all(line.startswith("running") for line in progress)
    assert driver.returncode == 128 + number
    wait_until_gone(family)
    assert not list(store.rglob("*.pem"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_a_driver_without_workers_stops_in_one_line(store, tmp_path, number):
    asked = tmp_path / "study.toml"
    asked.write_text('target.kind = "ridge"\ngrid = {d = 8, h = 0.5}\nrun.burn_in = 1e10\n')
    with background("run", asked, "--store", store, "--workers", 1) as driver:
        wait_for(lambda: list(store.glob("provenance/*/zarr.json")))
        assert not psutil.Process(driver.pid).children()
        driver.send_signal(number)
        last = driver.communicate(timeout=120)[1].splitlines()[-1]
    assert last == f"ubusweep: stopped by {number.name}. The same command resumes."
    assert (driver.returncode, ubusweep.status(store).missing) == (128 + number, 8)


def test_a_users_cluster_is_left_idle_by_a_stopped_driver_and_serves_the_next(store, tmp_path):
    with (
        LocalCluster(
            n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as own,
        Client(own) as client,
    ):
        (file := tmp_path / "scheduler.json").write_text(json.dumps({"address": own.scheduler_address}))
        endless = users_study(tmp_path / "endless", [2], burn_in=10**8)
        with background("run", endless, "--store", tmp_path / "endless.zarr", "--scheduler-file", file):
            wait_for(lambda: calls(endless))
        wait_for(lambda: not any(client.run(lambda dask_worker: len(dask_worker.active_threads)).values()))
        asked = users_study(tmp_path / "study", seeds=24)
        assert command("run", asked, "--store", store, "--scheduler-file", file).returncode == 0
    assert data(store) == undisturbed(asked, tmp_path)


def test_an_interrupt_stops_the_tasks_on_a_users_client(client, store, tmp_path, monkeypatch):
    asked = users_study(tmp_path / "study", burn_in=10**8)

    def interrupt(pool):
        if calls(asked):
            raise KeyboardInterrupt

    monkeypatch.setattr(RunningPool, "check", interrupt)
    with pytest.raises(KeyboardInterrupt):
        ubusweep.run(asked, store, client)
    assert client.submit(abs, -1, pure=False).result(60) == 1  # the only thread is free again
    assert ubusweep.status(store).missing == 16


def test_cells_record_their_processor_and_two_kinds_share_no_code(store, tmp_path):
    file, cache = tmp_path / "study.toml", tmp_path / "cache"
    file.write_text('target.kind = "gaussian"\ngrid = {d = 2, h = [0.5, 0.4], seeds = 1}\nrun.refine = 0\n')
    prepare_store(load_study(file), store)
    run_part(load_study(file), store, 0, 2)
    cache.mkdir()
    (cache / Path(_cache_folder()).name).symlink_to(_cache_folder())
    other = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(cache)}
    done = command("work", file, "--store", store, "--part", 1, "--parts", 2, env=os.environ | other)
    assert done.returncode == 0, done.stderr
    assert list(cache.glob("generic-*/*/*.nbc"))  # compiled anew, beside the first kind's code
    tree = ubusweep.reduce_results(store)
    numbers = [int(number) for number in Job(Store.open(store)).cells(2).array("statistics")[0, :, 0, 1]]
    assert [tree[f"provenance/{n}"].attrs["processor"] for n in numbers] == [processor(), "generic"]
