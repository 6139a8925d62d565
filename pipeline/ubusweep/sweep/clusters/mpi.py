"""The driver's side of a cluster inside one MPI allocation."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

from ubusweep.errors import InputError
from ubusweep.sweep.clusters.pool import close_client
from ubusweep.sweep.clusters.running import RunningPool
from ubusweep.sweep.clusters.settings import CONNECT_SECONDS

if TYPE_CHECKING:
    from distributed import Client


@dataclass(frozen=True)
class Allocation:
    client: Client
    workers: int
    memory_per_worker: int


def require_mpi() -> None:
    if not find_spec("dask_mpi"):
        raise InputError("running under MPI needs dask-mpi: install ubusweep with its 'mpi' extra")


@cache
def join_mpi() -> Allocation:
    """Call this first, on every rank. It returns on the driver's rank alone.

    The other ranks serve as scheduler and workers. They exit with status 0 when the driver leaves
    `connect`, or exits without having entered it.
    """
    require_mpi()
    from ubusweep.sweep.clusters.ranks import take_role

    return Allocation(*take_role())


def mpi_pool(cleanup: ExitStack, tasks: int) -> RunningPool:
    client = join_mpi().client
    if client.status == "closed":
        raise InputError("the MPI workers have ended: one mpirun serves one sweep")
    cleanup.callback(close_client, client)
    return RunningPool(client, tasks, patience=CONNECT_SECONDS)
