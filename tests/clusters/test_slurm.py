import os
import signal

import pytest

from clusters.helpers import (
    HOSTILE,
    assert_private,
    busy_driver,
    busy_workers,
    checked,
    result,
    wait_until_gone,
)
from slurm_fixture import wait_for
from ubusweep.errors import WorkError
from ubusweep.sweep.clusters import Placement, connect


def test_jobs_fit_the_tasks_are_private_and_keep_names_as_text(slurm, tmp_path, monkeypatch):
    home = tmp_path / HOSTILE
    home.mkdir()
    monkeypatch.chdir(home)
    account = "a b; $(touch pwned) #c"
    profile = slurm.profile(jobs=5, cores=2, memory="2GiB", account=account, setup=["export GREETING=hello"])
    with connect(Placement(cluster=profile), 3, home / "work") as pool:
        checked(pool, lambda: len(pool.client.nthreads()) == 3)
        assert pool.slots == 3
        asked = slurm.call("squeue", "--noheader", "--sort=i", "--format=%C|%m|%l|%a").splitlines()
        assert asked == [f"2|2G|1:00:00|{account}", f"1|1G|1:00:00|{account}"]
        assert result(pool, os.getcwd) == str(home)
        assert result(pool, os.getenv, "GREETING") == "hello"
        assert_private(pool, home / "work", tmp_path)
    slurm.wait_until_empty()
    assert not list(tmp_path.rglob("pwned"))
    assert {path.suffix for path in home.glob("work/*/*")} == {".log"}


def test_a_cancelled_job_is_replaced(slurm, tmp_path):
    with connect(Placement(cluster=slurm.profile()), 1, tmp_path) as pool:
        first = result(pool, os.getenv, "SLURM_JOB_ID")
        slurm.call("scancel", first)
        checked(pool, lambda: set(slurm.jobs("running")) - {first})
        assert slurm.jobs("running") == [result(pool, os.getenv, "SLURM_JOB_ID")]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"partition": "absent"}, "sbatch: error: invalid partition specified: absent"),
        ({"memory": "9TB"}, "Memory specification can not be satisfied"),
        ({"partition": "short"}, r"cannot start \(Partition(TimeLimit|Config)\)"),  # Slurm gives either
        ({"python": "/absent/python"}, r"(?s)ended \(FAILED\).*/absent/python: No such file"),
        ({"setup": ["echo loading", "sleep 600"], "connect_timeout": 0.5}, "(?s)with no worker.*loading"),
    ],
    ids=["partition", "memory", "walltime", "crash", "silence"],
)
def test_jobs_that_give_no_workers_end_in_the_cause(slurm, tmp_path, keys, message):
    placement = Placement(cluster=slurm.profile(**keys))
    with pytest.raises(WorkError, match=message), connect(placement, 1, tmp_path) as pool:
        checked(pool, lambda: False)
    slurm.wait_until_empty()
    assert not list(tmp_path.rglob("*.pem"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_running_jobs_go_with_the_driver(slurm, tmp_path, number):
    with busy_driver(tmp_path, cluster=slurm.profile(cores=2)) as driver:
        workers = busy_workers(tmp_path)
        os.killpg(driver.pid, number)
        assert driver.communicate(timeout=60)[1] == ""
    wait_until_gone(workers)
    slurm.wait_until_empty()


def test_queued_jobs_wait_and_are_cancelled_whatever_the_users_filters(slurm, tmp_path):
    profile = slurm.profile(jobs=2, partition="paused", connect_timeout=0.01, poll_interval=0.01)
    filters = ["env", "SQUEUE_PARTITION=debug", "SCANCEL_PARTITION=debug"]
    with busy_driver(tmp_path, filters, cluster=profile) as driver:
        wait_for(lambda: len(slurm.jobs("pending")) == 2)
        driver.terminate()
        assert driver.communicate(timeout=60) == ("Terminated\n", "")
    assert not slurm.jobs()
