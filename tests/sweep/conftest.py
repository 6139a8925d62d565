import sys
from pathlib import Path

import pytest

from ubusweep.sweep.clusters import Placement
from ubusweep.sweep.executors import worker_pool


@pytest.fixture(scope="package")
def client(tmp_path_factory):
    """A real cluster of two worker processes, shared to save its start-up."""
    sys.path.append(str(Path(__file__).parents[1]))
    with worker_pool(Placement(workers=2), 2, tmp_path_factory.mktemp("cluster")) as pool:
        yield pool.client


@pytest.fixture
def store(tmp_path):
    return tmp_path / "a store.zarr"
