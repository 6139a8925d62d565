import json
import shutil
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from clusters.helpers import busy_driver, busy_workers, wait_until_gone

MPIRUN = shutil.which("mpirun", path=Path(sys.executable).parent)
pytestmark = pytest.mark.skipif(
    not (MPIRUN and find_spec("dask_mpi")), reason="dask-mpi and the mpich wheel are not installed"
)

DRIVER = """
import json, os, signal, sys
from pathlib import Path
from ubusweep.sweep.clusters import Placement, connect, join_mpi
join_mpi()
import dask, psutil
from clusters.helpers import assert_admits_only, listening, result, wait_until_gone

placement = Placement(mpi=True)
with connect(placement, 9, Path("work")) as pool:
    client = pool.client
    pids = client.run(os.getpid) | {client.scheduler.address: client.run_on_scheduler(os.getpid)}
    workers = [psutil.Process(pid) for pid in client.run(os.getpid).values()]
    ranks = [psutil.Process(), *map(psutil.Process, pids.values()), *(each.parent() for each in workers)]
    addresses = {address.removeprefix("tls://") for address in pids}
    inherited_from_mpirun = listening([psutil.Process().parent()])
    assert listening(ranks) - inherited_from_mpirun == addresses, listening(ranks)
    for address in addresses:
        assert address.startswith("127.0.0.1:")
        assert_admits_only((client.security.tls_client_cert, client.security.tls_client_key), address, Path())
    for worker in workers:
        worker.kill()
    wait_until_gone(workers)
    threads = result(pool, os.getenv, "OMP_NUM_THREADS")
    print(json.dumps([placement.slots, placement.memory_per_worker > 0, threads]))
"""


@pytest.fixture(autouse=True)
def mpi_through_shared_memory(monkeypatch):
    monkeypatch.setenv("UCX_TLS", "self,sm")


def mpirun(ranks, code, folder):
    code = f"import sys; sys.path.append({str(Path(__file__).parents[1])!r})\n{code}"
    command = [MPIRUN, "-n", str(ranks), sys.executable, "-c", code]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


def test_one_rank_drives_a_private_cluster_whose_dead_workers_are_replaced(tmp_path):
    done = mpirun(4, DRIVER, tmp_path)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [2, True, "1"]


def test_a_driver_that_exits_early_ends_the_other_ranks_with_its_status(tmp_path):
    done = mpirun(3, "from ubusweep.sweep.clusters import join_mpi; join_mpi(); sys.exit(2)", tmp_path)
    assert (done.returncode, done.stderr) == (2, "")


def test_too_few_ranks_are_refused(tmp_path):
    done = mpirun(1, "from ubusweep.sweep.clusters import join_mpi; join_mpi()", tmp_path)
    assert "InputError: MPI needs at least 3 ranks" in done.stderr


def test_several_nodes_named_by_loopback_need_an_interface(tmp_path, monkeypatch):
    code = """
import os, socket
socket.gethostname = lambda: f"127.0.0.{1 + int(os.environ['PMI_RANK'])}"
from ubusweep.sweep.clusters import join_mpi
print(join_mpi().workers)
"""
    assert "InputError: set UBUSWEEP_INTERFACE" in mpirun(3, code, tmp_path).stderr
    monkeypatch.setenv("UBUSWEEP_INTERFACE", "lo")
    assert mpirun(3, code, tmp_path).stdout == "1\n"


def test_ctrl_c_ends_busy_ranks(tmp_path):
    with busy_driver(tmp_path, [MPIRUN, "-n", "4"], mpi=True) as launcher:
        workers = busy_workers(tmp_path)
        launcher.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in launcher.communicate(timeout=60)[0]
    wait_until_gone(workers)
