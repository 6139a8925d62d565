"""The user's choice of where to run, checked before anything starts."""

from dataclasses import dataclass, field
from importlib.util import find_spec
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING

from ubusweep.errors import InputError
from ubusweep.sweep.clusters.machine import usable_cores, usable_memory
from ubusweep.sweep.clusters.mpi import join_mpi, require_mpi
from ubusweep.sweep.clusters.profile import Profile, load_profile
from ubusweep.sweep.clusters.running import scheduler_address

if TYPE_CHECKING:
    from distributed import Client


@dataclass(frozen=True)
class Placement:
    """At most one of the first five is given. With none, the sweep takes all usable local cores."""

    workers: int | None = None
    cluster: Path | None = None
    scheduler_file: Path | None = None
    mpi: bool = False
    client: Client | None = None
    dashboard: bool = False
    profile: Profile | None = field(default=None, init=False, repr=False)
    """What the file `cluster` says."""

    def __post_init__(self) -> None:
        ways = {name: getattr(self, name) for name in ("workers", "cluster", "scheduler_file", "client")}
        given = [name for name, value in ways.items() if value is not None] + ["mpi"] * bool(self.mpi)
        if len(given) > 1:
            raise InputError(f"{' and '.join(given)} each say where to run; give only one")
        if self.workers is not None:
            _check_workers(self.workers)
        if self.cluster is not None:
            object.__setattr__(self, "profile", load_profile(Path(self.cluster)))
        if self.scheduler_file is not None:
            scheduler_address(Path(self.scheduler_file))
        if self.client is not None:
            _check_client(self.client)
        if self.dashboard and set(given) - {"workers", "cluster"}:
            raise InputError(f"dashboard is for local and batch clusters, and cannot go with {given[0]}")
        if self.mpi:
            require_mpi()
        if self.dashboard and not find_spec("bokeh"):
            raise InputError("the dashboard needs Bokeh: install ubusweep with its 'dashboard' extra")

    @property
    def is_remote(self) -> bool:
        """Whether the workers' machines may be larger than the driver's."""
        return any(way is not None for way in (self.cluster, self.scheduler_file, self.client))

    @property
    def slots(self) -> int:
        """How many tasks are expected to run at once. A scheduler file does not tell, and counts as 1."""
        if self.profile:
            return self.profile.jobs * self.profile.cores
        if self.client is not None:
            return max(1, sum(self.client.nthreads().values()))
        if self.scheduler_file is not None:
            return 1
        if self.mpi:
            return join_mpi().workers
        return int(self.workers or usable_cores())

    @property
    def memory_per_worker(self) -> int | None:
        """The bytes that one task may use while every slot is busy, or None where that is not known."""
        if self.profile:
            return self.profile.memory_per_worker
        if self.client is not None:
            workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
            shares = (each["memory_limit"] // each["nthreads"] for each in workers if each["memory_limit"])
            return min(shares, default=None)
        if self.scheduler_file is not None:
            return None
        if self.mpi:
            return join_mpi().memory_per_worker
        return usable_memory() // self.slots


def _check_workers(workers: object) -> None:
    if isinstance(workers, bool) or not isinstance(workers, Integral) or int(workers) < 1:
        raise InputError(f"workers must be a whole number of at least 1, not {workers!r}")


def _check_client(client: Client) -> None:
    if not hasattr(client, "submit") or not hasattr(client, "nthreads"):
        raise InputError(f"client must be a distributed.Client, not a {type(client).__name__}")
    if client.asynchronous:
        raise InputError("client must not be asynchronous")
    if client.status != "running":
        raise InputError(f"client is {client.status}, not running")
