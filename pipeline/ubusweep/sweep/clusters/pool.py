"""What a sweep sees of its workers, wherever they run."""

from typing import TYPE_CHECKING, Protocol

from ubusweep.errors import WorkError

if TYPE_CHECKING:
    from distributed import Client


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


def require_scheduler(client: Client) -> None:
    if client.status != "running":
        raise WorkError("the connection to the Dask scheduler was lost")
