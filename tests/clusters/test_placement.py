import subprocess
import sys

import psutil
import pytest

from slurm_fixture import ROOT, write_profile
from ubusweep.errors import InputError
from ubusweep.sweep.clusters import Placement
from ubusweep.sweep.clusters.machine import usable_cores, usable_memory


def test_checking_a_placement_does_not_import_dask(tmp_path):
    code = f"""
import sys
from ubusweep.sweep.clusters import Placement
for placement in Placement(), Placement(cluster={str(write_profile(tmp_path))!r}):
    assert placement.slots and placement.memory_per_worker
assert not {{"dask", "distributed", "dask_jobqueue"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 0}, "at least 1, not 0"),
        ({"workers": 1.5}, "whole number"),
        ({"workers": True}, "whole number"),
        ({"workers": 2, "mpi": True}, "workers and mpi each say where to run"),
        ({"cluster": "a", "scheduler_file": "b"}, "cluster and scheduler_file"),
        ({"cluster": "absent.toml"}, "cannot read the cluster profile absent.toml"),
        ({"cluster": ROOT / "LICENSE"}, "not a TOML file"),
        ({"scheduler_file": "absent.json"}, "cannot read the scheduler file absent.json"),
        ({"scheduler_file": ROOT / "LICENSE"}, "not a Dask scheduler file"),
        ({"client": "somewhere"}, "must be a distributed.Client, not a str"),
        ({"mpi": True, "dashboard": True}, "cannot go with mpi"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Placement(**options)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"partiton": "x"}, "unknown key 'partiton'; did you mean 'partition'"),
        ({"account": "FILL_IN"}, "account still says FILL_IN"),
        ({"cores": None}, "cores is required"),
        ({"jobs": 0}, "jobs must be greater than or equal to 1"),
        ({"memory": 16}, "with a unit"),
        ({"memory": "lots"}, "memory"),
        ({"walltime": "30:00"}, "HH:MM:SS"),
        ({"walltime": "00:00:00"}, "above zero"),
        ({"partition": "debug\ntouch pwned"}, "one line"),
        ({"directives": ["--qos=a\ntouch pwned"]}, "one line"),
        ({"account": 'a"b'}, "quotes"),
        ({"interface": "lo"}, "either interface or host"),
        ({"interface": "absent0", "host": None}, "no interface 'absent0'"),
        ({"parallel_environment": "smp"}, "only for SGE"),
        ({"system": "sge", "cores": 2, "parallel_environment": None}, "needs a parallel_environment"),
    ],
)
def test_bad_profiles_get_one_line_that_names_the_file(tmp_path, keys, message):
    with pytest.raises(InputError, match=rf"^\S*profile.toml: .*{message}.*$"):
        Placement(cluster=write_profile(tmp_path, **keys))


@pytest.mark.parametrize("system", ["slurm", "pbs", "sge", "lsf"])
def test_shipped_profiles_need_only_partition_and_account(tmp_path, system):
    shipped = ROOT / "cluster" / f"{system}.toml"
    with pytest.raises(InputError, match="partition still says FILL_IN"):
        Placement(cluster=shipped)
    filled = tmp_path / "filled.toml"
    filled.write_text(shipped.read_text().replace("FILL_IN", "mine") + 'host = "127.0.0.1"\n')
    placement = Placement(cluster=filled)
    assert (placement.slots, placement.memory_per_worker) == (32, 2 * 10**9)


def test_walltime_may_count_days(tmp_path):
    profile = Placement(cluster=write_profile(tmp_path, walltime="2-01:02:03")).profile
    assert profile.walltime == 2 * 86400 + 3723


def test_local_memory_is_shared_out():
    assert 0 < Placement(workers=1000).memory_per_worker <= psutil.virtual_memory().total / 1000


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        (
            "0::/job/step",
            {"job/memory.max": "5000", "job/step/memory.max": "max", "job/cpu.max": "50000 100000"},
        ),
        (
            "4:memory:/job/step\n2:cpu,cpuacct:/job",
            {
                "memory/job/memory.limit_in_bytes": "5000",
                "memory/job/step/memory.limit_in_bytes": "9223372036854771712",
                "cpu,cpuacct/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "cpu,cpuacct/job/cpu.cfs_quota_us": "100000",
                "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
            },
        ),
    ],
)
def test_limits_of_an_enclosing_control_group_count(tmp_path, membership, limits):
    files = {"proc/self/cgroup": membership} | {f"sys/fs/cgroup/{name}": v for name, v in limits.items()}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert (usable_cores(tmp_path), usable_memory(tmp_path)) == (1, 5000)
