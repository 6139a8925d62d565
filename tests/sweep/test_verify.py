import shutil

import pytest

import ubusweep
from running import data, digests, study
from ubusweep import WorkError

ASKED = study([4], [0.5, 7.0], 3, keep=5)


def flip(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 4
    file.write_bytes(content)


DAMAGE = {
    "flipped": flip,
    "truncated": lambda file: file.write_bytes(file.read_bytes()[: file.stat().st_size // 2]),
    "emptied": lambda file: file.write_bytes(b""),
    "deleted": lambda file: file.unlink(),
}
CHUNKS = [
    "cells/d4/statistics/c.0.0.1.0",
    "cells/d4/diverged/c.0.1.1",
    "trajectories/d4/x/c.0.0.1.0.0.0",
    "trajectories/d4/reference/c.0.0.2.0.0.0.0.0",
    "trajectories/d4/h/c.0",
    "results/w2/c.0.0.0.0",
    "ledger/complete/c.0.0.0.0",
]


@pytest.fixture(scope="module")
def sound(client, tmp_path_factory):
    ubusweep.run(ASKED, path := tmp_path_factory.mktemp("sound") / "store", client)
    return path


def test_a_sound_store_passes_and_is_not_changed(sound):
    before, found = digests(sound), ubusweep.verify(sound, repair=True)
    assert (found.checked, found.damaged) == (6, [])
    assert digests(sound) == before


@pytest.mark.parametrize(
    ("file", "damage"),
    [(file, damage) for file in CHUNKS for damage in DAMAGE]
    + [
        (f"{array}/zarr.json", damage)
        for array in ("cells/d4/statistics", "trajectories/d4")
        for damage in ("truncated", "deleted")
    ],
)
def test_damage_is_found_and_repair_restores_the_same_bits(client, sound, store, file, damage):
    shutil.copytree(sound, store)
    DAMAGE[damage](store / file)
    before = digests(store)
    assert ubusweep.verify(store).damaged
    assert digests(store) == before
    assert ubusweep.verify(store, repair=True).repaired
    assert ubusweep.status(store).missing <= 1
    ubusweep.run(ASKED, store, client)
    assert data(store) == data(sound)
    assert not ubusweep.verify(store).damaged


def test_damaged_statistics_never_become_results(sound, store):
    shutil.copytree(sound, store)
    flip(store / CHUNKS[0])
    with pytest.raises(WorkError, match="verify --repair"):
        ubusweep.reduce_results(store)
