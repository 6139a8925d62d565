"""A store whose writer stops at any file, runs out of disk, or is not alone."""

import errno
import fcntl
import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import ubusweep
from faults.helpers import calls, run_here, undisturbed, users_study
from running import data, digests, study
from slurm_fixture import wait_for
from ubusweep import InputError, WorkError
from ubusweep.store.cells import Cells, wanted_cells
from ubusweep.store.checkpoints import Checkpoint
from ubusweep.store.lock import locked
from ubusweep.store.root import Store
from ubusweep.study.cells import Point
from ubusweep.study.loading import load_study
from ubusweep.sweep.driver import prepare_store, run_part
from ubusweep.sweep.job import Job
from ubusweep.sweep.tiles import tiles_of

FIRST = study([2], [0.5], 2, time=20, keep="all")
LARGER = study([2, 3], [0.25, 0.5], 3, dynamics={"schemes": ["ubu", "baoab"]}, time=20, keep="all")


def snapshots(store, folder, work, monkeypatch):
    """Copies of the store as it is before renames in `work`, which is as a kill would leave it."""
    copies, alone, numbers = [], threading.Lock(), count(1)

    def copying(rename):
        def renamed(source, target):
            with alone:
                central = Path(target) in (store / "zarr.json", store / "results")
                if central or (".work" not in Path(target).parts and next(numbers) % 23 == 0):
                    copies.append(folder / str(len(copies)))
                    with suppress(shutil.Error):  # another thread's partial file
                        shutil.copytree(store, copies[-1])
                return rename(source, target)

        return renamed

    with monkeypatch.context() as patch:
        for name in ("replace", "rename"):
            patch.setattr(Path, name, copying(getattr(Path, name)))
        work()
    return copies


@pytest.mark.parametrize("stage", ["creation", "extension", "results"])
def test_a_store_caught_between_writes_reads_and_resumes(client, store, tmp_path, monkeypatch, stage):
    asked = FIRST if stage == "creation" else LARGER
    if stage != "creation":
        run_here(FIRST, store)
    if stage == "results":
        prepare_store(asked, store)
        run_part(asked, store, 0, 1)
    work = (
        (lambda: ubusweep.reduce_results(store))
        if stage == "results"
        else lambda: prepare_store(asked, store)
    )
    copies = snapshots(store, tmp_path, work, monkeypatch)
    run_here(asked, store)
    assert len(copies) > 2
    for copy in copies[-4:]:
        if Store.find(copy):
            before, done = digests(copy), ubusweep.status(copy).done
            tree = ubusweep.open(copy).load()
            assert tree["results"].n_seeds.sel(metric="P").sum() == done
            assert digests(copy) == before
        ubusweep.run(asked, copy, client)
        assert digests(copy, "cells", "trajectories", "results") == digests(
            store, "cells", "trajectories", "results"
        )
        assert not list(copy.rglob("*.partial"))
        assert not ubusweep.verify(copy).damaged


def test_chunks_are_what_zarr_writes_also_after_the_grid_has_grown(store):
    run_here(study([2100], [0.5], 1, time=4, keep="all"), store)
    grown = study([2100], [0.25, 0.5, 9.0], 1, dynamics={"schemes": ["ubu", "ee"]}, time=4, keep="all")
    run_here(grown, store)
    assert not ubusweep.verify(store).damaged
    cells, ours = Cells(Store.open(store), 2100, writable=True), data(store)
    for name in ("x", "reference", "control", "statistics"):
        array, address = cells.array(name), cells.address(Point("ee", 2100, 0.25), 0)
        values = array[address]
        assert np.isfinite(values[..., -1]).any()
        for file in cells.folder(name).glob("c.{}.{}.{}.*".format(*address)):
            file.unlink()
        array[address] = values
    assert data(store) == ours


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = "mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk
    if sys.platform != "linux" or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small file system needs root on Linux")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk):
    with pytest.raises(OSError, match="No space"):
        (disk / "ballast").write_bytes(bytes(2**23))


