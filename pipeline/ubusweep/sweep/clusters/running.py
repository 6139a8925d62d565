"""Clusters that the user started, and that stay up afterwards."""

import logging
import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from ubusweep.errors import WorkError
from ubusweep.sweep.clusters.placement import scheduler_address
from ubusweep.sweep.clusters.pool import require_scheduler

if TYPE_CHECKING:
    from distributed import Client

RECOUNT_SECONDS = 2.0

logger = logging.getLogger(__name__)


class RunningPool:
    dashboard = None

    def __init__(self, client: "Client", tasks: int) -> None:
        self.client, self._tasks = client, tasks
        self._threads: int | None = None
        self._recount()

    @property
    def slots(self) -> int:
        return max(1, min(self._tasks, self._threads or 0))

    def check(self) -> None:
        require_scheduler(self.client)
        if time.monotonic() - self._counted > RECOUNT_SECONDS:
            self._recount()

    def without_workers(self) -> None:
        """The cluster may be adaptive, or its jobs queued, so this is no reason to give up."""
        logger.warning("The Dask cluster has no workers. Waiting for some to join.")

    def _recount(self) -> None:
        try:
            threads = sum(self.client.nthreads().values())
        except OSError as error:
            raise WorkError(f"the connection to the Dask scheduler was lost: {error}") from None
        if threads == 0 and self._threads != 0:
            self.without_workers()
        self._threads, self._counted = threads, time.monotonic()


def open_client(cleanup: ExitStack, scheduler_file: Path) -> "Client":
    from distributed import Client

    address = scheduler_address(scheduler_file)
    try:
        client = Client(address)
    except (OSError, RuntimeError, TypeError, ValueError) as error:  # the last three are about TLS or the URL
        raise WorkError(f"cannot connect to the scheduler {address} of {scheduler_file}: {error}") from None
    cleanup.callback(client.close)
    return client
