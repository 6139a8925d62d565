import sys
from pathlib import Path

import pytest

from slurm_fixture import slurm, slurm_daemons  # noqa: F401
from ubusweep.sweep.clusters import Placement
from ubusweep.sweep.executors import worker_pool


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """One worker, so that whatever is in flight shares its fate."""
    sys.path.append(str(Path(__file__).parents[1]))
    with worker_pool(Placement(workers=1), 1, tmp_path_factory.mktemp("cluster")) as pool:
        yield pool.client


@pytest.fixture
def store(tmp_path):
    return tmp_path / "a store.zarr"
