"""The roles of MPI ranks, dealt by dask-mpi: 0 is the scheduler, 1 the driver, and the rest are workers."""

import logging
import os
import signal
import socket
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, NoReturn

import dask
import dask_mpi
from distributed import Client, Scheduler, SchedulerPlugin
from threadpoolctl import threadpool_limits

from ubusweep.errors import InputError, WorkError
from ubusweep.sweep.clusters import settings
from ubusweep.sweep.clusters.keys import new_key
from ubusweep.sweep.clusters.machine import allow_many_connections, interface_addresses, usable_memory
from ubusweep.sweep.clusters.node import keep_workers
from ubusweep.sweep.clusters.sockets import isolate_failures
from ubusweep.sweep.clusters.worker import Contact

SCHEDULER, DRIVER, FIRST_WORKER = 0, 1, 2
INTERFACE_VARIABLE = "UBUSWEEP_INTERFACE"


class World:
    """The communicator as dask-mpi uses it, with MPI finalised at dask-mpi's last call.

    MPI is not needed after that, and a process that still uses it cannot safely fork.
    """

    def __init__(self) -> None:
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{cause}; load your site's MPI module, or install the mpich package") from None
        self._mpi = MPI

    def __getattr__(self, name: str) -> Any:
        return getattr(self._mpi.COMM_WORLD, name)

    def Barrier(self) -> None:
        self._mpi.COMM_WORLD.Barrier()
        self._mpi.Finalize()


class NoWorker(AsyncExitStack):
    """Given to dask-mpi as its worker class, so that it hands the rank back for `keep_workers`."""

    def __init__(self, **options: Any) -> None:
        super().__init__()

    async def finished(self) -> None:
        pass


class FollowDriver(SchedulerPlugin):
    """Ends the cluster when its first client leaves, however that comes about."""

    driver: str | None = None

    def add_client(self, scheduler: Scheduler, client: str) -> None:
        self.driver = self.driver or client

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        if client == self.driver:
            scheduler.loop.add_callback(scheduler.close)


def dask_setup(scheduler: Scheduler) -> None:
    """Dask's preload hook, and the only way into dask-mpi's scheduler, whose HTTP port is closed here."""
    scheduler.services.pop("dashboard").stop()
    scheduler.add_plugin(FollowDriver())
    allow_many_connections()


def take_role() -> tuple[Client, int, int]:
    """On the driver: its client, the number of workers and the memory of each. Other ranks exit."""
    world = World()
    rank, workers = world.Get_rank(), world.Get_size() - FIRST_WORKER
    if workers < 1:
        raise InputError(
            f"MPI needs at least 3 ranks (scheduler, driver, worker) but has {world.Get_size()}; "
            "start the command with mpirun -n N"
        )
    hosts = world.allgather(socket.gethostname())
    memory = min(world.allgather(usable_memory() // hosts.count(hosts[rank]))[FIRST_WORKER:])
    interfaces = world.allgather(_interface(alone=len(set(hosts)) == 1))
    if None in interfaces:
        host = hosts[interfaces.index(None)]
        raise InputError(f"set {INTERFACE_VARIABLE} to a network interface by which other nodes reach {host}")
    tls = settings.tls(*world.bcast(new_key() if rank == SCHEDULER else None))
    dask.config.set(tls | settings.LONG_TASKS | settings.NO_HTTP_ROUTES)
    isolate_failures()
    logging.getLogger("distributed").setLevel(logging.ERROR)
    if rank == DRIVER:
        _initialize(world, interfaces[rank])
        return _client(workers), workers, memory
    _serve(world, rank, interfaces[rank], tls)


def _interface(alone: bool) -> str | None:
    """Loopback on a single node. Otherwise the user's choice, or the one that bears the node's name."""
    addresses = interface_addresses()
    if not alone and (chosen := os.environ.get(INTERFACE_VARIABLE)):
        return chosen if chosen in addresses else None
    try:
        wanted = "127.0.0.1" if alone else socket.gethostbyname(socket.gethostname())
    except OSError:
        return None
    usable = alone or not wanted.startswith("127.")
    return next((name for name, address in addresses.items() if usable and address == wanted), None)


def _serve(world: World, rank: int, interface: str, tls: dict[str, Any]) -> NoReturn:
    # mpirun passes Ctrl-C to every rank. These follow the driver once it has unwound.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    os.environ.update(settings.ONE_THREAD)
    threadpool_limits(1)  # for the libraries that are already loaded
    with tempfile.TemporaryDirectory(prefix="ubusweep-") as scratch:
        dask.config.set({"temporary-directory": scratch, "distributed.scheduler.preload": [__name__]})
        _initialize(world, interface)
        if rank != SCHEDULER:
            keep_workers(Contact(dask.config.get("scheduler-address"), tls, Path(scratch)), f"rank-{rank}", 1)
    raise SystemExit(0)


def _initialize(world: World, interface: str) -> None:
    """Returns on the scheduler's rank when the scheduler has closed, and on the others at once."""
    dask_mpi.initialize(
        comm=world,
        interface=interface,
        protocol="tls",
        dashboard=False,
        dashboard_address="127.0.0.1:0",
        worker_class=f"{__name__}.NoWorker",
        exit=False,
    )


def _client(workers: int) -> Client:
    try:
        client = Client()  # dask-mpi has put the address in Dask's configuration
        client.wait_for_workers(workers, timeout=settings.CONNECT_SECONDS)
    except OSError as error:
        raise WorkError(f"the MPI ranks did not connect; try setting {INTERFACE_VARIABLE}: {error}") from None
    return client
