import numpy as np
import pytest

from running import study
from ubusweep import WorkError
from ubusweep.replay import replay
from ubusweep.store import root
from ubusweep.store.cells import Cells
from ubusweep.study.cells import Point
from ubusweep.sweep.driver import prepare_store, run_part


def one_cell(path, kind, scheme, d, chains):
    asked = study([d], [0.5], 1, {"kind": kind}, {"schemes": [scheme]}, keep="all", time=20, chains=chains)
    prepare_store(asked, path)
    assert not run_part(asked, path, 0, 1)
    return Cells(root.Store.open(path), d), asked.build_target(d), Point(scheme, d, 0.5), 0


@pytest.mark.parametrize(
    ("kind", "scheme", "d", "chains"),
    [
        ("gaussian", "ubu", 1, 1),
        ("gaussian", "obabo", 700, 3),
        ("product", "ubu", 2050, 1),
        ("product", "baoab", 1030, 2),
        ("product", "ee", 1, 3),
        ("ridge", "baoab", 6, 2),
        ("ridge", "ubu", 6, 2),
    ],
)
def test_a_replay_over_many_chunks_gives_the_stored_record(tmp_path, monkeypatch, kind, scheme, d, chains):
    monkeypatch.setattr(root, "_CHUNK_VALUES", 7 * min(d * chains, 2048))
    cells, _, point, seed = cell = one_cell(tmp_path, kind, scheme, d, chains)
    assert len(cells.problem.walk(point).kept) % cells.draws_per_chunk  # so the last chunk is padded
    np.testing.assert_allclose(replay(*cell), next(cells.records(point, [seed])), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("name", ["v", "x", "reference", "control"])
def test_any_damage_to_a_chunk_stops_a_replay(tmp_path, name):
    cell = one_cell(tmp_path, "gaussian", "ee", 3, 1)
    (file,) = cell[0].folder(name).glob("c.*")
    whole = file.read_bytes()
    flipped = (whole[:at] + bytes([whole[at] ^ 1]) + whole[at:][1:] for at in (0, -5, -1))
    for content in (*flipped, whole[:-1], whole[: len(whole) // 2], whole + b"\0", b"", None):
        file.unlink() if content is None else file.write_bytes(content)
        with pytest.raises(WorkError, match=f"the {name} array is damaged at .*verify --repair"):
            replay(*cell)
