import tracemalloc

import numpy as np
import pytest

from in_memory import InMemory
from models import dense_gaussian, model, python_target
from ubusweep import simulate
from ubusweep.kernels.program import SHARED
from ubusweep.stability import stability_test
from ubusweep.store.cells import Outcome

TARGETS = {
    "gaussian": ({"kind": "gaussian"}, 2100),  # two slabs
    "product": ({"kind": "product", "shift": 1}, 9),
    "python": (python_target(dense_gaussian), 6),
    "ridge": ({"kind": "ridge"}, 200),  # its table takes several blocks
    "shared noise": (model(mode=0), 8201),
}


def finish(point, seeds, restart_every=None):
    """Each seed's record and kept states, perhaps with the tile rebuilt from a snapshot now and then."""
    chunks = {}

    def sink(seed, first, coordinates, states):
        chunks[seed, first, coordinates.start] = states.tobytes()

    simulation, legs = point.simulation(seeds, sink, 7), 0
    while restart_every:
        if len(list(zip(range(restart_every), simulation.legs(), strict=False))) < restart_every:
            break
        snapshot = {name: array.copy() for name, array in simulation.snapshot().items()}
        (simulation := point.simulation(seeds, sink, 7)).restore(snapshot)
        legs += 1
    list(simulation.legs())
    assert legs > 2 or not restart_every
    return {seed: record.tobytes() for seed, _, record in simulation.results()}, chunks


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.parametrize(("scheme", "h"), [("ubu", 0.5), ("obabo", 0.5), ("bub", 0.01)])
def test_checkpoints_change_no_bit(name, scheme, h):
    point = InMemory(*TARGETS[name], h, scheme, time=80, burn_in=20, keep=20)
    assert finish(point, [0], restart_every=2) == finish(point, [0])


def test_the_length_of_legs_changes_no_bit(monkeypatch):
    point = InMemory({"kind": "gaussian"}, 3, 0.005, time=300, burn_in=20, keep=20)
    whole = finish(point, [0])
    monkeypatch.setattr(simulate, "_LEG_SECONDS", 0)
    assert finish(point, [0]) == whole


@pytest.mark.parametrize(
    ("target", "d"), [({"kind": "gaussian"}, 5), *list(TARGETS.values())[1:4], ({"kind": "ridge"}, 9)]
)
def test_a_cell_does_not_depend_on_the_seeds_beside_it(target, d):
    point = InMemory(target, d, 0.5, time=150, keep=10)
    (together, all_chunks), (alone, chunks) = finish(point, range(8)), finish(point, [5])
    assert len(set(together.values())) == 8
    assert alone[5] == together[5]
    assert chunks.items() <= all_chunks.items()


@pytest.mark.parametrize(("d", "shared"), [(523, False), (8192, False), (8201, True)])
def test_a_chain_does_not_depend_on_how_many_follow_it(d, shared):
    ends = []
    for chains in (1, 5):
        simulation = InMemory(model(mode=0), d, 0.5, chains=chains, time=80, burn_in=20).simulation([0])
        assert (simulation.ensemble.batch == SHARED) == shared
        list(simulation.legs())
        ends.append(simulation.ensemble.current()[:, :, 0, 0])
    np.testing.assert_array_equal(*ends)


@pytest.mark.parametrize("name", ["gaussian", "product"])
def test_memory_does_not_grow_with_the_run(name):
    def peak(time):
        point = InMemory({"kind": name}, 2000, 1.0, time=time, keep="all")
        tracemalloc.start()
        list(point.simulation([0], lambda *chunk: None, 16).legs())
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(200)  # compiles
    assert peak(4000) < 1.1 * peak(400)


@pytest.mark.parametrize(
    "target", [{"kind": "gaussian"}, python_target(dense_gaussian)], ids=["built in", "python"]
)
def test_instability_is_found_on_the_right_side_of_its_threshold(target):
    """BAOAB is stable while h²cL < 4, and just past that it would take millions of steps to overflow."""
    for h, outcome in ((1.999, Outcome.FINISHED), (2.001, Outcome.DIVERGED)):
        point = InMemory(target, 30, h, "baoab")
        assert stability_test(point.target)(point.measurement.coupling) == outcome


def test_an_overstated_l_does_not_make_a_stable_chain_diverge():
    point = InMemory(model(L=100), 3, 1.0, dynamics={"c": 1})
    assert stability_test(point.target)(point.measurement.coupling) == Outcome.FINISHED


def test_a_reference_that_is_unstable_is_not_blamed_on_the_chain():
    point = InMemory({"kind": "gaussian"}, 3, 5.0, "ubububububu")
    assert stability_test(point.target)(point.measurement.coupling) == Outcome.REFERENCE_DIVERGED


@pytest.mark.parametrize("check", [np.asarray, np.asarray_chkfinite])
def test_a_chain_that_runs_away_is_diverged_even_if_its_gradient_objects(check):
    simulation = InMemory(model(grad=lambda x: check(x) + x**5), 4, 1.5).simulation([0])
    list(simulation.legs())
    assert [result[1:] for result in simulation.results()] == [(Outcome.DIVERGED, None)]


@pytest.mark.parametrize("limit", [1e10, np.inf])
def test_a_reference_that_runs_away_is_not_blamed_on_the_chain_even_if_its_gradient_objects(limit):
    def grad(x):
        if np.abs(x).max() > limit:
            raise ValueError("too far")
        return x + x**3

    point = InMemory(model(L=4, grad=grad, mode=0), 3, 8.0, "ub" * 6 + "u", refine=2, time=384, burn_in=152)
    simulation = point.simulation([0])
    list(simulation.legs())
    assert [result[1:] for result in simulation.results()] == [(Outcome.REFERENCE_DIVERGED, None)]
