"""The scheduler of a local or batch cluster, on a thread of the driver."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Event
from typing import Any

import dask
from distributed import Client, Scheduler, SchedulerPlugin, Security, SpecCluster

from ubusweep.errors import WorkError
from ubusweep.sweep.clusters import settings
from ubusweep.sweep.clusters.keeper import Keeper, Roster
from ubusweep.sweep.clusters.keys import new_key
from ubusweep.sweep.clusters.machine import allow_many_connections
from ubusweep.sweep.clusters.pool import close_client
from ubusweep.sweep.clusters.sockets import isolate_failures

DASHBOARD_HOST = "127.0.0.1"


class SchedulerWithoutHttp(Scheduler):
    def start_http_server(self, *args: Any, **options: Any) -> None:
        """Dask has no setting for this: `dashboard_address=None` still opens a port."""


class RosterPlugin(SchedulerPlugin):
    def __init__(self, roster: Roster) -> None:
        self.roster = roster

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self.roster.add(worker, scheduler.workers[worker].name)

    def remove_worker(self, scheduler: Scheduler, worker: str, **details: Any) -> None:
        self.roster.remove(worker)


@contextmanager
def scheduler_client(host: str, keeper: Keeper, dashboard: bool) -> Iterator[tuple[Client, str | None]]:
    """Start a scheduler that demands a new key, and tell the jobs. Gives a client and any dashboard's URL."""
    folder = keeper.folder
    allow_many_connections()
    isolate_failures()
    for path, text in zip((folder.certificate, folder.key), new_key(), strict=True):
        folder.write(path, text)
    with dask.config.set(folder.tls):
        security = Security()
    options = {
        "host": host,
        "protocol": "tls",
        "security": security,
        "plugins": [RosterPlugin(keeper.roster)],
        "local_directory": str(folder.scratch / "scheduler"),
        "needs_workdir": False,
        "dashboard": dashboard,
        "dashboard_address": f"{DASHBOARD_HOST}:0",
    }
    spec = {"cls": Scheduler if dashboard else SchedulerWithoutHttp, "options": options}
    with ExitStack() as stack:
        stack.enter_context(_logging_to(folder.log("scheduler"), until=keeper.stopping))
        try:
            with dask.config.set(settings.LONG_TASKS | ({} if dashboard else settings.NO_HTTP_ROUTES)):
                cluster = stack.enter_context(SpecCluster(scheduler=spec, security=security))
        except RuntimeError as error:
            raise WorkError(f"cannot start a Dask scheduler on {host}: {error}") from error
        folder.write(folder.address, cluster.scheduler_address)
        client = Client(cluster)
        stack.callback(close_client, client)
        url = f"http://{DASHBOARD_HOST}:{cluster.scheduler.http_server.port}/status" if dashboard else None
        yield client, url


@contextmanager
def _logging_to(path: Path, until: Event) -> Iterator[None]:
    """Keep Dask's messages off the terminal, where the sweep shows its progress."""
    logger = logging.getLogger("distributed")
    handler = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(name)s: %(message)s"))
    handler.setLevel(logging.WARNING)
    handler.addFilter(lambda record: not until.is_set())  # losing the workers is then no news
    before = logger.handlers, logger.propagate
    logger.handlers, logger.propagate = [handler], False
    try:
        yield
    finally:
        logger.handlers, logger.propagate = before
        with suppress(OSError):  # on a full disk, which is the error to report
            handler.close()
