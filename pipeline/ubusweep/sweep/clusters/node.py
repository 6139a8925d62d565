"""The workers of one job or MPI rank. Their parent has imported everything; it forks and replaces them."""

import gc
import multiprocessing
import signal
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import wait
from typing import Any
from uuid import uuid4

from ubusweep.sweep.clusters.keeper import ATTEMPTS, worker_name
from ubusweep.sweep.clusters.worker import Contact, work

# Forking is safe on Linux, since the parent starts no threads.
PROCESSES: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
RECHECK_SECONDS = 2.0


class WorkerProcess:
    def __init__(self, contact: Contact, job: str, host: str, failed_starts: int = 0) -> None:
        self.failed_starts = failed_starts
        self.joined = PROCESSES.RawValue("b", False)
        name = worker_name(job, uuid4().hex[:8])
        self.process = PROCESSES.Process(target=work, args=(contact, name, host, self.joined))
        self.process.start()


def keep_workers(contact: Contact, job: str, count: int, watch: Callable[[], None] = lambda: None) -> None:
    """Keep `count` workers until the scheduler has gone, and call `watch` ten times a second."""
    try:
        host = contact.reach()
    except OSError as error:
        sys.exit(f"cannot reach the scheduler at {contact.address}: {error}")
    gc.freeze()  # keeps the imported modules' pages shared between the workers
    workers: list[WorkerProcess] = []
    try:
        for _ in range(count):
            workers.append(WorkerProcess(contact, job, host))
        checked = time.monotonic()
        while True:
            wait([worker.process.sentinel for worker in workers], timeout=0.1)
            watch()
            dead = [index for index, worker in enumerate(workers) if not worker.process.is_alive()]
            # A worker that has not joined yet would go on calling a scheduler that has gone.
            joining = not all(worker.joined.value for worker in workers)
            if dead or (joining and time.monotonic() - checked > RECHECK_SECONDS):
                if not _answers(contact):
                    return
                checked = time.monotonic()
            for index in dead:
                workers[index] = WorkerProcess(contact, job, host, _failed_starts(workers[index]))
    finally:
        for worker in workers:
            worker.process.kill()


def _answers(contact: Contact) -> bool:
    try:
        contact.reach()
    except OSError:
        return False
    return True


def _failed_starts(dead: WorkerProcess) -> int:
    """Report a death, and count it if the worker had never joined."""
    if status := dead.process.exitcode:
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        print(f"worker process {dead.process.pid} died: {cause}", file=sys.stderr)
    failed_starts = 0 if dead.joined.value else dead.failed_starts + 1
    if failed_starts == ATTEMPTS:
        sys.exit(f"a worker failed to start {ATTEMPTS} times in a row")
    return failed_starts
