"""Where a sweep runs: local cores, a batch system, an MPI allocation or a running Dask cluster.

Dask is imported only by `connect` and `join_mpi`.
"""

from ubusweep.sweep.clusters.connection import connect
from ubusweep.sweep.clusters.mpi import join_mpi
from ubusweep.sweep.clusters.placement import Placement
from ubusweep.sweep.clusters.pool import Pool

__all__ = ["Placement", "Pool", "connect", "join_mpi"]
