"""Clusters that the driver starts and ends: on local cores, or in batch jobs."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from ubusweep.sweep.clusters.keeper import Keeper, Roster
from ubusweep.sweep.clusters.local import LocalLauncher
from ubusweep.sweep.clusters.placement import Placement
from ubusweep.sweep.clusters.pool import require_scheduler
from ubusweep.sweep.clusters.run_folder import new_run_folder

if TYPE_CHECKING:
    from distributed import Client


class StartedPool:
    def __init__(self, client: "Client", keeper: Keeper, dashboard: str | None, wait: bool) -> None:
        self._client, self._keeper, self._waiting = client, keeper, wait
        self.slots = sum(seat.workers for seat in keeper.seats)
        self.dashboard = dashboard

    @property
    def client(self) -> "Client":
        # Otherwise Dask would hand every early task to the first worker to join.
        while self._waiting and self._keeper.roster.connected().total() < self.slots:
            self.check()
            time.sleep(0.005)
        self._waiting = False
        return self._client

    def check(self) -> None:
        self._keeper.check()
        require_scheduler(self._client)


def start(
    cleanup: ExitStack, placement: Placement, workers: int, work_folder: Path, preload: Sequence[str]
) -> StartedPool:
    profile, roster = placement.profile, Roster()
    folder = cleanup.enter_context(new_run_folder(work_folder))
    folder.write_briefing(preload, local=profile is None)
    # Local workers start before the scheduler, but must also end before it.
    scheduler_cleanup = cleanup.enter_context(ExitStack())
    keeper = Keeper(LocalLauncher(folder), [workers], roster, folder)
    cleanup.enter_context(keeper.running())

    from ubusweep.sweep.clusters.scheduler import dashboard_url, scheduler_client

    client = scheduler_cleanup.enter_context(
        scheduler_client(folder, "127.0.0.1", roster, placement.dashboard)
    )
    return StartedPool(client, keeper, dashboard_url(client) if placement.dashboard else None, wait=True)
