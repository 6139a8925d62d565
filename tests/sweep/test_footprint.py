import tracemalloc

import pytest

from in_memory import InMemory
from models import model
from ubusweep.simulate import tile_size
from ubusweep.study.spec import MAX_REFINE
from ubusweep.sweep.footprint import PROCESS_BYTES, peak_memory
from ubusweep.targets import Network


@pytest.mark.parametrize(
    ("target", "d", "chains"),
    [
        ({"kind": "gaussian"}, 5000, 1),
        ({"kind": "product"}, 4, 1),
        ({"kind": "product", "sharpness": 100}, 4, 1),
        ({"kind": "ridge"}, 100, 1),
        ({"kind": "network", "width": 400}, 400, 1),
        ({"kind": "network", "width": 40}, 640, 1),
        (model(mode=0), 50_000, 1),
        (model(mode=0), 5000, 16),
    ],
)
@pytest.mark.parametrize("scheme", ["ubu", "obabo"])
def test_the_planned_memory_covers_a_tiles_peak(target, d, chains, scheme):
    check_peak(InMemory(target, d, 0.25, scheme, time=8, burn_in=1, chains=chains, keep=4))


@pytest.mark.parametrize("scheme", ["ubu", "obabo"])
def test_it_covers_the_normals_of_the_finest_references(scheme):
    check_peak(InMemory(model(mode=0), 20_000, 0.25, scheme, time=1, burn_in=1, refine=MAX_REFINE))


def check_peak(cell):
    def run():
        simulation = cell.simulation(range(tile_size(cell.problem, cell.target)), lambda *chunk: None, 4)
        list(simulation.legs())
        list(simulation.results())

    run()  # compiling is not counted
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= peak_memory(cell.problem, cell.target, cell.point) - PROCESS_BYTES


def test_building_a_wide_network_takes_no_more_than_is_planned():
    target = Network(d=6000, width=6000)
    tracemalloc.start()
    assert len(target.labels) == 12_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < target.bytes_working / 10  # all units' values at once would take 576 MB