def test_a_full_disk_is_named_and_the_store_resumes(client, small_disk, tmp_path):
    asked, store = users_study(tmp_path / "study"), small_disk / "out.zarr"
    (slow := asked.with_name("slow")).touch()
    filler = threading.Thread(
        target=lambda: (wait_for(lambda: calls(asked)), fill(small_disk), slow.unlink())
    )
    filler.start()
    with pytest.raises(WorkError, match=r"^cannot write to .*out.zarr: No space left on device.*run again"):
        ubusweep.run(asked, store, workers=1)
    filler.join()
    assert ubusweep.status(store).failed == 0
    with pytest.raises(InputError, match=r"B free: .*make room"):
        ubusweep.run(asked, store, client)

    (small_disk / "ballast").unlink()
    prepare_store(load_study(asked), store)
    run_part(load_study(asked), store, 0, 1)
    fill(small_disk)
    with pytest.raises(WorkError, match="No space left on device"):
        ubusweep.reduce_results(store)
    (small_disk / "ballast").unlink()
    ubusweep.run(asked, store, client)
    assert data(store) == undisturbed(asked, tmp_path)


def test_a_dead_drivers_lock_and_key_do_not_stay(store):
    prepare_store(FIRST, store)
    hold = "import sys, pathlib\nfrom ubusweep.store.lock import locked\n"
    hold += "with locked(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold, store], **pipes) as holder:
        holder.stdout.readline()
        for attempt in (lambda: prepare_store(FIRST, store), lambda: run_part(FIRST, store, 0, 1)):
            with pytest.raises(InputError, match="another run is using"):
                attempt()
        holder.kill()
    (key := store / ".work/run-dead/key.pem").parent.mkdir()
    key.touch()
    prepare_store(FIRST, store)
    assert not key.parent.exists()


def test_array_tasks_admit_each_other_and_no_driver(store):
    prepare_store(FIRST, store)
    with locked(store, shared=True):
        assert run_part(FIRST, store, 0, 1) == []
        for attempt in (lambda: ubusweep.run(FIRST, store), lambda: ubusweep.verify(store, repair=True)):
            with pytest.raises(InputError, match="another run is using"):
                attempt()


def test_a_file_system_without_locks_is_refused(store, monkeypatch):
    def absent(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", absent)
    with pytest.raises(InputError, match="needs a file system with flock"):
        prepare_store(FIRST, store)


def test_a_later_array_shares_out_only_what_is_missing(store):
    asked = study([2], [0.2, 0.3, 0.4, 0.5], 1, time=20)
    prepare_store(asked, store)
    run_part(asked, store, 0, 2)
    assert prepare_store(asked, store) == 2
    for part in (0, 1):
        run_part(asked, store, part, 2)
        assert ubusweep.status(store).missing == 1 - part


def test_a_data_file_edited_during_a_run_finishes_no_cell(store, tmp_path):
    (file := tmp_path / "data.csv").write_text("a,label\n1,x\n2,x\n3,y\n5,y\n")
    asked = study([4], [0.5], 2, {"kind": "multinomial", "data": str(file)})
    prepare_store(asked, store)
    job = Job(Store.open(store), asked)
    tiles = list(tiles_of(job.store, asked, wanted_cells(job.store)))
    file.write_text("a,label\n1,x\n7,x\n3,y\n50,y\n")
    job.run(tiles)
    counts = ubusweep.status(store)
    assert (counts.done, counts.failed) == (0, 2)
    assert all("holds another study: [target] data" in text for text in counts.failures.values())


@pytest.mark.parametrize("fault", ["truncated", "foreign", "stale"])
def test_a_bad_checkpoint_changes_no_bit(store, tmp_path, monkeypatch, fault):
    asked = study([2], [0.5], 2)
    prepare_store(asked, store)
    job = Job(Store.open(store), asked, checkpoint_interval=0)
    (tile,) = tiles_of(job.store, asked, wanted_cells(job.store))
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "discard", lambda self: None)  # as if killed just before
        job.run([tile])
    file = Checkpoint(job.store, tile).path
    if fault == "stale":
        for chunk in store.glob("trajectories/d2/x/c.*"):
            chunk.unlink()
        assert ubusweep.verify(store, repair=True).repaired
    else:
        for seed in tile.seeds:
            job.cells(2).forget(tile.point, seed)
        if fault == "truncated":
            file.write_bytes(file.read_bytes()[:-100])
        else:
            np.savez(file, place=[0, 5, 0])
    run_here(asked, store)
    assert data(store) == undisturbed(asked, tmp_path)
