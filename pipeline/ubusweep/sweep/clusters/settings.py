"""The Dask settings and environment of every cluster that ubusweep starts."""

from typing import Any

CONNECT_SECONDS = 60
"""How long a started worker tries to reach its scheduler."""

ONE_THREAD = dict.fromkeys(
    (
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "BLIS_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
        "NUMEXPR_NUM_THREADS",
    ),
    "1",
)

NO_HTTP_ROUTES: dict[str, Any] = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}

LONG_TASKS: dict[str, Any] = {
    # A cell may hold the GIL, and a job may wait in the queue, for any length of time.
    "distributed.scheduler.worker-ttl": None,
    "distributed.scheduler.idle-timeout": None,
    "distributed.scheduler.no-workers-timeout": None,
    "distributed.worker.lifetime.duration": None,
    # The profiler would take the GIL a hundred times a second.
    "distributed.worker.profile.enabled": False,
}


def tls(certificate: str, key: str) -> dict[str, Any]:
    """Settings under which every role demands this key of its peers. Both are PEM text."""
    roles = {role: {"cert": certificate, "key": key} for role in ("scheduler", "worker", "client")}
    return {
        "distributed.comm.require-encryption": True,
        "distributed.comm.tls.ca-file": certificate,
        **{f"distributed.comm.tls.{role}": files for role, files in roles.items()},
    }
