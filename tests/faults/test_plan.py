"""What `plan` promises and what `run` refuses. Its times are checked by benchmarks/scale.py."""

import json

import numpy as np
import pytest

import ubusweep
from faults.helpers import run_here
from running import command, study
from ubusweep import InputError
from ubusweep.sweep import calibration, plan
from ubusweep.sweep.driver import prepare_store
from ubusweep.sweep.footprint import size_text


def test_files_and_disk_are_those_of_the_run(store):
    asked = study([3, 2100], [0.5], 3, dynamics={"schemes": ["ubu", "ee"]}, time=20, burn_in=1, keep=5)
    planned = ubusweep.plan(asked)
    run_here(asked, store)
    arrays = "statistics", "x", "v", "reference", "control"
    sizes = [file.stat().st_size for name in arrays for file in store.glob(f"*/d*/{name}/c.*")]
    assert (planned.cells, planned.files) == (12, len(sizes))
    assert planned.disk_bytes == sum(-(-size // 4096) * 4096 for size in sizes)
    left = ubusweep.plan(asked, store)
    assert (left.cells, left.files, left.core_hours) == (0, 0, 0)


def test_a_large_grid_is_calibrated_at_a_few_dimensions(monkeypatch):
    timed = []

    def one_second_a_coordinate(problem, target, point):
        timed.append(point.d)
        return np.multiply([0, 1, 0], point.d * plan.tile_size(problem, target))

    monkeypatch.setattr(plan, "calibrate", one_second_a_coordinate)
    planned = ubusweep.plan(study(list(range(1, 101)), [0.5], 1000, time=50, burn_in=0))
    assert timed == [1, 3, 10, 32, 100]
    assert planned.cells == 100_000
    assert planned.core_hours * 3600 == pytest.approx(5050 * 1000 * 100, rel=1e-6)


@pytest.mark.parametrize(
    ("size", "text"), [(0, "0 B"), (999, "999 B"), (999_900, "1 MB"), (1_234_567, "1.23 MB")]
)
def test_sizes_are_rounded_before_their_unit_is_chosen(size, text):
    assert size_text(size) == text


def test_memory_counts_what_a_users_model_holds(tmp_path):
    (tmp_path / "model.py").write_text(
        "import numpy, types\n"
        "def build(d):\n"
        "    return types.SimpleNamespace(m=1, L=1, table=numpy.ones(50_000_000), grad=lambda x: 1.0 * x)\n"
    )
    file = tmp_path / "study.toml"
    file.write_text('target = {kind = "python", factory = "model.py:build"}\ngrid = {d = 2, h = 0.5}\n')
    assert json.loads(command("plan", file, "--json").stdout)["peak_memory_bytes"] > 700e6


def test_chains_that_only_a_node_could_hold_are_planned_and_prepared(store, monkeypatch):
    monkeypatch.setattr(calibration, "usable_memory", lambda: 10**9)
    asked = study([10**4], [0.5], 1, chains=10**6, keep=0)
    assert ubusweep.plan(asked).peak_memory_bytes > 10**11
    assert prepare_store(asked, store) == 1


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"d": [10**8 + 1]}, "100000000"),
        ({"h": [1e-12]}, "steps a chain, past the limit"),
        ({"d": list(range(1, 102)), "h": [0.5], "seeds": 10**5}, "cells, past the limit"),
    ],
)
def test_limits_are_refused_before_a_store_is_made(store, asked, message):
    with pytest.raises(InputError, match=message):
        ubusweep.run(study(**asked), store)
    assert not store.exists()


def test_a_store_cannot_grow_past_the_limit_either(store):
    prepare_store(study([2], [0.5], 10**4, keep=0), store)
    with pytest.raises(InputError, match="would span 10,010,000 cells"):
        prepare_store(study([2], np.linspace(0.1, 0.4, 1000), 1, keep=0), store)
