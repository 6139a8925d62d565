"""What a sweep sees of its workers, wherever they run."""

from typing import TYPE_CHECKING, Protocol

from ubusweep.errors import WorkError

if TYPE_CHECKING:
    from distributed import Client

LOST = OSError, ValueError
"""What a client raises when its scheduler has gone: the second if it went just before a TLS handshake."""


class Pool(Protocol):
    @property
    def client(self) -> Client:
        """On local cores, the first use waits until the workers, which start meanwhile, have joined."""

    @property
    def slots(self) -> int:
        """How many tasks can run at once. It follows the size of a cluster that the user started."""

    @property
    def dashboard(self) -> str | None:
        """The dashboard's URL, if one was asked for."""

    def check(self) -> None:
        """Raise `WorkError` if waiting for tasks has become pointless. Cheap enough to call often."""


def close_client(client: Client) -> None:
    """Closing raises whatever ended an attempt to reconnect, which would hide the sweep's own error."""
    try:
        client.close()
    except LOST:
        client.status = "closed"  # or Dask tries again as Python exits, and waits for a minute


def require_scheduler(client: Client) -> None:
    if client.status != "running":
        raise WorkError("the connection to the Dask scheduler was lost")
