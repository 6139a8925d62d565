import json
import subprocess
import sys

import pytest

from running import command, digests

STUDY = '[target]\nkind = "gaussian"\n[grid]\nd = [16]\nh = [0.5, 0.25, 9]\nseeds = 4\n'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    (folder / "study.toml").write_text(STUDY)
    return folder


@pytest.fixture(scope="module")
def first_run(folder):
    return command("run", "study.toml", "--store", "out.zarr", cwd=folder)


def test_run_prints_results_and_why_an_exponent_is_absent(first_run):
    assert first_run.returncode == 0
    for text in ("resolved", "diverged", "none: the grid has one d", "strong error"):
        assert text in first_run.stdout
    assert "100%" in first_run.stderr
    assert "100%" not in first_run.stdout


def test_json_is_strict_and_the_same_from_each_command(folder, first_run):
    lines = ["run", "study.toml", "--store", "out.zarr"], ["reduce", "out.zarr"]
    stored, fresh = (command(*line, "--json", cwd=folder).stdout for line in lines)
    assert stored == fresh
    run = json.loads(stored, parse_constant=pytest.fail)
    assert [row["w2"] for row in run["results"][:2]] == pytest.approx([0.005116, 0.0201], rel=0.05)
    assert run["results"][2]["w2"] is None
    status = json.loads(command("status", "out.zarr", "--json", cwd=folder).stdout)
    assert status == {"done": 8, "missing": 0, "diverged": 4, "failed": 0, "failures": {}}


def test_plan_counts_what_a_run_then_makes(folder, first_run):
    (folder / "stable.toml").write_text(STUDY.replace(", 9]", "]"))
    plan = json.loads(command("plan", "stable.toml", "--json", cwd=folder).stdout)
    names = "statistics", "x", "v", "reference"
    files = [file for name in names for file in folder.glob(f"out.zarr/*/d16/{name}/c.0.[01].*")]
    assert (plan["cells"], plan["files"]) == (8, len(files))
    assert plan["disk_bytes"] == pytest.approx(sum(-(-file.stat().st_size // 4096) * 4096 for file in files))
    assert plan["gradient_evaluations"] == pytest.approx(4 * 7 * (2 + 4) * 60 / (1 - 0.9**0.5), rel=1e-3)
    assert (
        json.loads(command("plan", "stable.toml", "--store", "out.zarr", "--json", cwd=folder).stdout)[
            "cells"
        ]
        == 0
    )


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (STUDY + "sedes = 1", ["--store", "new.zarr"], "did you mean 'seeds'"),
        (STUDY.replace("[grid]", "L = 3\n[grid]"), ["--store", "out.zarr"], "L is 10.0 there and 3.0 here"),
        (STUDY, ["--store", "."], "not a ubusweep store"),
        (STUDY, ["--store", "study.toml/out.zarr"], "Not a directory"),
        (STUDY, ["--store", "new.zarr", "--workers", "0"], "workers must be"),
    ],
)
def test_bad_input_is_one_line_and_status_two(folder, first_run, text, arguments, message):
    (folder / "bad.toml").write_text(text)
    before, done = digests(folder), command("run", "bad.toml", *arguments, cwd=folder)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert message in done.stderr
    assert digests(folder) == before


def test_init_writes_a_study_that_plans_and_overwrites_nothing(tmp_path):
    assert command("init", cwd=tmp_path).returncode == 0
    assert (tmp_path / "cluster/slurm.toml").exists()
    assert "core-hours" in command("plan", "study.toml", cwd=tmp_path).stdout
    (tmp_path / "study.toml").write_text("mine")
    assert command("init", cwd=tmp_path).returncode == 2
    assert (tmp_path / "study.toml").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [(["--help"], {"numba", "dask", "numpy"}), (["status", "out.zarr"], {"numba", "dask"})],
)
def test_light_commands_load_no_heavy_library(folder, first_run, arguments, absent):
    line = [sys.executable, "-X", "importtime", "-m", "ubusweep", *arguments]
    imports = subprocess.run(line, capture_output=True, text=True, cwd=folder, check=True).stderr
    loaded = {row.rpartition("|")[2].strip() for row in imports.splitlines()}
    assert "typer" in loaded
    assert not absent & loaded
