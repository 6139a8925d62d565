import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest
from distributed import get_worker
from threadpoolctl import threadpool_info

from clusters.helpers import (
    HOSTILE,
    assert_private,
    busy_driver,
    busy_workers,
    checked,
    listening,
    result,
    wait_until_gone,
)
from slurm_fixture import wait_for
from ubusweep.errors import WorkError
from ubusweep.sweep.clusters import Placement, connect

UNGUARDED = """
import os, sys
from pathlib import Path
from ubusweep.sweep.clusters import Placement, connect
print("started")
sys.path.append(os.path.abspath("library"))
import model
with connect(Placement(workers=1), 1, Path("work")) as pool:
    answer, folder = pool.client.submit(lambda: (model.answer(), os.getcwd())).result()
print(answer, folder == os.getcwd())
"""


def test_workers_are_single_threaded_private_and_no_more_than_the_tasks(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    work, handler = tmp_path / HOSTILE, signal.getsignal(signal.SIGTERM)
    with connect(Placement(workers=5), 2, work, preload=["scipy.linalg"]) as pool:
        assert pool.slots == 2
        assert list(pool.client.nthreads().values()) == [1, 1]
        assert {library["num_threads"] for library in result(pool, threadpool_info)} == {1}
        assert result(pool, lambda: "scipy.linalg" in sys.modules)
        assert not result(pool, lambda: get_worker().memory_manager.memory_limit)
        assert pool.client.cluster.scheduler.worker_ttl is None
        assert pool.dashboard is None
        assert_private(pool, work, tmp_path)
        workers = [psutil.Process(pid) for pid in pool.client.run(os.getpid).values()]
    wait_until_gone(workers)
    assert not listening([psutil.Process()])
    assert {path.suffix for path in work.glob("*/*")} <= {".log"}
    assert signal.getsignal(signal.SIGTERM) == handler


@pytest.mark.parametrize("arguments", [["script.py"], ["-c", UNGUARDED], ["-"]], ids=["file", "-c", "stdin"])
def test_a_script_needs_no_main_guard_and_leaves_nothing(tmp_path, arguments):
    (tmp_path / "script.py").write_text(UNGUARDED)
    (tmp_path / "library").mkdir()
    (tmp_path / "library/model.py").write_text("def answer(): return 42")
    command = [sys.executable, *arguments]
    done = subprocess.run(command, input=UNGUARDED, cwd=tmp_path, capture_output=True, text=True, timeout=90)
    assert (done.stdout, done.stderr, done.returncode) == ("started\n42 True\n", "", 0)
    assert not list((tmp_path / "work").iterdir())


def test_dead_workers_and_their_dead_parent_are_replaced(tmp_path):
    with connect(Placement(workers=1), 1, tmp_path) as pool:
        for victim in (os.getpid, os.getppid):
            worker = psutil.Process(result(pool, os.getpid))
            os.kill(result(pool, victim), signal.SIGKILL)
            wait_until_gone([worker])
            assert result(pool, os.getpid) != worker.pid


def test_workers_that_cannot_start_end_in_their_own_message(tmp_path):
    with (
        pytest.raises(WorkError, match=r"(?s)3 attempts.*No module named 'absent_module'"),
        connect(Placement(workers=1), 1, tmp_path, preload=["absent_module"]) as pool,
    ):
        checked(pool, lambda: pool.client)
    assert sorted(path.name for path in tmp_path.glob("*/*")) == ["job-1.log", "job-2.log", "job-3.log"]


def test_an_unusable_work_folder_is_named(tmp_path):
    (tmp_path / "file").touch()
    with (
        pytest.raises(WorkError, match="cannot make a folder in"),
        connect(Placement(), 1, tmp_path / "file"),
    ):
        pass


def test_a_thread_other_than_the_main_one_can_connect(tmp_path):
    def drive():
        with connect(Placement(workers=1), 1, tmp_path) as pool:
            return result(pool, abs, -3)

    with ThreadPoolExecutor() as threads:
        assert threads.submit(drive).result() == 3


@pytest.mark.parametrize(
    ("number", "caught"),
    [(signal.SIGINT, "KeyboardInterrupt\n"), (signal.SIGTERM, "Terminated\n"), (signal.SIGKILL, "")],
)
def test_busy_workers_and_keys_go_with_the_driver(tmp_path, number, caught):
    with busy_driver(tmp_path, workers=2) as driver:
        workers = busy_workers(tmp_path)
        os.killpg(driver.pid, number)
        assert driver.communicate(timeout=60) == (caught, "")
    wait_until_gone(workers)
    wait_for(lambda: not list(tmp_path.rglob("*.pem")))


def test_the_dashboard_is_served_on_loopback_when_asked_for(tmp_path):
    pytest.importorskip("bokeh")
    with connect(Placement(workers=1, dashboard=True), 1, tmp_path) as pool:
        url = urlsplit(pool.dashboard)
        assert listening([psutil.Process()]) == {url.netloc, urlsplit(pool.client.scheduler.address).netloc}
        assert url.hostname == "127.0.0.1"
        page = HTTPConnection(url.netloc, timeout=60)
        page.request("GET", url.path)
        assert b"Dask" in page.getresponse().read()
        page.close()
