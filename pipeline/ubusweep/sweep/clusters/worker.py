"""One worker process: it runs one task at a time, serves no HTTP and stops at once."""

import asyncio
import logging
import os
import socket
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dask
from distributed import Security, Status, Worker
from distributed.comm import get_address_host_port

from ubusweep.sweep.clusters import settings
from ubusweep.sweep.clusters.sockets import isolate_failures


@dataclass(frozen=True)
class Contact:
    """What a worker needs to join a scheduler."""

    address: str
    tls: dict[str, Any] = field(repr=False)
    scratch: Path

    def reach(self) -> str:
        """This node's address on the way to the scheduler. Raises `OSError` if that does not answer."""
        with dask.config.set(self.tls):
            context = Security().get_connection_args("worker")["ssl_context"]
        plain = socket.create_connection(get_address_host_port(self.address), settings.CONNECT_SECONDS)
        with context.wrap_socket(plain) as connection:
            return connection.getsockname()[0]


class CellWorker(Worker):
    def start_http_server(self, *args: Any, **options: Any) -> None:
        """Dask has no setting for this."""

    async def close(self, *args: Any, **options: Any) -> None:
        if self.status in (Status.init, Status.failed):
            await super().close(*args, **options)  # lets the reason for a failed start be raised
            return
        # Dask would wait for the running task, which would go on writing to a store that has no driver.
        try:
            sys.stdout.flush()
        finally:
            os._exit(0)


def work(contact: Contact, name: str, host: str, joined: Any) -> None:
    """Serve until the scheduler goes, listening on `host` alone. Sets the shared flag `joined`."""

    async def serve() -> None:
        worker = await CellWorker(
            contact.address,
            name=name,
            host=host,
            nthreads=1,
            memory_limit=0,  # no spilling and no pausing
            local_directory=str(contact.scratch / name),
            needs_workdir=False,
            death_timeout=settings.CONNECT_SECONDS,
        )
        joined.value = True
        await worker.finished()

    logging.getLogger("distributed").setLevel(logging.WARNING)
    dask.config.set(contact.tls | settings.LONG_TASKS | settings.NO_HTTP_ROUTES)
    isolate_failures()
    asyncio.run(serve())
