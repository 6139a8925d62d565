"""The shipped sbatch files, on a real Slurm."""

import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from clusters.helpers import HOSTILE
from faults.helpers import calls, undisturbed, users_study
from running import data
from slurm_fixture import ROOT, wait_for

BIN = Path(sys.executable).parent


@pytest.fixture
def submit(slurm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{BIN}:{os.environ['PATH']}")

    def submit(name, *arguments, options=(), partition="debug"):
        text = (ROOT / "cluster" / f"{name}.sbatch").read_text()
        script = tmp_path / f"my {name}.sbatch"
        script.write_text(text.replace("FILL_IN", partition, 1).replace("FILL_IN", "physics"))
        return slurm.call("sbatch", "--parsable", *options, script, *arguments).strip()

    yield submit
    assert not list(tmp_path.rglob("pwned"))


def logs(folder):
    return "".join(log.read_text() for log in sorted(folder.glob("ubusweep-*.log")))


def ended(slurm, folder, state):
    lines = slurm.call("squeue", "--noheader", f"--states={state}", "--format=%j %Z").splitlines()
    return sorted(line.split()[0] for line in lines if line.endswith(str(folder)))


def test_cells_longer_than_the_wall_time_finish_under_a_driver_job_and_in_an_array(
    slurm, submit, tmp_path, monkeypatch
):
    """Both at once, since Slurm's shortest wall time is a minute."""
    studies = [users_study(tmp_path / f"{way} {HOSTILE}", [2], burn_in=1500) for way in ("driver", "array")]
    for study in studies:
        (study.parent / "slow").touch()
    profile = slurm.profile(walltime="00:01:00")
    submit("driver", studies[0], studies[0].with_name("out.zarr"), profile)
    monkeypatch.setenv("SBATCH_TIMELIMIT", "1")
    submit("array", studies[1], studies[1].with_name("out.zarr"))
    wait_for(lambda: len(ended(slurm, tmp_path, "TIMEOUT")) == 2 or not slurm.jobs(), seconds=200)
    for study in studies:
        (study.parent / "slow").unlink()
    slurm.wait_until_empty()
    assert ended(slurm, tmp_path, "TIMEOUT") == ["ubusweep", "ubusweep-array"], logs(tmp_path)
    assert not ended(slurm, tmp_path, "FAILED"), logs(tmp_path)

    calm = users_study(tmp_path / "calm", [2], burn_in=1500)
    expected = undisturbed(calm, tmp_path)
    for study in studies:
        assert data(study.with_name("out.zarr")) == expected
        before, after = calls(study)
        assert after < sum(calls(calm)) - before / 2  # it went on from a checkpoint
        assert not list(study.parent.rglob("*.npz"))


def test_an_array_keeps_within_the_sites_largest(slurm, submit, tmp_path, monkeypatch):
    monkeypatch.setenv("UBUSWEEP_TASKS", "5000")
    study = tmp_path / "study.toml"
    study.write_text('target.kind = "gaussian"\ngrid = {d = 2, h = 0.5, seeds = 10000}\nrun.chains = 256\n')
    first = submit("array", study, "out.zarr", partition="paused", options=["--partition=debug"])
    wait_for(lambda: first not in slurm.jobs())
    queued = slurm.call("squeue", "--noheader", "--sort=i", "--format=%K %E").splitlines()
    assert queued == ["0-1000 (null)", f"N/A afterany:{int(first) + 1}_*(unfulfilled)"], logs(tmp_path)


@pytest.mark.skipif(
    not (shutil.which("mpirun", path=BIN) and find_spec("dask_mpi")),
    reason="dask-mpi and the mpich wheel are not installed",
)
def test_one_mpi_allocation(slurm, submit, tmp_path, monkeypatch):
    monkeypatch.setenv("UCX_TLS", "self,sm")
    study = users_study(tmp_path / HOSTILE)
    submit("mpi", study, study.with_name("out.zarr"), options=["--ntasks=3"])
    slurm.wait_until_empty()
    assert ended(slurm, tmp_path, "COMPLETED") == ["ubusweep-mpi"], logs(tmp_path)
    assert data(study.with_name("out.zarr")) == undisturbed(study, tmp_path)


def test_a_cancelled_worker_is_replaced_and_a_cancelled_driver_leaves_no_jobs(slurm, submit, tmp_path, store):
    study = users_study(tmp_path / "study", [2], burn_in=1500)
    (study.parent / "slow").touch()
    driver = submit("driver", study, store, slurm.profile())
    wait_for(lambda: calls(study))
    slurm.call("scancel", *set(slurm.jobs()) - {driver})
    wait_for(lambda: len(calls(study)) == 2)
    slurm.call("scancel", driver)
    slurm.wait_until_empty()
    assert logs(tmp_path).endswith("ubusweep: stopped by SIGTERM. The same command resumes.\n")
    assert not list(store.rglob("*.pem"))
