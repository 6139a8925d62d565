import pytest

from in_memory import InMemory
from ubusweep.simulate import tile_size
from ubusweep.sweep.footprint import PROCESS_BYTES, peak_memory


@pytest.mark.parametrize(
    ("target", "d"),
    [
        ({"kind": "gaussian"}, 5000),
        ({"kind": "product"}, 4),
        ({"kind": "product", "sharpness": 100}, 4),
        ({"kind": "ridge"}, 100),
    ],
)
@pytest.mark.parametrize("scheme", ["ubu", "obabo"])
def test_the_planned_memory_covers_all_that_a_tile_holds(target, d, scheme):
    cell = InMemory(target, d, 0.25, scheme)
    held = cell.simulation(range(tile_size(cell.problem, cell.target))).snapshot().values()
    planned = peak_memory(cell.problem, cell.target, cell.point) - PROCESS_BYTES
    assert sum(array.nbytes for array in held) <= planned
