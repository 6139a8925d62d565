"""TLS sockets that do not fail for one another.

OpenSSL keeps one queue of errors for each thread, and Python does not empty it before it reads or writes
(https://github.com/python/cpython/issues/148594). A write to a dead worker then breaks the next connection
that Dask's loop reads, which may be the driver's.
"""

import ssl
from contextlib import suppress
from typing import Any

_SPARE = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _forget_errors() -> None:
    """`ssl` has no call for this, but it empties the queue when it refuses a list of ciphers."""
    with suppress(ssl.SSLError):
        _SPARE.set_ciphers("")


class _IsolatedSocket(ssl.SSLSocket):
    def read(self, *args: Any, **options: Any) -> bytes:
        _forget_errors()
        return super().read(*args, **options)

    def send(self, *args: Any, **options: Any) -> int:
        _forget_errors()
        return super().send(*args, **options)


def isolate_failures() -> None:
    """For the whole process, since dask-mpi makes its scheduler's contexts out of our reach."""
    ssl.SSLContext.sslsocket_class = _IsolatedSocket
