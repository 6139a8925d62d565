import sys
from pathlib import Path

import pytest

from ubusweep.sweep.clusters import Placement, connect


@pytest.fixture(scope="package")
def client(tmp_path_factory):
    """A real cluster of two worker processes, shared to save its start-up."""
    sys.path.append(str(Path(__file__).parents[1]))
    with connect(
        Placement(workers=2), 2, tmp_path_factory.mktemp("cluster"), ["ubusweep.sweep.graph"]
    ) as pool:
        yield pool.client


@pytest.fixture
def store(tmp_path):
    return tmp_path / "a store.zarr"
