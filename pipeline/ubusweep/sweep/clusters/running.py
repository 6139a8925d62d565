"""Clusters that the user started, and that stay up afterwards."""

import json
import logging
import math
import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from ubusweep.errors import InputError, WorkError
from ubusweep.sweep.clusters.pool import LOST, close_client, require_scheduler

if TYPE_CHECKING:
    from distributed import Client

RECOUNT_SECONDS = 2.0

logger = logging.getLogger(__name__)


class RunningPool:
    dashboard = None

    def __init__(self, client: Client, tasks: int, patience: float = math.inf) -> None:
        """It may have no workers for `patience` seconds: by default for ever, as its jobs may be queued."""
        self.client, self._tasks, self._patience = client, tasks, patience
        self._empty_since: float | None = None
        self._recount()

    def check(self) -> None:
        require_scheduler(self.client)
        if time.monotonic() - self._counted > RECOUNT_SECONDS:
            self._recount()

    def _recount(self) -> None:
        try:
            threads = sum(self.client.nthreads().values())
        except LOST as error:
            raise WorkError(f"the connection to the Dask scheduler was lost: {error}") from None
        self.slots, self._counted = max(1, min(self._tasks, threads)), time.monotonic()
        if threads:
            self._empty_since = None
        elif self._empty_since is None:
            self._empty_since = self._counted
            logger.warning("The Dask cluster has no workers. Waiting for some to join.")
        elif self._counted - self._empty_since > self._patience:
            raise WorkError(f"the Dask cluster has had no workers for {self._patience:g} s")


def scheduler_address(path: Path) -> str:
    try:
        return str(json.loads(path.read_bytes())["address"])
    except OSError as error:
        raise InputError(f"cannot read the scheduler file {path}: {error.strerror}") from None
    except ValueError, KeyError, TypeError:
        raise InputError(f"{path} is not a Dask scheduler file: it holds no address") from None


def open_client(cleanup: ExitStack, scheduler_file: Path) -> Client:
    from distributed import Client

    address = scheduler_address(scheduler_file)
    try:
        client = Client(address)
    except (OSError, RuntimeError, TypeError, ValueError) as error:  # the last three are about TLS or the URL
        raise WorkError(f"cannot connect to the scheduler {address} of {scheduler_file}: {error}") from None
    cleanup.callback(close_client, client)
    return client
