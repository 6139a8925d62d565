"""A Dask worker that runs one task at a time, serves no HTTP and stops at once."""

import os
import sys
from typing import Any, NoReturn

from distributed import Status, Worker

CONNECT_SECONDS = 60


class CellWorker(Worker):
    def __init__(self, *args: Any, **options: Any) -> None:
        # No memory limit means no spilling and no pausing; the plan has checked that cells fit.
        fixed = {"nthreads": 1, "memory_limit": 0, "data": {}, "needs_workdir": False}
        super().__init__(*args, **options | fixed, death_timeout=CONNECT_SECONDS)

    def start_http_server(self, *args: Any, **options: Any) -> None:
        """Dask has no setting for this."""

    async def close(self, *args: Any, **options: Any) -> None:
        if self.status == Status.init:
            await super().close(*args, **options)  # lets the reason for a failed start be raised
        else:
            self.end_process()

    def end_process(self) -> NoReturn:
        """Dask would wait for the running task, which would go on writing to a store with no driver."""
        try:
            sys.stdout.flush()
        finally:
            os._exit(0)
