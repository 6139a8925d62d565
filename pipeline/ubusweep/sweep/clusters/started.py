"""Clusters that the driver starts and ends: on local cores, or in batch jobs."""

import time
from contextlib import ExitStack
from typing import TYPE_CHECKING

from ubusweep.sweep.clusters.keeper import Keeper
from ubusweep.sweep.clusters.local import LocalLauncher
from ubusweep.sweep.clusters.pool import require_scheduler
from ubusweep.sweep.clusters.profile import Profile
from ubusweep.sweep.clusters.run_folder import RunFolder

if TYPE_CHECKING:
    from distributed import Client


class StartedPool:
    def __init__(self, client: Client, dashboard: str | None, keeper: Keeper, wait: bool) -> None:
        self._client, self._keeper, self._waiting = client, keeper, wait
        self.slots = sum(seat.workers for seat in keeper.seats)
        self.dashboard = dashboard

    @property
    def client(self) -> Client:
        # Otherwise Dask would hand every early task to the first worker to join.
        while self._waiting and self._keeper.roster.connected().total() < self.slots:
            self.check()
            time.sleep(0.005)
        self._waiting = False
        return self._client

    def check(self) -> None:
        self._keeper.check()
        require_scheduler(self._client)


def start_local(cleanup: ExitStack, folder: RunFolder, workers: int, dashboard: bool) -> StartedPool:
    # The workers import Dask while the driver does, so they start before the scheduler. They also end first.
    scheduler_cleanup = cleanup.enter_context(ExitStack())
    keeper = Keeper(LocalLauncher(folder), [workers], folder)
    cleanup.enter_context(keeper.running())

    from ubusweep.sweep.clusters.scheduler import scheduler_client

    scheduler = scheduler_client("127.0.0.1", keeper, dashboard)
    return StartedPool(*scheduler_cleanup.enter_context(scheduler), keeper, wait=True)


def start_batch(
    cleanup: ExitStack, folder: RunFolder, workers: int, dashboard: bool, profile: Profile
) -> StartedPool:
    from ubusweep.sweep.clusters.batch import BatchLauncher
    from ubusweep.sweep.clusters.scheduler import scheduler_client

    sizes = [min(profile.cores, left) for left in range(workers, 0, -profile.cores)]
    keeper = Keeper(BatchLauncher(profile, folder), sizes, folder)
    scheduler = scheduler_client(profile.scheduler_host(), keeper, dashboard)
    pool = StartedPool(*cleanup.enter_context(scheduler), keeper, wait=False)
    cleanup.enter_context(keeper.running())
    return pool
