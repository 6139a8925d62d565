"""One job's workers. Their parent imports everything once, forks them, and replaces those that die."""

import asyncio
import gc
import logging
import multiprocessing
import os
import signal
import socket
import sys
import time
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any
from uuid import uuid4

import dask
from distributed import Security
from distributed.comm import get_address_host_port

from ubusweep.sweep.clusters import settings
from ubusweep.sweep.clusters.keeper import ATTEMPTS, worker_name
from ubusweep.sweep.clusters.run_folder import RunFolder
from ubusweep.sweep.clusters.worker import CONNECT_SECONDS, CellWorker

# Forking is safe on Linux, since the parent starts no threads.
PROCESSES: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")


class WorkerProcess:
    def __init__(self, folder: RunFolder, job: str, host: str, failed_starts: int = 0) -> None:
        self.failed_starts = failed_starts
        self.joined = PROCESSES.RawValue("b", False)
        name = worker_name(job, uuid4().hex[:8])
        self.process = PROCESSES.Process(target=_work, args=(folder, name, host, self.joined))
        self.process.start()


def run_node(path: Path, job: str, count: int, parent: int | None) -> None:
    """Keep `count` workers until the scheduler, or the local driver `parent`, has gone."""
    folder = RunFolder(path)
    gc.freeze()  # keeps the imported modules' pages shared between the workers
    while not folder.address.exists():
        _leave_if_orphaned(folder, parent)
        time.sleep(0.01)
    if parent is None:
        print(f"{socket.gethostname()}: connecting to {folder.address.read_text()}", flush=True)
    host = _reach_scheduler(folder)
    workers: list[WorkerProcess] = []
    try:
        workers.extend(WorkerProcess(folder, job, host) for _ in range(count))
        while True:
            wait([worker.process.sentinel for worker in workers], timeout=0.1)
            _leave_if_orphaned(folder, parent)
            for index, worker in enumerate(workers):
                if not worker.process.is_alive():
                    workers[index] = _replace(worker, folder, job)
    finally:
        for worker in workers:
            worker.process.kill()
        if parent is not None:
            time.sleep(0.1)  # a dying driver loses its sockets just before its children
            _leave_if_orphaned(folder, parent)


def _replace(dead: WorkerProcess, folder: RunFolder, job: str) -> WorkerProcess:
    if status := dead.process.exitcode:
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        print(f"worker process {dead.process.pid} died: {cause}", flush=True)
    failed_starts = 0 if dead.joined.value else dead.failed_starts + 1
    if failed_starts == ATTEMPTS:
        sys.exit(f"a worker failed to start {ATTEMPTS} times in a row")
    return WorkerProcess(folder, job, _reach_scheduler(folder), failed_starts)


def _leave_if_orphaned(folder: RunFolder, parent: int | None) -> None:
    if parent is not None and os.getppid() != parent:
        folder.clear()
        os.killpg(0, signal.SIGKILL)  # a local job is a process group of its own


def _reach_scheduler(folder: RunFolder) -> str:
    """This node's address on the way to the scheduler. Exits if the scheduler does not answer."""
    try:
        address = folder.address.read_text()
        with dask.config.set(folder.tls):
            context = Security().get_connection_args("worker")["ssl_context"]
        plain = socket.create_connection(get_address_host_port(address), timeout=CONNECT_SECONDS)
        with context.wrap_socket(plain) as connection:
            return connection.getsockname()[0]
    except OSError as error:
        sys.exit(f"cannot reach the scheduler: {error}")


def _work(folder: RunFolder, name: str, host: str, joined: Any) -> None:
    async def serve() -> None:
        address, scratch = folder.address.read_text(), str(folder.scratch(name))
        worker = await CellWorker(address, name=name, host=host, local_directory=scratch)
        joined.value = True
        await worker.finished()

    logging.getLogger("distributed").setLevel(logging.WARNING)
    dask.config.set(folder.tls | settings.LONG_TASKS | settings.NO_HTTP_ROUTES)
    asyncio.run(serve())
